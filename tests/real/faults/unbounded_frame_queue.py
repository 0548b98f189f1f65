"""A reader thread decodes frames faster than the model consumes them and the queue between them has no
bound, so the backlog peaks mid-run and then drains. --fixed gives the queue a maxsize."""

import queue
import sys
import threading

import numpy as np
import torch

FIXED = "--fixed" in sys.argv


def read_video(frames):
    rng = np.random.default_rng(0)
    for _ in range(500):
        frames.put(rng.integers(0, 256, (480, 854, 3), dtype="u1"))
    frames.put(None)


def main():
    detector = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 5, 2), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3, 2)).eval()
    frames = queue.Queue(maxsize=8 if FIXED else 0)
    threading.Thread(target=read_video, args=(frames,)).start()
    hits = 0
    with torch.no_grad():
        while (frame := frames.get()) is not None:
            hits += int(detector(torch.from_numpy(frame).permute(2, 0, 1)[None] / 255).max() > 0.5)
    print(hits)


main()
