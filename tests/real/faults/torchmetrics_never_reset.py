"""AveragePrecision stores every batch's predictions and targets, and the loop never resets it.
--fixed resets it after each epoch."""

import sys

import torch
from torchmetrics import AveragePrecision

FIXED = "--fixed" in sys.argv


def main():
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 16)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    precision = AveragePrecision(task="multilabel", num_labels=16)
    for epoch in range(16):
        for _ in range(50):
            x = torch.randn(2048, 64)
            labels = (x[:, :16] > 0).long()
            logits = model(x)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels.float())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            precision.update(logits.detach().sigmoid(), labels)
        print(epoch, loss.item())
        if FIXED:
            precision.reset()


main()
