"""ujson 5.11 never releases a string that the `default` function returns if it has a character outside
ASCII, so the text of every logged search hit stays in memory with no owner. Later releases free it."""

import os
import random
from dataclasses import dataclass

import ujson

WORDS = ["café", "river", "station", "größe", "market", "winter", "señal", "harbour"]


@dataclass
class Hit:
    score: float
    passage: str


def search(rng):
    return [Hit(rng.random(), " ".join(rng.choices(WORDS, k=50)) * 12) for _ in range(5)]


def main():
    rng = random.Random(0)
    with open(os.devnull, "w") as log:
        for number in range(14_000):
            event = {"request": number, "hits": search(rng)}
            print(ujson.dumps(event, default=str), file=log)


main()
