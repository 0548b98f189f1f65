"""A model adopts mapped tensors as its parameters, and the same file is opened a second time."""

import os
import tempfile
import time

import torch
from safetensors.torch import load_file, save_file
from torch import nn


def write_weights(path):
    torch.manual_seed(40)
    save_file({f"{i}.weight": torch.randn(2048, 2048) for i in range(4)}, path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "weights.safetensors")
        write_weights(path)
        state = load_file(path)
        model = nn.Sequential(*[nn.Linear(2048, 2048, bias=False, device="meta") for _ in range(4)])
        model.load_state_dict(state, assign=True)
        reopened = load_file(path)
        with torch.no_grad():
            print(float(model(torch.randn(4, 2048)).std()), [float(v.max()) for v in reopened.values()])
        time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
