"""Programs that grow, or are killed as they do. Usage: growing.py SCENARIO"""

import collections
import multiprocessing
import os
import sys
import time

MIB = 1 << 20


def steps(seconds=4.0, count=100):
    """Evenly paced, however busy the machine is."""
    start = time.monotonic()
    for step in range(count):
        yield step
        time.sleep(max(0.021, start + seconds * (step + 1) / count - time.monotonic()))


class Trainer:
    def __init__(self):
        self.log = []

    def record(self, step):
        self.log += [{"step": step, "note": os.urandom(100).hex()} for _ in range(600)]  # small_objects


def small_objects():
    trainer = Trainer()
    for step in steps():
        trainer.record(step)


def one_buffer():
    history = b""
    for _ in steps():
        history = history + os.urandom(MIB // 4)  # one_buffer


def large_blocks():
    history = []
    for _ in steps():
        history.append(os.urandom(MIB // 4))  # large_blocks


def clean_bounded():
    recent = collections.deque(maxlen=20_000)
    for _ in steps(3):
        recent.extend(os.urandom(200).hex() for _ in range(2000))


def clean_loaded_then_used():
    records = []
    for _ in steps(2.2, 50):
        records += [os.urandom(200).hex() for _ in range(1000)]
    for _ in steps(2.2, 50):
        sum(map(len, records[:1000]))


def waits():
    shards = [os.urandom(4 * MIB) for _ in range(6)]  # waits
    time.sleep(0.15)
    print(os.getpid(), flush=True)
    sys.stdin.read()
    return shards


def fills():
    """Stops at a size of its own, in case no limit does."""
    shards = []
    while len(shards) < 200:
        shards.append(os.urandom(2 * MIB))  # fills
        time.sleep(0.002)


def worker_fills():
    worker = multiprocessing.get_context("fork").Process(target=fills)
    worker.start()
    worker.join()


def epoch(checkpoint=None):
    batches = [os.urandom(MIB) for _ in range(2)]
    if checkpoint:
        with open(checkpoint, "rb", buffering=0) as file:
            file.readinto(bytearray(MIB))
    time.sleep(0.1)
    return batches


def bad_epoch():
    table = bytearray(os.urandom(12 * MIB))
    spare = bytes(table)  # epochs
    time.sleep(0.2)
    return spare


errors = []


def read_shard(is_bad):
    shard = os.urandom(12 * MIB)  # shards
    try:
        if is_bad:
            raise ValueError(len(shard))
    except ValueError as error:
        errors.append(error)
    time.sleep(0.05)


def shard_worker(is_bad):
    read_shard(is_bad)
    time.sleep(0.15)
    errors.clear()


def shards():
    """The faulty worker runs the same lines as the others, and holds no more."""
    for step in steps(32, 60):
        worker = multiprocessing.get_context("fork").Process(target=shard_worker, args=(step == 30,))
        worker.start()
        worker.join()


def epochs():
    """A new worker for each, until the launcher has had time to prune them. One is faulty, and two load a file."""
    for step in steps(32, 80):
        arguments = []
        if step in (40, 60):
            arguments.append(f"step{step}.safetensors")
            header = b'{"w": {"dtype": "U8", "shape": [16777216], "data_offsets": [0, 16777216]}}'
            with open(arguments[0], "wb") as file:
                file.write(len(header).to_bytes(8, "little") + header)
                file.truncate(8 + len(header) + 16 * MIB)
        worker = multiprocessing.get_context("fork").Process(target=bad_epoch if step == 50 else epoch, args=arguments)
        worker.start()
        worker.join()


globals()[sys.argv[1]]()
