"""A thread collects garbage that lies just beyond the end of its own stack."""

import gc
import threading


def cycles(count):
    made = [None] * count
    for i in range(count):
        made[i] = cycle = []
        cycle.append(cycle)
    return made


def collect(old):
    old.clear()
    cycles(20_000)
    print(gc.collect())


gc.disable()
# The kernel maps from the top down, so the next stack ends where the newest of these objects begin.
old = cycles(300_000)
old.reverse()  # The collection then leaves the newest last, and so next to the canary.
gc.collect()
thread = threading.Thread(target=collect, args=(old,))
thread.start()
thread.join()
