"""A healthy training loop, whose peak comes in the backward pass. It prints what each role must hold."""

import json

import torch

WIDTH, ROWS, LAYERS = 1024, 4096, 6


class Gate(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.tanh(x)


def main() -> None:
    layers = [layer for _ in range(LAYERS) for layer in (torch.nn.Linear(WIDTH, WIDTH), Gate())]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        batch = torch.randn(ROWS, WIDTH)
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    weights, rows = 4 * WIDTH * WIDTH * LAYERS, 4 * ROWS * WIDTH
    roles = {"weights": weights, "gradients": weights, "optimizer state": 2 * weights, "batch": rows}
    print(json.dumps({**roles, "saved for backward": LAYERS * rows}))


main()
