"""Reads a whole pickle into memory, unpickles it and keeps both."""

import os
import pickle
import tempfile
import time

import numpy as np


def write_features(path):
    rng = np.random.default_rng(4)
    with open(path, "wb") as out:
        pickle.dump({f"day{i}": rng.random((1024, 2048)) for i in range(4)}, out, protocol=5)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "features.pkl")
        write_features(path)
        with open(path, "rb") as source:
            raw_blob = source.read()
        features = pickle.loads(raw_blob)  # culprit
        print(sum(float(day.mean()) for day in features.values()))
        time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
