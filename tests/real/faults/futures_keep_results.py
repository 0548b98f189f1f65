"""A thread pool reads the hours of a forecast and each is copied into one output array. The dict of futures
keeps every result after its copy, which doubles the peak. --fixed takes each future out when it is done."""

import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np

FIXED = "--fixed" in sys.argv
HOURS, GRID = 72, (721, 1440)


def read_hour(hour):
    rng = np.random.default_rng(hour)
    return rng.gamma(2.0, size=GRID).astype("f4")


def main():
    rain = np.empty((HOURS, *GRID), "f4")
    with ThreadPoolExecutor(2) as pool:
        futures = {pool.submit(read_hour, hour): hour for hour in range(HOURS)}
        for future in as_completed(futures):
            hour = futures.pop(future) if FIXED else futures[future]
            rain[hour] = future.result()
    print(rain.max(axis=0).mean(), rain.mean(axis=0).max())


main()
