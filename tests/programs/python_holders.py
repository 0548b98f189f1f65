"""Memory that stray references hold, with nothing but the standard library.

A line that ends in "# N MiB KIND: TEXT" must be blamed for that much, with TEXT in a holder path.
Nothing else may be found.
"""

# The unused locals are what holds the memory.
# ruff: noqa: F841, B019

import asyncio
import collections
import contextlib
import functools
import gc
import io
import mmap
import os
import queue
import runpy
import sys
import threading
import time
import weakref

from scenarios import MIB, main, sleep, work

KEPT = []


class Box:
    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)


class Slotted:
    __slots__ = ("data", "me")


def cycle_through_slots():
    for _ in range(4):
        box = Slotted()
        box.data, box.me = bytearray(4 * MIB), box  # 16 MiB cycle: Slotted -> .me -> Slotted
    del box
    gc.collect()


def cycle_through_bound_method():
    class Job:
        def __init__(self):
            self.data = os.urandom(12 * MIB)  # 12 MiB cycle: Job -> .callback -> .__self__ -> Job
            self.callback = self.run

        def run(self):
            pass

    Job()
    gc.collect()


def cycle_repeated_a_thousand_times():
    for _ in range(1000):
        node = {"data": bytearray(MIB // 8)}  # 125 MiB cycle: dict -> ['self'] -> dict
        node["self"] = node
    del node
    gc.collect()


def cycle_never_collected():
    gc.disable()
    parent = Box(children=[])
    parent.children.append(Box(parent=parent, data=bytearray(16 * MIB)))  # 16 MiB cycle: .parent
    del parent


def cycle_behind_untracked_tuple():
    box = Box(pair=((os.urandom(16 * MIB), 1), 2))  # 16 MiB cycle: .pair -> [0] -> [0] -> bytes
    gc.collect()
    box.me = box
    del box
    gc.collect()


def cycle_after_freeze():
    gc.freeze()
    box = Box(data=bytearray(16 * MIB))  # 16 MiB cycle: Box -> .me -> Box
    box.me = box
    del box
    gc.collect()


def cycle_through_generator():
    def stream(owner):
        chunk = bytearray(16 * MIB)  # 16 MiB cycle: stream() local chunk
        yield

    owner = Box()
    owner.source = stream(owner)
    next(owner.source)
    del owner
    gc.collect()


def cycle_holding_mmap_and_stream():
    box = Box(pages=mmap.mmap(-1, 16 * MIB))  # 16 MiB cycle: .pages -> mmap
    for at in range(0, 16 * MIB, 4096):
        box.pages[at] = 1
    box.me = box
    del box
    gc.collect()


def cycle_in_a_thread():
    def litter():
        box = Box(data=io.BytesIO(os.urandom(16 * MIB)))  # 16 MiB cycle: Box -> .me -> Box
        box.me = box
        del box
        gc.collect()

    thread = threading.Thread(target=litter)
    thread.start()
    thread.join()


def fail(data):
    raise ValueError


def exception_kept_in_a_busy_program():
    errors = []
    for _ in range(8):
        try:
            fail(bytearray(4 * MIB))  # 32 MiB retained: local errors -> [
        except ValueError as error:
            errors.append(error)
    work()
    errors.clear()


def retry_inside_the_handler():
    try:
        fail(bytearray(16 * MIB))  # 16 MiB retained: exception being handled
    except ValueError:
        sleep()


def exception_held_twice():
    try:
        fail(bytearray(16 * MIB))  # 16 MiB retained: local second
    except ValueError as error:
        first, second = error, [error]
    sleep()


def exception_in_a_thread_local():
    state = threading.local()
    try:
        fail(bytearray(16 * MIB))  # 16 MiB retained: local state
    except ValueError as error:
        state.last = error
    sleep()


def exception_in_a_task():
    async def attempt():
        fail(bytearray(16 * MIB))  # 16 MiB retained: local results

    async def run_all():
        return await asyncio.gather(attempt(), return_exceptions=True)

    results = asyncio.run(run_all())
    sleep()


def exception_kept_until_teardown():
    try:
        fail(bytearray(16 * MIB))  # 16 MiB retained: global KEPT -> [0]
    except ValueError as error:
        KEPT.append(error)


def method_cache_keeps_instances():
    class Model:
        def __init__(self):
            self.weights = bytearray(4 * MIB)  # 16 MiB retained: a key

        @functools.lru_cache(maxsize=8)
        def size(self):
            return len(self.weights)

    for _ in range(4):
        Model().size()
    sleep()


def idle_thread_on_a_simple_queue():
    def serve(inbox):
        while job := inbox.get():
            pass

    inbox = queue.SimpleQueue()
    threading.Thread(target=serve, args=(inbox,), name="server", daemon=True).start()
    inbox.put(bytearray(16 * MIB))  # 16 MiB suspected: thread 'server' serve() local job
    sleep()
    sleep()


def memoryview_of_a_header():
    headers = [memoryview(os.urandom(8 * MIB))[:64] for _ in range(2)]  # 16 MiB oversized_view: local headers
    sleep()


def one_view_and_then_only_computing():
    header = memoryview(os.urandom(16 * MIB))[:64]  # 16 MiB oversized_view: local header
    work()


def one_view_and_then_a_wait():
    header = memoryview(os.urandom(16 * MIB))[:64]  # 16 MiB oversized_view: local header
    threading.Event().wait(0.3)


def exception_at_the_end_of_a_long_chain():
    try:
        fail(bytearray(16 * MIB))  # 16 MiB retained: local chain -> [0] (
    except ValueError as error:
        chain = [error]
    for _ in range(80_000):
        chain = [chain]
    sleep()


def clean_cycle_beside_a_live_reference():
    data = bytearray(16 * MIB)
    box = Box(data=data)
    box.me = box
    del box
    gc.collect()
    sleep()


def clean_resurrected_cycle():
    class Phoenix:
        def __del__(self):
            KEPT.append(self)

    bird = Phoenix()
    bird.data, bird.me = bytearray(16 * MIB), bird
    del bird
    gc.collect()


def clean_live_cycle_at_teardown():
    box = Box(data=bytearray(16 * MIB))
    box.me = box
    KEPT.append(box)


def clean_script_run_by_runpy():
    with open("script.py", "w") as script:
        script.write("data = bytearray(16 << 20)\ndef size(): return len(data)\n")
    runpy.run_path("script.py")


def clean_exception_handled_at_once():
    for _ in range(4):
        with contextlib.suppress(ValueError):
            fail(bytearray(16 * MIB))
    sleep()


def clean_traceback_beside_an_owner():
    data = bytearray(16 * MIB)
    try:
        fail(data)
    except ValueError as error:
        kept = error
    sleep()
    del kept


def clean_cached_results_and_weak_keys():
    @functools.lru_cache(maxsize=4)
    def load(number):
        return os.urandom(8 * MIB)

    load(1), load(2)
    recent = collections.OrderedDict(first=bytearray(8 * MIB))
    dead = weakref.proxy(Box())
    table = weakref.WeakKeyDictionary({Box(data=bytearray(8 * MIB)): 1})
    sleep()


def clean_producer_waiting_to_hand_over():
    def produce(outbox):
        while True:
            batch = os.urandom(8 * MIB)
            outbox.put(batch)

    outbox = queue.Queue(1)
    threading.Thread(target=produce, args=(outbox,), daemon=True).start()
    sleep()
    sleep()


def clean_threads_that_come_and_go():
    def churn():
        for _ in range(30):
            data = [Box(data=bytearray(2 * MIB)) for _ in range(4)]

    sys.setswitchinterval(1e-5)
    threads = [threading.Thread(target=churn) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        sleep()
        thread.join()


def clean_threads_that_start_one_by_one():
    def churn():
        while not stop.is_set():
            data = [Box(data=bytearray(2 * MIB)) for _ in range(2)]
            time.sleep(0.005)

    stop = threading.Event()
    threads = [threading.Thread(target=churn) for _ in range(10)]
    for thread in threads:
        thread.start()
        sleep()
    stop.set()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main(globals())
