"""The code under test. Each class has one fault, which `fixed` mends."""

import weakref

import torch


class Model:
    def __init__(self, checkpoint: torch.Tensor, *, fixed: bool) -> None:
        self.checkpoint = checkpoint
        self.weight = checkpoint if fixed else checkpoint.clone()  # second_copy


class Batch:
    def __init__(self, *, fixed: bool) -> None:
        self.rows = torch.randn(1024, 2048)  # cycle
        self.origin = weakref.ref(self) if fixed else self


class Scorer:
    def __init__(self) -> None:
        self.history: list[torch.Tensor] = []

    def score(self, rows: torch.Tensor, *, fixed: bool) -> float:
        scores = rows.sigmoid()  # retained
        self.history.append(scores.mean() if fixed else scores)
        return float(scores.mean())
