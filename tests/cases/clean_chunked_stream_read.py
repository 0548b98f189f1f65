"""Fills one array from a file through a small buffer that is reused for every chunk."""

import os
import tempfile
import time

import numpy as np

CHUNK = 256 * 1024
SIZE = 64 * 2**20


def write_data(path):
    np.random.default_rng(45).integers(0, 256, SIZE, dtype=np.uint8).tofile(path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "stream.bin")
        write_data(path)
        data = np.empty(SIZE, np.uint8)
        staging = bytearray(CHUNK)
        with open(path, "rb") as source:
            for start in range(0, SIZE, CHUNK):
                source.readinto(staging)
                data[start : start + CHUNK] = np.frombuffer(staging, np.uint8)
        print(int(data.max()))
        time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
