"""Validation keeps each loss tensor, and with it the activations saved for a backward that never comes."""

import os
import time

import torch
from torch import nn

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def main():
    torch.manual_seed(21)
    model = nn.Sequential(nn.Linear(16, 2048), nn.Tanh(), nn.Linear(2048, 1)).to(DEVICE)
    validation_history = []
    for _ in range(8):
        batch = torch.randn(1024, 16, device=DEVICE)
        validation_history.append(model(batch).square().mean())  # culprit
    print(sum(loss.item() for loss in validation_history))
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
