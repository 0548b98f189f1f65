"""Programs for the gate. The first argument names one."""

import multiprocessing
import os
import subprocess
import sys
import time

NOBODY = 65534


def twice() -> None:
    original = os.urandom(32 << 20)
    copy = bytearray(original)
    time.sleep(0.3)
    assert copy == original


def once() -> None:
    data = os.urandom(32 << 20)
    time.sleep(0.3)
    assert data


def helper() -> None:
    """A large parent's memory is not its helper's, however that is started."""
    data = os.urandom(64 << 20)
    for _ in range(10):
        subprocess.run([sys.argv[2]], check=True)
        subprocess.run([sys.argv[2]], check=True, preexec_fn=os.getpid)
    assert data


def spawned_pool() -> None:
    """The pool kills its workers, and its resource tracker outlives the program."""
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.apply(once)


def killed_workers() -> None:
    data = os.urandom(64 << 20)
    workers = [multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,)) for _ in range(3)]
    for worker in workers:
        worker.start()
    time.sleep(0.3)
    for worker in workers:
        worker.kill()
        worker.join()
    assert data


def drop_user() -> None:
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def as_nobody() -> None:
    """So many blocks make the recording grow after the change."""
    drop_user()
    blocks = [bytearray(1 << 16) for _ in range(5000)]
    del blocks
    twice()


def fork_as_nobody() -> None:
    drop_user()
    if os.fork() == 0:
        twice()
        os._exit(0)
    assert os.wait()[1] == 0


if __name__ == "__main__":
    globals()[sys.argv[1]]()
