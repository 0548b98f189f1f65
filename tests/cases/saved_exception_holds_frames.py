"""Failed attempts are kept for a summary, and each exception's traceback keeps a workspace alive."""

import os
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")
FAILURES = []


def attempt(batch_size):
    workspace = torch.randn(4096, 1024, device=DEVICE)  # culprit
    if batch_size > 16:
        raise RuntimeError(f"a batch of {batch_size} does not fit")
    return float(workspace.mean())


def main():
    torch.manual_seed(22)
    for batch_size in (256, 128, 64, 32, 16):
        try:
            print(batch_size, attempt(batch_size))
        except RuntimeError as error:
            FAILURES.append(error)
    print(len(FAILURES), "sizes were too large")
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
