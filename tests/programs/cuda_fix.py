"""Captures a graph again and again. With --fixed, each old graph and its buffer go when the next is captured."""

import sys

from cuda_api import MIB, bump, cu, finish_capture, load_kernel, made, start
from scenarios import sleep

start()
kernel, stream = load_kernel(), made(cu.StreamCreate, 1)
earlier = None
for _ in range(5):
    buffer = made(cu.MemAlloc_v2, 32 * MIB)
    cu.StreamBeginCapture_v2(stream, 0)
    bump(kernel, buffer, stream)
    executable = finish_capture(stream)
    if earlier and "--fixed" in sys.argv:
        cu.GraphExecDestroy(earlier[0])
        cu.MemFree_v2(earlier[1])
    earlier = executable, buffer
    for _ in range(3):
        cu.GraphLaunch(executable, stream)
    cu.StreamSynchronize(stream)
sleep()
