"""Faults, each with the fix that its advice describes. Usage: fixes.py SCENARIO [--fixed]"""

import collections
import ctypes
import functools
import gc
import hashlib
import multiprocessing
import queue
import sys
import tempfile
import threading
import time
import weakref

import numpy as np

FIXED = "--fixed" in sys.argv
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
random = np.random.default_rng(0)


def table(mebibytes):
    return random.random(mebibytes << 17)


def work(*arrays):
    for _ in range(4):
        for array in arrays:
            hashlib.md5(array).digest()


def plain_copy():
    original = table(64)
    spare = original.view() if FIXED else original.copy()
    work(original, spare)


def brief_copy():
    original = table(96)
    hashlib.md5(original.data if FIXED else original.tobytes()).digest()


def cast_copy():
    narrow = random.random(12 << 20, dtype="f8" if FIXED else "f4")
    wide = narrow.astype("f8", copy=False)
    work(narrow, wide)


def joined_copy():
    if FIXED:
        whole = np.empty((24, 4 << 17))
        for row in whole:
            row[:] = table(4)
        work(whole)
    else:
        pieces = [table(4) for _ in range(24)]
        work(np.concatenate(pieces))


def loaded_twice():
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, table(64))
        train = np.load(file.name)
        test = train if FIXED else np.load(file.name)
        work(train, test)


def loaded_state():
    import torch

    with tempfile.NamedTemporaryFile(suffix=".pt") as file:
        torch.save(torch.nn.Linear(4096, 6144).state_dict(), file.name)
        model = torch.nn.Linear(4096, 6144)
        state = torch.load(file.name, mmap=FIXED)
        model.load_state_dict(state, assign=FIXED)
        work(model.weight.detach().numpy(), state["weight"].numpy())


class Batch:
    def __init__(self):
        self.rows = table(16)
        self.origin = weakref.proxy(self) if FIXED else self


def object_cycle():
    for _ in range(12):
        Batch().rows.sum()
    gc.collect()


def hook_cycle():
    import torch

    class Probe(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3072, 3072)  # Above 32 MiB, glibc gives back what is freed.
            self.handle = self.layer.register_forward_hook(self.note)

        def note(self, *_):
            pass

    for _ in range(12):
        probe = Probe()
        if FIXED:
            probe.handle.remove()
        del probe
    gc.collect()


FAILURES = []


def attempt():
    workspace = table(16)
    raise ValueError(len(workspace))


def kept_exceptions():
    for _ in range(10):
        try:
            attempt()
        except ValueError as error:
            FAILURES.append(str(error) if FIXED else error)


class Model:
    def __init__(self):
        self.weights = table(16)

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def norm(self):
        return self.weights.sum()

    @functools.cached_property
    def own_norm(self):
        return self.weights.sum()


def cache_key():
    for _ in range(10):
        work(np.ones(1 << 17) * (Model().own_norm if FIXED else Model().norm()))


def small_views():
    heads = []
    for _ in range(10):
        heads.append(table(16)[:8].copy() if FIXED else table(16)[:8])
    work(table(16), *heads)


def growing_list():
    history = collections.deque(maxlen=4) if FIXED else []
    for _ in range(150):
        history.append(table(1) + table(1))


def growing_objects():
    log = collections.deque(maxlen=1000) if FIXED else []
    for step in range(400_000):
        log.append({"step": step, "note": str(step) * 8})


def backlog():
    frames = queue.Queue(maxsize=4 if FIXED else 0)

    def produce():
        for _ in range(160):
            frames.put(table(1))
        frames.put(None)

    threading.Thread(target=produce).start()
    while (frame := frames.get()) is not None:
        work(frame + 1)


def lost_in_c():
    for _ in range(6000):
        address = libc.malloc(20_000)
        ctypes.memset(address, 1, 20_000)
        bytes(60_000)
        if FIXED:
            libc.free(address)


class Token:
    def __init__(self, text):
        self.text = text


def lost_references():
    for step in range(500_000):
        token = Token(str(step) * 12)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(token))
        if FIXED:
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(token))


def dead_local():
    raw = table(96)
    mean = raw.mean()
    if FIXED:
        raw = None
    work(table(128), np.array([mean]))


def last_round():
    total = 0.0
    for _ in range(6):
        logits = table(64)
        total += logits.sum()
        if FIXED:
            logits = None


def freed_in_heap():
    addresses = [libc.malloc(9000) for _ in range(18_000)]
    for address in addresses:
        ctypes.memset(address, 1, 9000)
    for address in addresses[:-1]:
        libc.free(address)
    if FIXED:
        libc.malloc_trim(0)
    work(table(160))


def serve(path, shared, barrier):
    rows = shared if FIXED else np.load(path)
    work(rows)
    barrier.wait(60)
    time.sleep(0.3)
    barrier.wait(60)


def loaded_by_each():
    context = multiprocessing.get_context("fork")
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, table(48))
        shared = np.load(file.name) if FIXED else None
        barrier = context.Barrier(3)
        workers = [context.Process(target=serve, args=(file.name, shared, barrier)) for _ in range(3)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()


globals()[sys.argv[1]]()
