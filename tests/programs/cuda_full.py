"""Programs that run out of GPU memory, each with the change that its report must advise.

Usage: cuda_full.py NAME [fixed]. Whatever the GPU's size, torch is left with 1 GiB of it.
"""

import functools
import sys
from ctypes import c_uint64

import torch
from cuda_api import MIB, cu, made

FIXED = "fixed" in sys.argv
# It has no frame of its own, so each tensor's line is its caller's. A row is a MiB.
rows = functools.partial(torch.empty, dtype=torch.uint8, device="cuda")


def layers(count):
    return torch.nn.Sequential(*(torch.nn.Tanh() for _ in range(count)))


def kept_results():
    results = []
    for _ in range(100):
        scratch = rows(64, MIB)
        result = rows(16, MIB)  # refused in kept_results
        results.append(result.numel() if FIXED else result)
        del scratch
    return results


def dead_variable():
    raw = rows(600, MIB)
    features = rows(len(raw) // 6, MIB)
    if FIXED:
        raw = None
    table = rows(600, MIB)  # refused in dead_variable
    return features, table


def retry_in_handler():
    def step(mib):
        hidden = rows(mib, MIB)
        return hidden, rows(mib, MIB)  # refused in retry_in_handler

    try:
        return step(800)
    except torch.OutOfMemoryError:
        if not FIXED:
            return step(400)
    return step(400)


def summed_losses():
    model, losses = layers(4), []
    weight = torch.empty(4 * MIB, device="cuda", requires_grad=True)
    for _ in range(40):
        loss = model(weight).sum()  # refused in summed_losses
        losses.append(loss.detach() if FIXED else loss)
    return losses


def fragmented():
    """Each summary is left in a large segment. The fix is a setting."""
    parts = [rows(120, MIB) for _ in range(8)]
    summaries = []
    while parts:
        parts.pop()
        summaries.append((rows(12, MIB), rows(100, MIB)))
    summaries = [summary for summary, _ in summaries]
    return summaries, rows(400, MIB)  # refused in fragmented


def large_batch():
    weight = torch.empty(1024, device="cuda", requires_grad=True)
    model, optimizer = layers(24), torch.optim.SGD([weight], 0.1)
    for _ in range(3):
        batch = torch.empty(8192 if FIXED else 16384, 1024, device="cuda")
        model(batch * weight).sum().backward()  # refused in large_batch
        optimizer.step()


def inference():
    weight = torch.empty(16 * MIB, device="cuda", requires_grad=True)
    with torch.set_grad_enabled(not FIXED):
        return layers(24)(weight)  # refused in inference


def evaluation_after_training():
    model, weight = layers(24), torch.rand(16 * MIB).cuda().requires_grad_()
    model(weight[:MIB]).sum().backward()
    with torch.set_grad_enabled(not FIXED):
        return model(weight)  # refused in evaluation_after_training


def step_of_adam(count, **settings):
    weights = [torch.empty(4 * MIB, device="cuda", requires_grad=True) for _ in range(count)]
    for weight in weights:
        weight.grad = torch.empty_like(weight)
    return torch.optim.Adam(weights, **settings).step


def working_copies():
    step_of_adam(14, fused=FIXED or None)()  # refused in working_copies


def optimizer_state():
    step_of_adam(10 if FIXED else 20, fused=True)()  # refused in optimizer_state


def second_model():
    first = torch.nn.Embedding(640, MIB // 4, _weight=torch.empty(640, MIB // 4, device="cuda"))
    second = torch.nn.Embedding(len(first.weight) // 2, MIB // 4, _weight=torch.empty(320, MIB // 4, device="cuda"))
    return second, rows(100, MIB)


def in_backward():
    weight = torch.empty((50 if FIXED else 100) * MIB, device="cuda", requires_grad=True)
    loss = weight.tanh().sum()
    loss.backward()  # refused in in_backward


def limited():
    torch.cuda.set_per_process_memory_fraction(1.0 if FIXED else 256 * MIB / torch.cuda.mem_get_info()[1])
    return rows(512, MIB)  # refused in limited


def in_a_comprehension():
    return [rows(300, MIB) for _ in range(3 if FIXED else 4)]  # refused in in_a_comprehension


torch.empty(1, device="cuda")
torch.cuda.empty_cache()
made(cu.MemAlloc_v2, c_uint64(torch.cuda.mem_get_info()[0] - 1024 * MIB))
globals()[sys.argv[1]]()
print("finished", flush=True)
