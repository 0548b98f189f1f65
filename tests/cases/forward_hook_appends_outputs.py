"""A debugging hook that was never removed appends every output to a list nobody reads."""

import os
import time

import torch
from torch import nn

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def watch(layer):
    captured = []

    def remember(module, inputs, output):
        captured.append(output.detach())

    layer.register_forward_hook(remember)


def main():
    torch.manual_seed(24)
    model = nn.Sequential(nn.Linear(16, 2048), nn.Tanh(), nn.Linear(2048, 1)).to(DEVICE)
    watch(model[1])
    total = 0.0
    with torch.no_grad():
        for _ in range(8):
            batch = torch.randn(1024, 16, device=DEVICE)
            total += float(model(batch).mean())  # culprit
    print(total)
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
