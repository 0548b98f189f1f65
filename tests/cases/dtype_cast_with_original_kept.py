"""Casts loaded weights to bfloat16 for inference and keeps the float32 ones."""

import os
import tempfile
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def write_checkpoint(path):
    torch.manual_seed(13)
    torch.save({f"layer{i}": torch.randn(2048, 2048) for i in range(4)}, path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "float32.pt")
        write_checkpoint(path)
        full_precision = torch.load(path, map_location=DEVICE)
        weights = {name: value.bfloat16() for name, value in full_precision.items()}  # culprit
        print([float(value[0].sum()) for value in weights.values()])
        time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
