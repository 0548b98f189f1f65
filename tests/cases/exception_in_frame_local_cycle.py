"""A retry loop remembers its last exception in a local, which ties the frame and its tensor in a knot."""

import gc
import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def score(activations, method):
    if method == "fused":
        raise NotImplementedError(method)
    return float(activations.mean())


def step():
    activations = torch.randn(2048, 1024, device=DEVICE)  # culprit
    last_error = None
    for method in ("fused", "plain"):
        try:
            return score(activations, method)
        except NotImplementedError as error:
            last_error = error
    raise last_error


def main():
    torch.manual_seed(17)
    print([step() for _ in range(8)])
    time.sleep(0.3)  # the rest of the job
    gc.collect()


if __name__ == "__main__":
    main()
