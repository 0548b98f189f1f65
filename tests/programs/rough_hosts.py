"""Awkward circumstances, which the argument names. Most hold 32 MiB twice."""

import gc
import os
import shutil
import signal
import sys
import threading
import time

SIZE = 32 << 20


def duplicate(data):
    copy = bytearray(data)  # culprit
    time.sleep(0.2)
    return copy


def greenlets():
    from greenlet import getcurrent, greenlet

    def churn(depth, size):
        if depth:
            # Through C, so that a switch has much of the stack to save.
            return next(map(churn, [depth - 1], [size]))
        for _ in range(20):
            block = os.urandom(size)
            getcurrent().parent.switch()
            gc.collect(0)
        return len(block)

    def hold():
        original = os.urandom(SIZE)
        getcurrent().parent.switch()
        copy = duplicate(original)
        getcurrent().parent.switch()
        print(copy == original)

    others = [greenlet(lambda n=n: churn(30 * n, 70_000 + n)) for n in range(8)]
    holder = greenlet(hold)
    for step in range(21):
        for other in others:
            other.switch()
        if step % 7 == 0:
            holder.switch()
            time.sleep(0.03)
    print([other.dead for other in [*others, holder]])


def compiled():
    import torch

    def step(rows, weight, table):
        hidden = (rows @ weight).relu()
        time.sleep(0)  # a graph begins
        return hidden.square().mean(), table.clone()

    weight, table = torch.randn(512, 512, requires_grad=True), torch.randn(SIZE // 4)
    fast = torch.compile(step, backend=os.environ.get("BACKEND", "aot_eager"))
    for _ in range(3):
        rows = torch.randn(1024, 512)
        loss, copy = fast(rows, weight, table)
        loss.backward()
        time.sleep(0.2)
        assert torch.equal(copy, table)
        del copy
        assert torch.allclose(loss, (rows @ weight).relu().square().mean(), rtol=1e-3)


def alarm():
    """The signal is due while whoholds reads this heap, and a second thread could take it."""
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    kept = [[[] for _ in range(300_000)], os.urandom(SIZE)]
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        time.sleep(3600)
    except KeyboardInterrupt:
        print("interrupted")
    return kept


def ticking():
    """The interpreter's handler runs in the middle of whoholds's work."""
    ticks = []
    signal.signal(signal.SIGALRM, lambda *_: ticks.append(None))
    signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
    while len(ticks) < 1000:
        bytearray(bytes(70_000))
    print(len(duplicate(os.urandom(SIZE))))
    signal.setitimer(signal.ITIMER_REAL, 0)


def generated():
    """As a file of Inductor's cache would."""
    name = "c" + "ab" * 25 + "c"
    scope = {}
    exec(compile("def call(data): return bytearray(data)", f"/var/cache/ab/{name}.py", "exec"), scope)
    original = os.urandom(SIZE)
    copy = scope["call"](original)  # calls generated code
    time.sleep(0.2)
    print(len(copy))


def recursion(depth=400):
    if depth:
        return next(map(recursion, [depth - 1]))
    print(len(duplicate(os.urandom(SIZE))))


def without_folder():
    shutil.rmtree(os.environ["FOLDER"], ignore_errors=True)
    # Each line is a new stack, so the recording has to grow.
    exec("bytes(70_000)\n" * 3000)
    print(len(duplicate(os.urandom(SIZE))))


def cycles(count):
    made = [None] * count
    for i in range(count):
        made[i] = cycle = []
        cycle.append(cycle)
    return made


def garbage_beside_a_stack():
    def collect():
        old.clear()
        cycles(20_000)
        print(gc.collect())

    gc.disable()
    # The kernel maps from the top down, so the next stack ends where the newest of these objects begin.
    old = cycles(300_000)
    old.reverse()  # The collection then leaves the newest last, and so next to the canary.
    gc.collect()
    thread = threading.Thread(target=collect)
    thread.start()
    thread.join()


globals()[sys.argv[1]]()
