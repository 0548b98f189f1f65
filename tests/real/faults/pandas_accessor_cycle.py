"""Before pandas 3 a Series caches its .dt accessor, which points back at the Series, so each day's column
waits for the cycle collector instead of being freed when the function returns."""

import numpy as np
import pandas as pd


def busiest_hour(rng, day):
    seconds = day * 86_400 + rng.integers(0, 86_400, 1_000_000)
    stamps = pd.Series(seconds.astype("datetime64[s]"))
    return int(np.bincount(stamps.dt.hour).argmax())


def main():
    rng = np.random.default_rng(0)
    print([busiest_hour(rng, day) for day in range(120)])


main()
