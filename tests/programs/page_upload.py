"""Takes a file through pinned memory to the GPU, keeps every stage, and then asks for too much."""

import contextlib
import os
import time

import torch

SIZE = 32 << 20


def main():
    with open("weights.bin", "wb") as file:
        file.write(os.urandom(SIZE))
    view = torch.from_file("weights.bin", size=SIZE, dtype=torch.uint8)
    pinned = view.pin_memory()
    weights = pinned.to("cuda")  # the upload
    time.sleep(1.5)
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
    return len(weights)


if __name__ == "__main__":
    main()
