"""Three dataset splits index the same npz member, and each lookup reads a fresh array."""

import os
import tempfile
import time
import zipfile

import numpy as np


def write_archive(path):
    member = os.path.join(os.path.dirname(path), "images.npy")
    np.save(member, np.random.default_rng(6).random((8192, 1024), dtype=np.float32))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_STORED) as archive:
        archive.write(member, "images.npy")
    os.remove(member)


class Split:
    def __init__(self, archive, rows):
        self.pixels = archive["images"]  # culprit
        self.rows = rows


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "corpus.npz")
        write_archive(path)
        with np.load(path) as archive:
            splits = [Split(archive, range(start, 8192, 3)) for start in range(3)]
        print([float(split.pixels[split.rows[0]].mean()) for split in splits])
        time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
