"""A custom autograd function puts its output on the context, which the output points back to."""

import gc
import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


class Squash(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        squashed = values.tanh()  # culprit
        ctx.stashed = squashed
        return squashed

    @staticmethod
    def backward(ctx, upstream):
        return upstream * (1 - ctx.stashed.square())


def main():
    torch.manual_seed(20)
    field = torch.randn(2048, 1024, device=DEVICE, requires_grad=True)
    print([Squash.apply(field * scale).mean().item() for scale in range(1, 9)])
    time.sleep(0.3)  # the rest of the job
    gc.collect()


if __name__ == "__main__":
    main()
