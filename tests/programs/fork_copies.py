"""Workers that hold the same bytes as each other or as their parent, and clean twins that do not.

Usage: fork_copies.py SCENARIO. A faulty line ends in "copied: HOLDER".
"""

import collections
import concurrent.futures
import gc
import gzip
import json
import multiprocessing
import os
import pickle
import random
import signal
import sys
import time

import numpy as np

MIB = 1 << 20
COUNT = 60_000
FORK = multiprocessing.get_context("fork")
SPAWN = multiprocessing.get_context("spawn")
state = {}


def text(size=200):
    return random.randbytes(size // 2).hex()


def together(context, function, *arguments, count=2):
    """Runs workers that all keep what `function` gave them for a while."""
    barrier = context.Barrier(count)
    workers = [context.Process(target=hold, args=(barrier, function, i, *arguments)) for i in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0


def hold(barrier, function, index, *arguments):
    kept = function(index, *arguments)
    barrier.wait(60)
    time.sleep(0.25)
    barrier.wait(60)
    return kept


def read_all(_, items):
    return sum(1 for _ in items)


# Pages that reference counts copy.


def list_of_strings():
    captions = [text() for _ in range(COUNT)]  # copied: captions
    together(FORK, read_all, captions)


def dict_of_tuples():
    index = {}
    for i in range(COUNT):
        index[text(100)] = (i + 1000, text(100))  # copied: index
    together(FORK, lambda _: sum(len(key) + len(pair[1]) for key, pair in index.items()))


class Sample:
    def __init__(self, name):
        self.name = name


class Corpus:
    def __init__(self):
        self.samples = collections.deque(Sample(text()) for _ in range(COUNT))  # copied: samples


def instances_in_a_deque():
    corpus = Corpus()
    together(FORK, lambda _: sum(len(sample.name) for sample in corpus.samples))


def object_array():
    column = np.array([text() for _ in range(COUNT)], dtype=object)  # copied: column
    together(FORK, read_all, column)


def few_long_strings():
    documents = [text(3000) for _ in range(5000)]  # copied: documents
    together(FORK, read_all, documents)


def parsed_json():
    with open("notes.json", "w") as file:
        json.dump({"version": 1, "notes": [{"text": text()} for _ in range(COUNT)]}, file)
    with open("notes.json") as file:
        notes = json.load(file)  # copied: notes
    together(FORK, lambda _: sum(len(note["text"]) for note in notes["notes"]))


def count_lines(_):
    state["barrier"].wait(60)
    return read_all(0, state["lines"])


def pool_that_is_terminated():
    state["lines"] = [text() for _ in range(COUNT)]  # copied: lines
    state["barrier"] = FORK.Barrier(2)
    with FORK.Pool(2) as pool:
        pool.map(count_lines, range(2), chunksize=1)


def executor():
    state["lines"] = [text() for _ in range(COUNT)]  # copied: lines
    state["barrier"] = FORK.Barrier(2)
    with concurrent.futures.ProcessPoolExecutor(2, FORK) as pool:
        list(pool.map(count_lines, range(2)))


def bare_fork_killed_from_outside():
    rows = [text() for _ in range(2 * COUNT)]  # copied: rows
    child = os.fork()
    if child == 0:
        read_all(0, rows)
        signal.alarm(1)
        signal.pause()
    os.waitpid(child, 0)


def collector_in_the_workers():
    pairs = [[i] for i in range(4 * COUNT)]  # copied: pairs
    together(FORK, lambda _: gc.collect())
    return pairs


def new_workers_every_epoch():
    captions = [text() for _ in range(COUNT)]  # copied: captions
    for _ in range(3):
        together(FORK, read_all, captions)


def clean_packed_array():
    captions = np.array([text() for _ in range(COUNT)], dtype="S200")
    together(FORK, read_all, captions)


def clean_list_that_workers_leave_alone():
    captions = [text() for _ in range(2 * COUNT)]
    together(FORK, read_all, captions[:100])


def clean_lists_made_in_the_workers():
    together(FORK, lambda _: [text() for _ in range(COUNT)])


def clean_teardown_of_a_child():
    state["lines"] = [text() for _ in range(2 * COUNT)]
    if os.fork() == 0:
        sys.exit(0)
    os.wait()


def clean_array_that_workers_overwrite():
    table = np.random.random(2 * MIB)
    together(FORK, lambda index: np.add(table, index + 1, out=table))


# One file in several processes.


def save_table():
    table = np.random.random(2 * MIB)
    np.save("table.npy", table)
    return table


def load_npy(_):
    return np.load("table.npy")  # copied: kept


def npy_in_spawned_workers():
    save_table()
    together(SPAWN, load_npy, count=3)


def npy_under_a_fork_server():
    save_table()
    together(multiprocessing.get_context("forkserver"), load_npy, count=3)


def read_bytes(_):
    with open("table.npy", "rb") as file:
        return file.read()  # copied: kept


def bytes_in_forked_workers():
    save_table()
    together(FORK, read_bytes, count=3)


def unpickle(_, opener):
    with opener("table.pickle", "rb") as file:
        return pickle.load(file)  # copied: kept


def pickled_arrays(opener=open):
    with opener("table.pickle", "wb") as file:
        pickle.dump({name: np.random.random(MIB // 2) for name in "abcd"}, file)
    together(FORK, unpickle, opener, count=3)


def open_gzip(path, mode):
    return gzip.open(path, mode, compresslevel=0)


def gzipped_pickle():
    pickled_arrays(open_gzip)


def load_member(_):
    with np.load("table.npz") as archive:
        return archive["table"]  # copied: kept


def compressed_npz():
    np.savez_compressed("table.npz", table=np.arange(2 * MIB) // 64)
    together(FORK, load_member, count=3)


def read_window(index):
    return np.fromfile("table.npy", np.uint8, 12 * MIB, offset=index * 4 * MIB)  # copied: kept


def overlapping_ranges():
    np.save("table.npy", np.random.random(3 * MIB))
    together(FORK, read_window, count=4)


def initialise():
    state["table"] = np.load("table.npy")  # copied: table


def wait_for_all(barrier):
    barrier.wait(60)


def pool_initializer():
    save_table()
    with SPAWN.Pool(3, initialise) as pool, SPAWN.Manager() as manager:
        pool.map(wait_for_all, [manager.Barrier(3)] * 3, chunksize=1)
        time.sleep(0.3)


def keep(_, table):
    return table


def argument_of_spawned_workers():
    table = np.random.random(2 * MIB)  # copied: table
    together(SPAWN, keep, table)


def clean_mapped_file():
    save_table()
    together(FORK, lambda _: (table := np.load("table.npy", mmap_mode="r"), table.sum()), count=3)


def clean_one_shard_each():
    np.save("table.npy", np.zeros(6 * MIB))
    together(FORK, lambda i: np.fromfile("table.npy", np.uint8, 16 * MIB, offset=i * 16 * MIB), count=3)


def clean_one_after_another():
    save_table()
    for _ in range(3):
        together(FORK, load_npy, count=1)


def load_and_change(index):
    table = np.load("table.npy")
    table += index
    return table


def clean_changed_in_each():
    save_table()
    together(FORK, load_and_change, count=3)


def clean_loaded_before_the_fork():
    save_table()
    table = load_npy(0)
    together(FORK, lambda _: table.sum(), count=3)


def clean_same_seed():
    together(FORK, lambda _: np.random.default_rng(0).random(2 * MIB), count=3)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
