"""Three spawned workers each read a private copy of the same table."""

import multiprocessing
import os
import tempfile
import time

import numpy as np

WORKERS = 3


def write_table(path):
    np.save(path, np.random.default_rng(30).random((8192, 1024), dtype=np.float32))


def work(path, rank, barrier):
    lookup_table = np.load(path)  # culprit
    print(rank, float(lookup_table[rank::WORKERS].mean()))
    barrier.wait(60)
    barrier.wait(60)


def main():
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "table.npy")
        write_table(path)
        barrier = context.Barrier(WORKERS + 1)
        workers = [context.Process(target=work, args=(path, rank, barrier)) for rank in range(WORKERS)]
        for worker in workers:
            worker.start()
        barrier.wait(60)
        time.sleep(0.3)  # the rest of the job
        barrier.wait(60)
        for worker in workers:
            worker.join()


if __name__ == "__main__":
    main()
