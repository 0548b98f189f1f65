"""Forked loader workers only read a list of small records, but reference counting copies its pages."""

import random
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Captions(Dataset):
    def __init__(self, count):
        rng = random.Random(29)
        self.records = [{"text": rng.randbytes(200).hex(), "score": rng.random()} for _ in range(count)]  # culprit

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        record = self.records[index]
        return len(record["text"]) * record["score"]


def main():
    torch.manual_seed(29)
    loader = DataLoader(
        Captions(64000),
        batch_size=2000,
        shuffle=True,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    for _ in range(2):
        print(sum(float(batch.sum()) for batch in loader))
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
