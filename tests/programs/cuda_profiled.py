"""Profiles twice with torch.profiler on the fakes, and prints how many of three kernels each profile got.

Under TEARDOWN_CUPTI=1, the first profile leaves a thread that finalises CUPTI at the next call of the runtime.
With `apart`, the program makes such a call before the second profile begins.
"""

import ctypes
import os
import sys
import time

import torch

cupti = ctypes.CDLL(os.environ["WHOHOLDS_CUPTI"])
cupti.fake_awaits_runtime_call.restype = ctypes.c_bool
tensor = torch.empty(1 << 20, device="cuda")


def profile():
    before = cupti.fake_recorded_kernels()
    with torch.profiler.profile():
        for _ in range(3):
            tensor.add_(1)
    return cupti.fake_recorded_kernels() - before


first = profile()
while not cupti.fake_awaits_runtime_call():
    time.sleep(0.01)
time.sleep(0.2)  # That thread has one more flag to set.
if "apart" in sys.argv:
    tensor.add_(1)
    time.sleep(0.2)
print(first, profile(), flush=True)
os._exit(0)  # The second teardown would never end.
