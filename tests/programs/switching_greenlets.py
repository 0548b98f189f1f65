"""Greenlets with unlike C stacks switch to each other while memory rises.

A switch overwrites the C stack and then frees its saved copy, so no frame can be read in that `free`.
"""

import functools
import random

from greenlet import getcurrent, greenlet

random.seed(1)
main = getcurrent()
kept: list[list[str]] = []


def descend(depth: int, number: int) -> object:
    if depth > 0:
        way = random.randrange(3)
        if way == 0:
            return sorted([depth - 1], key=lambda below: descend(below, number))
        if way == 1:
            return list(map(descend, [depth - 1], [number]))
        return functools.reduce(descend, [depth - 1, number])
    main.switch()
    while True:
        kept.append([str(each) for each in range(100, 130)])
        (ring[number + 1] if number + 1 < len(ring) else main).switch()


ring = [greenlet(descend) for _ in range(200)]
for place, member in enumerate(ring):
    member.switch(place * 37 % 11, place)
for _ in range(300):
    ring[0].switch()
print(len(kept))
