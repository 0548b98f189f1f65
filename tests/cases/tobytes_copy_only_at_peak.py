"""Doubles an array for the length of one write call; the copy is long gone at exit."""

import os
import tempfile
import time

import numpy as np


def export(table, path):
    with open(path, "wb") as out:
        out.write(table.tobytes())  # culprit


def main():
    embeddings = np.random.default_rng(11).random((24576, 1024), dtype=np.float32)
    with tempfile.TemporaryDirectory() as folder:
        export(embeddings, os.path.join(folder, "export.bin"))
    print(float(embeddings.mean()))
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
