"""A table and its earlier state, which is needed: a thousand rows differ."""

import sys

import torch

changed = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
mib = int(sys.argv[2]) if len(sys.argv) > 2 else 384
torch.manual_seed(0)
rows = mib * 1024
table = torch.nn.Embedding(rows, 256, sparse=True)
before = table.weight.detach().clone()  # kept to measure the drift, so it is needed
optimizer = torch.optim.SGD(table.parameters(), lr=0.5)
ids = torch.randperm(rows)[:changed]
for _ in range(20):
    optimizer.zero_grad()
    table(ids).square().sum().backward()
    optimizer.step()
moved = sum(int((a != b).any(1).sum()) for a, b in zip(table.weight.split(4096), before.split(4096), strict=True))
print("rows that differ:", moved, "of", rows)
