"""Clones every tensor of a mapped safetensors file and keeps the mapped ones as well."""

import os
import tempfile
import time

import torch
from safetensors.torch import load_file, save_file


def write_weights(path):
    torch.manual_seed(1)
    save_file({f"block{i}": torch.randn(1024, 2048) for i in range(8)}, path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "weights.safetensors")
        write_weights(path)
        on_disk = load_file(path)
        weights = {name: value.clone() for name, value in on_disk.items()}  # culprit
        print(sum(float(value.sum()) for value in weights.values()))
        time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
