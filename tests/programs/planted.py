"""Holds one sort of memory at its peak, and prints how much of it there is by the kernel's count.

    planted.py SORT [twin] [wait | kill]

A twin does the same work, but gives the memory back before its peak.
"""

import ctypes
import mmap
import os
import random
import signal
import sys
import tempfile
import threading
from collections.abc import Callable

MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
libc.free.argtypes = [ctypes.c_void_p]
is_twin = "twin" in sys.argv
Plant = Callable[[], object]
PLANTS: dict[str, Plant] = {}


def plant(function: Plant) -> Plant:
    PLANTS[function.__name__] = function
    return function


def resident() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmRSS"))


def allocate(count: int, size: int) -> "ctypes.Array[ctypes.c_uint64]":
    addresses = (ctypes.c_uint64 * count)()
    for i in range(count):
        addresses[i] = libc.malloc(size)  # allocates
        ctypes.memset(addresses[i], 1, size)
    return addresses


def release(addresses: "ctypes.Array[ctypes.c_uint64]", keep_every: int = 0) -> None:
    for i, address in enumerate(addresses):
        if not keep_every or i % keep_every != keep_every - 1:
            libc.free(address)


def library() -> ctypes.CDLL:
    return ctypes.CDLL(os.environ["PLANTED_LIBRARY"])


class Session:
    def __init__(self, number: int) -> None:
        self.user = f"user {number}"
        self.scores = [number + 0.5, number + 1.5]


@plant
def blocks() -> object:
    tables = [os.urandom(8 * MIB) for _ in range(8)]
    return None if is_twin else tables


@plant
def objects() -> object:
    sessions = {number: Session(number) for number in range(200_000)}
    return None if is_twin else sessions


@plant
def objects_without_a_block() -> object:
    return [[[Session(number) for number in range(60)] for _ in range(60)] for _ in range(60)]


@plant
def objects_of_malloc() -> object:
    return [str(number).ljust(2000) for number in range(32_000)]


@plant
def ten_million_objects() -> object:
    return [(number, str(number), number + 0.5) for number in range(2_500_000)]


@plant
def small_blocks() -> object:
    addresses = allocate(64_000, 1000)
    if is_twin:
        release(addresses)
    return None


@plant
def freed() -> object:
    release(allocate(8000, 8000), keep_every=200)
    if is_twin:
        libc.malloc_trim(0)
    return None


@plant
def freed_by_threads() -> object:
    together = threading.Barrier(4)

    def work() -> None:
        addresses = allocate(2000, 8000)
        together.wait()
        release(addresses, keep_every=200)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if is_twin:
        libc.malloc_trim(0)
    return None


@plant
def freed_in_pages_of_any_malloc() -> object:
    """One survivor in each page, so that no allocator can give any back."""
    release(allocate(512_000, 128), keep_every=32)
    return None


@plant
def freed_objects() -> object:
    rows = [[str(number) * 10 for number in range(100_000, 101_000)] for _ in range(600)]
    return None if is_twin else [random.sample(row, 10) for row in rows]


@plant
def pool() -> object:
    allocator = library()
    allocator.reserve()
    allocator.grow_on_a_thread(64)  # grows
    if is_twin:
        allocator.purge()
    return None


@plant
def file() -> object:
    with tempfile.NamedTemporaryFile(dir=".", suffix=".table") as table:
        for _ in range(64):
            table.write(bytes(MIB))
        table.flush()
        view = mmap.mmap(table.fileno(), 0, prot=mmap.PROT_READ)
    if not is_twin:
        view.find(b"absent")
    return view


@plant
def runtime() -> object:
    return library().fill_static_data(0 if is_twin else 64)


@plant
def unknown() -> object:
    return library().map_unseen(0 if is_twin else 64)


def main() -> None:
    before = resident()
    planted = PLANTS[sys.argv[1]]()
    print(resident() - before, flush=True)
    top = mmap.mmap(-1, 96 * MIB)
    for offset in range(0, len(top), mmap.PAGESIZE):
        top[offset] = 1
    if "wait" in sys.argv:
        print("ready", flush=True)
        sys.stdin.read()
    if "kill" in sys.argv:
        unused = [mmap.mmap(-1, 512 * MIB, mmap.MAP_PRIVATE), bytes(512 * MIB)]
        os.kill(os.getpid(), signal.SIGKILL * bool(unused))
    top.close()
    del planted


main()
