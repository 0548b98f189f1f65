"""A thumbnailer opens each video with PyAV and never closes it. The container and its streams form a cycle,
so FFmpeg's decoder buffers wait for the collector. --fixed closes it."""

import os
import sys
import tempfile

import av
import numpy as np

FIXED = "--fixed" in sys.argv


def write_clip(path):
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", rate=25, width=1280, height=720, options={"preset": "veryfast"})
        ramp = np.indices((720, 1280, 3)).sum(0, dtype="u1")
        for i in range(8):
            out.mux(stream.encode(av.VideoFrame.from_ndarray(ramp + np.uint8(i), format="rgb24")))
        out.mux(stream.encode())


def brightness(path):
    container = av.open(path)
    value = np.mean([frame.to_ndarray()[::16].mean() for frame in container.decode(video=0)])
    if FIXED:
        container.close()
    return value


with tempfile.TemporaryDirectory() as folder:
    clip = os.path.join(folder, "clip.mp4")
    write_clip(clip)
    print(sum(brightness(clip) for _ in range(300)))
