"""Each batch object points at itself, so its tensor waits for the collection after the epoch."""

import gc
import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


class Batch:
    def __init__(self, origin=None):
        self.images = torch.randn(2048, 1024, device=DEVICE)  # culprit
        self.origin = origin or self


def step():
    return float(Batch().images.mean())


def main():
    torch.manual_seed(14)
    print(sum(step() for _ in range(8)))
    time.sleep(0.3)  # the rest of the job
    gc.collect()


if __name__ == "__main__":
    main()
