"""Loses twenty blocks of 1 MiB, and leaves no word behind that looks like an address in one of them."""

import ctypes
import mmap
import threading
import time

import numpy as np

MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.mmap.restype = None


def reserve(size):
    libc.mmap(None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, ctypes.c_long(0))


def lose():
    # An interpreter is full of stale pointers, whole or with their lower half overwritten. So fill the gaps
    # between the mappings, and move on to addresses whose upper half nothing has had.
    for _ in range(512):
        reserve(MIB)
    reserve(8 << 30)
    for _ in range(20):
        libc.malloc(MIB)  # culprit


threading.Thread(target=time.sleep, args=[600], daemon=True).start()
kept = np.random.default_rng(0).random(2 << 20)
# The addresses pass through this thread's stack, which is no root once the thread has ended.
loser = threading.Thread(target=lose)
loser.start()
loser.join()
