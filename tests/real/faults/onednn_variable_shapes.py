"""CPU convolutions on clips of ever-changing length make oneDNN compile and cache a primitive for every
shape. --fixed bounds that cache with ONEDNN_PRIMITIVE_CACHE_CAPACITY."""

import os
import random
import sys

if "--fixed" in sys.argv:
    os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "16"
    os.environ["LRU_CACHE_CAPACITY"] = "16"
import torch
from torch import nn


def main():
    rng = random.Random(0)
    vocoder = nn.Sequential(
        nn.Conv1d(80, 128, 7, padding=3),
        nn.ReLU(),
        nn.ConvTranspose1d(128, 64, 8, 4, 2),
        nn.ReLU(),
        nn.Conv1d(64, 64, 7, padding=3),
        nn.ReLU(),
        nn.ConvTranspose1d(64, 32, 8, 4, 2),
        nn.ReLU(),
        nn.Conv1d(32, 1, 7, padding=3),
    ).eval()
    samples = 0
    with torch.inference_mode():
        for _ in range(150):
            samples += vocoder(torch.randn(2, 80, rng.randint(300, 1500))).shape[-1]
    print(samples)


main()
