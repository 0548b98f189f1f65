"""Heaps of very many small objects that lead to one large buffer: many_objects.py SHAPE COUNT [stray].

With `stray`, a second buffer that only a traceback holds is made after the heap. The program prints its
own figures as JSON.
"""

from __future__ import annotations

import collections
import gc
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

MIB = 1 << 20
SHAPES: dict[str, Callable[[Any, int], object]] = {}


def shape(build: Callable[[Any, int], object]) -> Callable[[Any, int], object]:
    SHAPES[build.__name__] = build
    return build


class Sample:
    __slots__ = ("source",)

    def __init__(self, source: object) -> None:
        self.source = source


class Node:
    __slots__ = ("back", "next", "source")

    def __init__(self, following: Node | None, source: object = None) -> None:
        self.next, self.source = following, source
        self.back: Node | None = None


class Box:
    def __init__(self, **fields: object) -> None:
        self.__dict__.update(fields)


@shape
def in_list(buffer: object, count: int) -> object:
    return [Sample(buffer) for _ in range(count)]


@shape
def in_tuple(buffer: object, count: int) -> object:
    return tuple(Sample(buffer) for _ in range(count))


@shape
def in_dict(buffer: object, count: int) -> object:
    return {number: Sample(buffer) for number in range(count)}


@shape
def in_set(buffer: object, count: int) -> object:
    return {Sample(buffer) for _ in range(count)}


@shape
def in_deque(buffer: object, count: int) -> object:
    return collections.deque(Sample(buffer) for _ in range(count))


@shape
def in_array(buffer: object, count: int) -> object:
    import numpy

    return numpy.fromiter((Sample(buffer) for _ in range(count)), dtype=object, count=count)


@shape
def records(buffer: object, count: int) -> object:
    return [{"id": number, "span": [buffer, number]} for number in range(count // 2)]


@shape
def repeated(buffer: object, count: int) -> object:
    return [buffer] * count


@shape
def pointing_back(buffer: object, count: int) -> object:
    owner = Box(source=buffer)
    vars(owner)["samples"] = [Sample(owner) for _ in range(count)]
    return owner


@shape
def listed_twice(buffer: object, count: int) -> object:
    samples = [Sample(buffer) for _ in range(count)]
    return [samples, samples[::-1]]


@shape
def sharing_a_few(buffer: object, count: int) -> object:
    pool = [Sample(buffer) for _ in range(count // 100)]
    return [pool[at % 100 :: 100][:100] for at in range(count // 100)]


@shape
def chain(buffer: object, count: int) -> object:
    head = None
    for _ in range(count):
        head = Node(head, buffer)
    return head


@shape
def chain_to_the_buffer(buffer: object, count: int) -> object:
    head = Node(None, buffer)
    for _ in range(count):
        head = Node(head)
    return head


@shape
def double_chain(buffer: object, count: int) -> object:
    head = Node(None, buffer)
    for _ in range(count):
        head.back = head = Node(head, buffer)
    return head


@shape
def tree(buffer: object, count: int) -> object:
    level: list[object] = [Sample(buffer) for _ in range(count // 2)]
    while len(level) > 1:
        level = [level[at : at + 2] for at in range(0, len(level), 2)]
    return level


def views_of(whole: Any, count: int, share: float) -> list[object]:
    size = max(int(len(whole) * share) // count, 1)
    return [whole[at * size : (at + 1) * size] for at in range(count)]


@shape
def memoryviews(buffer: bytearray, count: int) -> object:
    return views_of(memoryview(buffer), count, 1)


@shape
def array_views(buffer: bytearray, count: int) -> object:
    import numpy

    return views_of(numpy.frombuffer(buffer, "u1") + 1, count, 1)


@shape
def few_bytes_in_array_views(buffer: bytearray, count: int) -> object:
    import numpy

    return views_of(numpy.frombuffer(buffer, "u1") + 1, count, 0.02)


@shape
def tensor_views(buffer: bytearray, count: int) -> object:
    import torch

    return views_of(torch.frombuffer(buffer, dtype=torch.uint8) + 1, count, 1)


def fail(data: object) -> None:
    raise ValueError


def caught(data: object) -> BaseException:
    try:
        fail(data)
    except ValueError as error:
        del data
        return error
    raise AssertionError


@shape
def behind_a_traceback(buffer: object, count: int) -> object:
    return caught(in_list(buffer, count))


@shape
def used_by_the_middle_one(buffer: object, count: int) -> object:
    """A traceback holds the buffer, but so does one object of very many."""
    others: list[object] = [Sample(Sample(None)) for _ in range(count // 2)]
    others[len(others) // 2] = Sample(buffer)
    return [others, caught(buffer)]


@shape
def garbage(buffer: object, count: int) -> object:
    owner = Box(samples=in_list(buffer, count))
    vars(owner)["me"] = owner
    return None


@shape
def small_cycles(buffer: object, count: int) -> object:
    for _ in range(count):
        node = Node(None, buffer)
        node.next = node
    return None


def timed(step: Callable[[], object]) -> float:
    start = time.thread_time()
    step()
    return time.thread_time() - start


def status(field: str) -> int:
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field + ":"))


gc.disable()
heap = SHAPES[sys.argv[1]](bytearray(os.urandom(MIB)) * 32, int(sys.argv[2]))
kept = caught(bytearray(b"x") * (16 * MIB)) if "stray" in sys.argv[3:] else None
more: list[bytes] = []
steps = [timed(gc.collect)] if heap is None else []
for _ in range(4):
    steps += [timed(lambda: more.append(os.urandom(4 * MIB))), timed(lambda: time.sleep(0.03))]
print(json.dumps({"longest_step": max(steps), "high_water": status("VmHWM")}), flush=True)
os._exit(0)
