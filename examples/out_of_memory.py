"""An evaluation loop that keeps each loss tensor, and with it the activations, until the GPU is full.

whoholds run -- python examples/out_of_memory.py
"""

import torch

weights = torch.nn.Parameter(torch.empty(16 << 20, device="cuda"))
losses = []
while True:
    losses.append((weights + 1).square().sum())
