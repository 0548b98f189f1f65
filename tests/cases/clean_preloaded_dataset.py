"""A list grows by one shard per step, as a leak would, but every shard is then used in every epoch."""

import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def main():
    torch.manual_seed(54)
    shards = []
    for _ in range(8):
        shards.append(torch.randn(2048, 1024, device=DEVICE))
    for _ in range(3):
        time.sleep(0.1)  # the rest of the epoch
        print(sum(float(shard.mean()) for shard in shards))


if __name__ == "__main__":
    main()
