"""An averaged copy of the weights is equal to them at first and differs after the first update."""

import copy
import os
import time

import torch
from torch import nn

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def main():
    torch.manual_seed(44)
    model = nn.Sequential(*[nn.Linear(2048, 2048, bias=False) for _ in range(2)]).to(DEVICE)
    averaged = copy.deepcopy(model).requires_grad_(False)
    time.sleep(0.15)  # waiting for the first batch
    for _ in range(4):
        model(torch.randn(8, 2048, device=DEVICE)).square().sum().backward()
        with torch.no_grad():
            for live, slow in zip(model.parameters(), averaged.parameters(), strict=True):
                live.add_(live.grad, alpha=-1e-3)
                slow.lerp_(live, 0.1)
        model.zero_grad()
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
