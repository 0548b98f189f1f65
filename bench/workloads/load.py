"""Loads a 512 MiB checkpoint and clones each tensor: every byte is a copy to follow."""

import ctypes
import os
import tempfile

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from sections import repeat

# Keep freed heap, or first-touch page faults drown what is being measured.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)

torch.manual_seed(0)
torch.set_num_threads(1)
with tempfile.TemporaryDirectory() as folder:
    path = os.path.join(folder, "model.safetensors")
    save_file({f"w{i}": torch.rand(1024, 1024) for i in range(128)}, path)

    def load() -> dict[str, torch.Tensor]:
        with safe_open(path, framework="pt") as file:
            return {name: file.get_tensor(name).clone() for name in file.keys()}

    load()
    repeat(load, 16)
