"""A correct loop. The momentum buffer starts as a clone of the gradient."""

import sys
import time

import torch

wait = float(sys.argv[1]) if sys.argv[1:] else 0.15
model = torch.nn.Linear(4096, 4096)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
for _ in range(5):
    time.sleep(wait)  # stands for reading the next batch
    batch = torch.randn(8, 4096)
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
