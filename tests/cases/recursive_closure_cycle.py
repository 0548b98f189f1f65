"""A recursive inner function captures itself and a list of tensors; only automatic collection frees them."""

import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def total_of(nested):
    found_leaves = []

    def descend(item):
        if isinstance(item, list):
            for inner in item:
                descend(inner)
        else:
            found_leaves.append(item)

    descend(nested)
    return sum(float(leaf.sum()) for leaf in found_leaves)


def step():
    outputs = [[torch.randn(1024, 1024, device=DEVICE)] for _ in range(2)]  # culprit
    return total_of(outputs)


def main():
    torch.manual_seed(15)
    totals = [step() for _ in range(8)]
    time.sleep(0.3)  # the rest of the job
    report = [{"row": [i], "totals": totals} for i in range(20000)]
    print(len(report), sum(totals))


if __name__ == "__main__":
    main()
