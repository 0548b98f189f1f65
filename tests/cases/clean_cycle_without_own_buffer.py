"""Small objects die in cycles. They point at a large tensor, but the program is still using that."""

import gc
import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


class Query:
    def __init__(self, index, row):
        self.index = index
        self.vector = index[row]
        self.on_done = self.length

    def length(self):
        return float(self.vector.norm())


def main():
    torch.manual_seed(50)
    index = torch.randn(16384, 1024, device=DEVICE)
    print(sum(Query(index, row).on_done() for row in range(100)))
    time.sleep(0.3)  # the rest of the job
    gc.collect()
    print(float(index.mean()))


if __name__ == "__main__":
    main()
