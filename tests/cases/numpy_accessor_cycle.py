"""A table and its indexer point at each other. Nothing asks for a collection before the program ends."""

import time

import numpy as np


class Indexer:
    def __init__(self, table):
        self.parent_table = table

    def __getitem__(self, column):
        return float(self.parent_table.values[:, column].mean())


class Table:
    def __init__(self, rng):
        self.values = rng.random((4096, 256))  # culprit
        self.column_mean = Indexer(self)


def main():
    rng = np.random.default_rng(19)
    print([Table(rng).column_mean[0] for _ in range(8)])
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
