"""A program to attach to. It prints "ready", does what its argument says, and checks its own work."""

import gc
import os
import select
import sys
import threading
import time
import zlib

import numpy as np


def has_input():
    return bool(select.select([sys.stdin], [], [], 0)[0])


def ready():
    print("ready", flush=True)


def doubled_checkpoint():
    import torch
    from safetensors.torch import load_file, save_file

    save_file({f"{i}.weight": torch.randn(1024, 1024) for i in range(8)}, "model.safetensors")
    model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024, bias=False) for _ in range(8)))
    checkpoint = load_file("model.safetensors")
    model.load_state_dict(checkpoint)
    blob = np.random.default_rng(0).bytes(12 << 20)
    parsed = np.frombuffer(blob, np.float32).copy()
    zeros = [torch.zeros(4 << 20), torch.zeros(4 << 20)]
    ready()
    input()
    fresh = torch.randn(5 << 20)
    spare = fresh.clone()  # culprit
    time.sleep(0.15)
    print("done", flush=True)
    input()
    assert torch.equal(model[3].weight, checkpoint["3.weight"]) and torch.equal(fresh, spare)
    assert parsed.tobytes() == blob and not zeros[1].any()


def work():
    table = np.random.default_rng(1).random(3 << 20)
    expected = zlib.crc32(table)
    failures, finished = [], threading.Event()

    def churn():
        while not finished.wait(0.02):
            if zlib.crc32(np.concatenate(np.split(table[: 1 << 17], 4))) != zlib.crc32(table[: 1 << 17]):
                failures.append("a copy differs")

    thread = threading.Thread(target=churn)
    thread.start()
    ready()
    while not has_input():
        ring = [bytes(200_000)]
        ring.append(ring)
        del ring
        gc.collect(0)
        time.sleep(0.01)
    finished.set()
    thread.join()
    assert not failures and zlib.crc32(table) == expected


def hold(wait):
    array = np.random.default_rng(2).random(3 << 20)
    time.sleep(0.05)
    # No hook sees the array change hands, so only a new snapshot can know.
    inbox = {"latest": array}
    del array
    ready()
    wait()
    assert inbox


def spin():
    while not has_input():
        sum(range(1000))


def reading():
    input()


def blocked_on_lock():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=lambda: (input(), lock.release())).start()
    lock.acquire()


def asleep():
    threading.Thread(target=lambda: (input(), print("fine", flush=True), os._exit(0))).start()
    time.sleep(3600)
    raise AssertionError("the sleep was cut short")


def allocating():
    while not has_input():
        bytes(200_000)
        sum(range(100_000))


if __name__ == "__main__":
    function = globals()[sys.argv[1]]
    if function in (doubled_checkpoint, work):
        function()
    else:
        hold(function)
    print("fine")
