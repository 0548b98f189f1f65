"""Marks a workload's first seconds and its steady state, for bench/overhead.py."""

import resource
import time
from collections.abc import Callable


def mark() -> None:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print("mark", time.monotonic(), sum(usage.ru_utime + usage.ru_stime for usage in usages), flush=True)


def repeat(step: Callable[[], object], first_steps: int) -> None:
    """The steady state has twice as many."""
    for count in (first_steps, 2 * first_steps):
        mark()
        for _ in range(count):
            step()
    mark()
