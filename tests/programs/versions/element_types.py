"""Keeps a tensor of each of the named types, and a cast to eight bits beside its original."""

import sys
import time
import warnings

import torch

SIZE = 24 << 20
warnings.simplefilter("ignore")


def make(name):
    kind = getattr(torch, name)
    if name.startswith("q"):
        return torch.quantize_per_tensor(torch.rand(SIZE // 2).mul_(9), 0.6, 0, kind)
    return torch.randint(0, 120, (SIZE,), dtype=torch.uint8).view(kind)


def main():
    # A layout is learnt from the first copies.
    torch.ones(4).clone()
    globals().update({name: make(name) for name in sys.argv[1:]})
    wide = torch.rand(SIZE) + 1
    narrow = wide.to(torch.float8_e4m3fnuz)  # culprit
    time.sleep(0.3)
    return narrow


main()
