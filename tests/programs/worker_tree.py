"""Workers that share a table, add memory of their own, and measure the kernel's summed PSS at the top.

Usage: worker_tree.py START_METHOD WORKERS
"""

import multiprocessing
import os
import sys
import time
from multiprocessing import shared_memory
from pathlib import Path

MIB = 1 << 20


def family():
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(path.parent.name)] = int(path.read_text().rpartition(") ")[2].split()[1])
        except OSError:
            continue
    pids = [os.getpid()]
    for pid in pids:
        pids += [child for child, parent in parents.items() if parent == pid]
    return pids


def pss(pid):
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]) * 1024


def touch(buffer, size):
    buffer[0:size:4096] = os.urandom(size // 4096)


def work(name, barrier):
    segment = shared_memory.SharedMemory(name)
    assert sum(segment.buf[::4096])
    own = bytearray(12 * MIB)
    touch(own, len(own))
    if "table" in globals():
        touch(table, 8 * MIB)  # Copies these pages, which no counter of resident bytes shows.
    barrier.wait(120)
    barrier.wait(120)
    segment.close()


if __name__ == "__main__":
    context, count = multiprocessing.get_context(sys.argv[1]), int(sys.argv[2])
    table = bytearray(96 * MIB)
    touch(table, len(table))
    segment = shared_memory.SharedMemory(create=True, size=32 * MIB)
    touch(segment.buf, 32 * MIB)
    barrier = context.Barrier(count + 1)
    workers = [context.Process(target=work, args=(segment.name, barrier)) for _ in range(count)]
    for worker in workers:
        worker.start()
    barrier.wait(120)
    time.sleep(0.7)
    print(sum(map(pss, family())))
    barrier.wait(120)
    for worker in workers:
        worker.join()
    segment.close()
    segment.unlink()
