"""A quality-control script saves one pyplot figure per scan and never closes it, so pyplot's
figure registry keeps every figure with its image and render buffer. --fixed calls plt.close."""

import os
import sys
import tempfile

import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np

FIXED = "--fixed" in sys.argv


def save_preview(scan, path):
    fig, ax = plt.subplots(figsize=(10, 8))
    ax.imshow(scan, cmap="gray")
    ax.set_title(os.path.basename(path))
    fig.savefig(path)
    if FIXED:
        plt.close(fig)


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as out:
        for i in range(60):
            save_preview(rng.random((512, 512)), os.path.join(out, f"scan{i}.jpg"))


main()
