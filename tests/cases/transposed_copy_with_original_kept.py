"""Stores a contiguous transpose of each weight next to the weight: same values, other order."""

import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


class Projection:
    def __init__(self):
        self.weight = torch.randn(1024, 4096, device=DEVICE)

    def prepare(self):
        self.kernel_layout = self.weight.t().contiguous()  # culprit

    def __call__(self, rows):
        return rows @ self.kernel_layout


def main():
    torch.manual_seed(12)
    projections = [Projection() for _ in range(3)]
    for projection in projections:
        projection.prepare()
    rows = torch.randn(4, 4096, device=DEVICE)
    print([float(projection(rows).sum()) for projection in projections])
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
