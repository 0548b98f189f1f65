"""A large DataFrame stays in a local after its last use, and so raises the later peak. --fixed deletes it."""

import sys

import numpy as np
import pandas as pd


def load(rows=3_000_000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((rows, 8)), columns=list("abcdefgh"), copy=False)
    frame["key"] = rng.integers(0, 1000, rows)
    return frame


def fit(features):
    work = np.random.default_rng(1).random((6000, 6000))
    for _ in range(20):
        work *= 1 + features.a.mean() / 1e3
    return work.sum()


def main():
    raw = load()
    features = raw.groupby("key").mean()
    if "--fixed" in sys.argv:
        raw = None
    print(fit(features))


main()
