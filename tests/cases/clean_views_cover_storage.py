"""Every view is a sliver of one flat buffer, but together the views use all of it."""

import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def make_parameters():
    flat = torch.randn(256 * 65536, device=DEVICE)
    return [piece.view(256, 256).detach() for piece in flat.split(65536)]


def main():
    torch.manual_seed(52)
    parameters = make_parameters()
    print(sum(float(value.sum()) for value in parameters))
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
