"""Each of two threads keeps a buffer beside its copy. Without the GIL, each runs its own copy of the bytecode."""

import os
import sys
import threading
import time

SIZE = 32 << 20


def with_numpy():
    import numpy as np

    original = np.random.default_rng().random(SIZE // 8)
    return original, original.copy()  # culprit


def with_bytes():
    original = os.urandom(SIZE)
    return original, bytearray(original)  # culprit


def work():
    kept = globals()[sys.argv[1]]()
    time.sleep(0.5)
    return kept


records = [{"naïve": str(number)} for number in range(300_000)]
threads = [threading.Thread(target=work) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
