"""Makes and drops tensors at random, and prints what torch's allocator says of its peak.

With `oom`, it then fills the device and catches the error. With `matmul`, it only makes a workspace.
"""

import json
import random
import sys

import torch

MIB = 1 << 20


def fill(most):
    hoard = [torch.empty(most // 4, dtype=torch.uint8, device="cuda") for _ in range(2)]  # the hoard
    torch.empty(most, dtype=torch.uint8, device="cuda")  # the request
    return hoard


def main():
    dice, tensors, peak = random.Random(4), [], (0, 0, 0)
    asynchronous = torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    if "matmul" in sys.argv:
        return torch.empty(64, 64, device="cuda") @ torch.empty(64, 64, device="cuda")
    for step in range(600):
        if len(tensors) > 20 and dice.random() < (0.45 if len(tensors) < 25 else 0.6):
            del tensors[dice.randrange(len(tensors))]
        else:
            size = dice.choice([4, 700, 40_000, MIB + 1, 3 * MIB, 11 * MIB])
            tensors.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        if step % 200 == 100:
            torch.cuda.empty_cache()
        if asynchronous:
            now = (torch.cuda.memory_reserved(), torch.cuda.memory_allocated(), 0)
        else:
            split = torch.cuda.memory_stats()["inactive_split_bytes.all.current"]
            now = (torch.cuda.memory_reserved(), torch.cuda.memory_allocated(), split)
        peak = max(peak, now, key=lambda each: each[:2])
    told = dict(zip(("reserved", "allocated", "split"), peak, strict=True))
    if "oom" in sys.argv:
        tensors.clear()
        told["requested"] = torch.cuda.mem_get_info()[1] // (8 * MIB) * 8 * MIB
        try:
            fill(told["requested"])
        except torch.OutOfMemoryError:
            told["in_use"] = torch.cuda.memory_allocated()
    print(json.dumps(told))


main()
