"""Programs whose GPU account, fragmentation or findings are known. gpu_answers.py has what must be said of each.

Usage: cuda_account.py NAME [fixed]. The last line of output has torch's own figures.
"""

import collections
import contextlib
import ctypes
import functools
import gc
import json
import os
import sys

import torch
import torch.utils.checkpoint

MIB = 1 << 20
FIXED = "fixed" in sys.argv
# It has no frame of its own, so each tensor's line is its caller's. A row is a MiB.
rows = functools.partial(torch.empty, dtype=torch.uint8, device="cuda")


def training():
    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(1024, 1024), torch.nn.Tanh())]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(12):
        batch = torch.empty(4096, 1024, device="cuda")
        loss = model(batch).square().mean()
        loss.backward()  # the backward pass
        optimizer.step()
        optimizer.zero_grad()


def longer_each_round():
    """No old segment fits the next scratch, and the summaries keep the first."""
    summaries = []
    for mib in range(100, 190, 10):
        rows(100 if FIXED else mib, MIB)
        summaries.append(rows(11, MIB))  # the summary
    return summaries


def gaps_too_small():
    """Expandable segments leave the same gaps."""
    parts = [rows(120, MIB) for _ in range(8)]
    pairs = []
    while parts:
        parts.pop()
        pairs.append((rows(12, MIB), rows(100, MIB)))  # the pair
    kept = [small for small, _ in pairs]
    pairs.clear()
    return kept, rows(400, MIB)


def kept_outputs():
    outputs = collections.deque(maxlen=4 if FIXED else None)
    for _ in range(60):
        hidden = rows(24, MIB)
        outputs.append(rows(12, MIB))  # the output
        del hidden
    return outputs


def dead_variable():
    raw = rows(400, MIB)  # the raw data
    features = rows(len(raw) // 8, MIB)
    if FIXED:
        raw = None
    torch.cuda.empty_cache()
    table = rows(500, MIB)
    return len(features) + len(table)


def last_round():
    def predict():
        hidden = rows(200, MIB)
        return hidden, rows(200, MIB)

    total = 0
    for _ in range(6):
        if FIXED:
            outputs = None
        outputs = predict()
        total += len(outputs[0])
    return total


class Attention(torch.nn.Module):
    def forward(self, new, past):
        return torch.cat([past, new])


def decoding():
    """The keys and values of each layer grow with the sequence, as they must."""
    layers, past = [Attention() for _ in range(8)], [rows(1, MIB // 8)] * 8
    for _ in range(200):
        for index, layer in enumerate(layers):
            past[index] = layer(rows(1, MIB // 8), past[index])
    return past


def sorted_by_length():
    model, sizes = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Tanh()), []
    for length in range(4, 64):
        outputs = model(torch.empty(length, MIB, device="cuda") * 2)
        sizes.append(len(outputs) * len(outputs * 2))
    return sizes


def hooks_that_concatenate():
    layers, seen = [torch.nn.Identity() for _ in range(8)], collections.defaultdict(lambda: rows(1, MIB // 8))
    for layer in layers:
        layer.register_forward_hook(lambda layer, _, new: seen.update({layer: torch.cat([seen[layer], new])}))
    for _ in range(200):
        for layer in layers:
            layer(rows(1, MIB // 8))
    return seen


def checkpointed():
    """The backward pass runs another inside it, and reaches its peak after that."""
    weight = torch.empty(16 * MIB, device="cuda", requires_grad=True)
    loss = torch.utils.checkpoint.checkpoint(torch.tanh, weight.tanh()[:MIB], use_reentrant=True).sum()
    loss.backward()  # the outer pass


def graph_pool():
    weights, graph = rows(16, MIB), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rows(64, MIB)[0].copy_(weights[0])  # the graph's scratch
    graph.replay()
    return weights, graph, rows(32, MIB)


def allocator():
    return torch.cuda.memory.CUDAPluggableAllocator(os.environ["ALLOCATOR"], "Allocate", "Free")


def sleeping_pool():
    """As a server that lends its GPU to a trainer."""
    plugged = allocator()
    pool = torch.cuda.MemPool(plugged.allocator())
    with torch.cuda.use_mem_pool(pool):
        weights = rows(200, MIB)
        rows(100, MIB)
    set_asleep = ctypes.CDLL(os.environ["ALLOCATOR"]).SetAsleep
    if not FIXED:
        set_asleep(True)
    trainer = rows(400, MIB)
    del trainer
    torch.cuda.empty_cache()
    if not FIXED:
        set_asleep(False)
    return weights, pool, plugged


def cycle_of(make):
    gc.disable()
    ring = [make()]
    ring.append(None if FIXED else ring)
    del ring
    other = make()
    gc.collect()
    return other


def plugged_in():
    torch.cuda.memory.change_current_allocator(allocator())
    cycle_of(lambda: rows(128, MIB))  # the plugged tensor
    os._exit(print("{}", flush=True) or 0)  # Torch has no figures for such an allocator.


def pinned():
    cycle_of(lambda: torch.rand(16 * MIB).pin_memory())  # the pinned tensor
    return torch.rand(32 * MIB).pin_memory()


def many_steps():
    """More tensors than a recording keeps."""
    weights = rows(64, MIB)
    for _ in range(20_000):
        rows(4, MIB)  # the step
    return weights


def steps_that_begin_to_stay():
    """Each line is harmless for long enough to become routine."""
    kept = []
    for step in range(-12_000, 32):
        last = rows(2, MIB)  # the last
        kept.append(rows(1, MIB))  # begins to stay
        if step < 0:
            kept.clear()
    return last, kept, rows(64, MIB)


def serving():
    """Obeys its input, for `attach`."""
    weights, cache = rows(96, MIB), []
    rows(64, MIB)
    print("ready", flush=True)
    for line in sys.stdin:
        if line == "grow\n":
            cache.append(rows(128, MIB))  # the entry
            ctypes.CDLL(os.environ.get("RUNTIME", f"libcudart.so.{torch.version.cuda.split('.')[0]}")).cudaMalloc(
                ctypes.byref(ctypes.c_void_p()), 48 * MIB
            )
        print("done", flush=True)
    return weights


def serving_too_much():
    rows(64, MIB), rows(128, MIB)
    kept = rows(16, MIB)
    print("ready", flush=True)
    for _ in sys.stdin:
        with contextlib.suppress(torch.OutOfMemoryError):
            rows(MIB, MIB)
        print("done", flush=True)
    return kept


result = globals()[sys.argv[1]]()
print(json.dumps({"reserved": torch.cuda.max_memory_reserved(), "allocated": torch.cuda.max_memory_allocated()}))
