"""Clones an all-zero safetensors file one tensor at a time. No view is collected on purpose,
yet every page that was read stays resident while the file is open."""

import os
import tempfile
import time

import torch
from safetensors import safe_open
from safetensors.torch import save_file


def write_placeholders(path):
    heights = [1136, 1104, 1072, 1040, 1008, 976, 944, 912]
    save_file({f"slot{h}": torch.zeros(h, 4096, dtype=torch.bfloat16) for h in heights}, path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "placeholders.safetensors")
        write_placeholders(path)
        owned = {}
        with safe_open(path, framework="pt") as reader:
            for name in reader.keys():
                owned[name] = reader.get_tensor(name).clone()  # culprit
            print(sum(value.numel() for value in owned.values()))
            time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
