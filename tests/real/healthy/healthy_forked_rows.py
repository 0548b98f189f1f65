"""Three workers load one table, and each changes 300 rows of its own."""

import multiprocessing as mp
import os
import tempfile
import time
import zlib

import numpy as np

path = os.path.join(tempfile.mkdtemp(), "table.npy")
np.save(path, np.random.default_rng(0).random((32768, 256), dtype="f4"))  # 32 MiB


def worker(rank):
    table = np.load(path)
    rows = np.random.default_rng(rank).choice(len(table), 300, replace=False)
    table[rows] += rank + 1  # each worker trains its own rows, so it needs its own table
    time.sleep(0.5)
    print("worker", rank, "crc", zlib.crc32(table))


ps = [mp.Process(target=worker, args=(r,)) for r in range(3)]
[p.start() for p in ps]
[p.join() for p in ps]
os.remove(path)
