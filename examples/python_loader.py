"""A loader with three faults, found from inside the program: no launcher, no preload.

python examples/python_loader.py            a second copy, a cycle, and a tensor that outlives its request
python examples/python_loader.py --fixed    none
"""

import gc
import sys
import tempfile
import weakref
from pathlib import Path

import torch

import whoholds

FIXED = "--fixed" in sys.argv
recent: list[torch.Tensor] = []


class Batch:
    def __init__(self) -> None:
        self.rows = torch.randn(1024, 2048)  # cycle
        self.origin = weakref.ref(self) if FIXED else self


def answer(weight: torch.Tensor) -> float:
    scores = Batch().rows @ weight.T  # retained
    recent.append(scores.mean() if FIXED else scores)
    return float(scores.norm())


def serve(path: Path) -> int:
    with whoholds.watch() as run:
        checkpoint = torch.load(path, mmap=True)
        weight = checkpoint["weight"] if FIXED else checkpoint["weight"].clone()  # second_copy
        print("checkpoint:", whoholds.where(checkpoint["weight"]))
        print("weight:    ", whoholds.where(weight))
        print("held by:   ", *whoholds.who(weight)[:1])
        try:
            with whoholds.expect_freed("request"):
                answer(weight)
                gc.collect()
        except whoholds.OutlivedError as error:
            print("left over: ", error.findings[0].holders[0])

    for finding in run.findings:
        print(finding)
    return 1 if run.findings else 0


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pt")
        torch.save({"weight": torch.randn(2048, 2048)}, path)
        return serve(path)


if __name__ == "__main__":
    sys.exit(main())
