"""An ordinary training loop. Its stored losses still have a grad_fn, but backward has emptied their graphs."""

import os
import time

import torch
from torch import nn

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def main():
    torch.manual_seed(49)
    model = nn.Sequential(nn.Linear(16, 2048), nn.Tanh(), nn.Linear(2048, 1)).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    history = []
    for _ in range(12):
        loss = model(torch.randn(2048, 16, device=DEVICE)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append(loss)
    print(history[0].item(), history[-1].item())
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
