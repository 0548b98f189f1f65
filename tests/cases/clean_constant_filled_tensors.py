"""Separate caches and masks hold equal constants without one being a copy of another."""

import os
import time

import numpy as np
import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def main():
    keys, values = (torch.zeros(4096, 1024, device=DEVICE) for _ in range(2))
    gains = [torch.ones(4096, 1024, device=DEVICE) for _ in range(2)]
    masks = [torch.full((4096, 1024), float("-inf"), device=DEVICE) for _ in range(2)]
    counters = [np.zeros(4 * 2**20) for _ in range(2)]
    time.sleep(0.3)  # waiting for the first request
    for i, buffer in enumerate([keys, values, *gains, *masks, *counters]):
        buffer[i] = i + 2
    print(float(keys.sum()), float(values.sum()))


if __name__ == "__main__":
    main()
