"""One matrix is the embedding, the output head, two state_dict entries and a transposed view."""

import os
import time

import torch
from torch import nn

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def main():
    torch.manual_seed(41)
    model = nn.Sequential(nn.Embedding(16384, 1024, device=DEVICE), nn.Linear(1024, 16384, bias=False, device="meta"))
    model[1].weight = model[0].weight
    state = model.state_dict()
    flipped = state["1.weight"].t()
    with torch.no_grad():
        print(float(model(torch.arange(4, device=DEVICE)).mean()), tuple(flipped.shape))
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
