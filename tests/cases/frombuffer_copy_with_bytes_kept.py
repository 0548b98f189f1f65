"""Copies samples out of a file's bytes, past an odd-sized header, and keeps the bytes."""

import os
import tempfile
import time

import numpy as np

HEADER = b"SAMPLES v1.0\n"


def write_recording(path):
    with open(path, "wb") as out:
        out.write(HEADER)
        out.write(np.random.default_rng(7).random(12 * 2**20, dtype=np.float32))


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "recording.bin")
        write_recording(path)
        with open(path, "rb") as source:
            contents = source.read()
        samples = np.frombuffer(contents, np.float32, offset=len(HEADER)).copy()  # culprit
        print(float(samples.max()))
        time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
