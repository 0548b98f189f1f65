"""Usage: cuda_ledger.py SEED STEPS GROUP...

Makes random calls from some groups of the driver's entry points, and prints what a simple model says
that each device and the host held at their peak and at the end, with the result of each call.
"""

import contextlib
import json
import mmap
import os
import random
import sys
from collections import Counter, defaultdict
from ctypes import Structure, byref, c_char, c_uint64

from cuda_api import MIB, CudaError, address_of, at, calls, cu, finish_capture, made, packed, start, words

GRANULE = 2 * MIB


class Item:
    def __init__(self, place, kind, size, free=None, context=None):
        self.place, self.kind, self.size, self.free, self.context = place, kind, size, free, context


class Walk:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.items, self.chores = [], []
        self.peaks = {}
        cu.Init(0)
        devices = int(os.environ.get("WALK_DEVICES", 2))
        self.contexts = [(start(device), device, True) for device in range(devices)]

    def held(self):
        places = defaultdict(Counter)
        for item in self.items:
            places[item.place][item.kind] += item.size
        return places

    def add(self, kind, size, free=None, place=None, outlives=False):
        item = Item(place or f"cuda:{self.device}", kind, size, free, None if outlives else self.context.value)
        self.items.append(item)
        kinds = self.held()[item.place]
        height = (kinds.total() - kinds["imported"], kinds["imported"])
        if item.place not in self.peaks or height > self.peaks[item.place][0]:
            self.peaks[item.place] = (height, +kinds)
        return item

    def size(self):
        return self.random.choice([1, 511, 4096, 70_000, MIB + 3, 3 * MIB])

    def step(self, groups):
        self.context, self.device, _ = self.random.choice(self.contexts)
        cu.CtxSetCurrent(self.context)
        freeable = [item for item in self.items if item.free]
        dice = self.random.random()
        if dice < 0.3 and freeable:
            item = self.random.choice(freeable)
            item.free()
            self.items.remove(item)
        elif dice < 0.6 and self.chores:
            chore = self.random.choice(self.chores)
            if next(chore, "done") == "done":
                self.chores.remove(chore)
        elif chore := getattr(self, self.random.choice(groups))():
            self.chores.append(chore)
            next(chore)

    def plain(self):
        block = made(cu.MemAlloc_v2, size := self.size())
        self.add("plain", size, lambda: cu.MemFree_v2(block))

    def pitched(self):
        pitch = c_uint64()
        block = made(cu.MemAllocPitch_v2, byref(pitch), self.random.randrange(1, 3000), 37, 4)
        self.add("pitched", pitch.value * 37, lambda: cu.MemFree_v2(block))

    def managed(self):
        block = made(cu.MemAllocManaged, size := self.size(), 1)
        self.add("managed", size, lambda: cu.MemFree_v2(block))

    def pooled(self):
        device, size = self.random.choice(self.contexts)[1], self.size()
        if self.random.random() < 0.5:
            block, device = made(cu.MemAllocAsync, size, None), self.device
        else:
            own = self.random.random() < 0.2
            pool = made(cu.MemPoolCreate, packed("4i", 1, 0, 1, device)) if own else made(cu.DeviceGetMemPool, device)
            block = made(cu.MemAllocFromPoolAsync, size, pool, None)
        free = self.random.choice([lambda: cu.MemFreeAsync(block, None), lambda: cu.MemFree_v2(block)])
        self.add("pooled", size, free, f"cuda:{device}", outlives=True)

    def virtual(self):
        """Two handles side by side, one of them also mapped elsewhere, released in any order."""
        base, items, uses = made(cu.MemAddressReserve, 3 * GRANULE, 0, None, 0), [], Counter()
        undo = [((0, 1), lambda: cu.MemUnmap(base, 2 * GRANULE)), ((0,), lambda: cu.MemUnmap(alias, GRANULE))]
        alias, handles = at(base, 2 * GRANULE), []
        for index in range(2):
            handles.append(made(cu.MemCreate, GRANULE, packed("4i", 1, 0, 1, self.device), 0))
            items.append(self.add("virtual", GRANULE, outlives=True))
            cu.MemMap(at(base, index * GRANULE), GRANULE, 0, handles[index], 0)
        cu.MemMap(alias, GRANULE, 0, handles[0], 0)
        handles.append(made(cu.MemRetainAllocationHandle, at(base, GRANULE + 5)))
        undo += [((min(index, 1),), lambda h=handle: cu.MemRelease(h)) for index, handle in enumerate(handles)]
        uses.update(index for indices, _ in undo for index in indices)
        self.random.shuffle(undo)
        for indices, call in undo:
            yield
            call()
            for index in indices:
                uses[index] -= 1
                if not uses[index]:
                    self.items.remove(items[index])
        cu.MemAddressFree(base, 3 * GRANULE)

    def pinned(self):
        size = self.size()
        block = made(cu.MemHostAlloc, size, 0) if self.random.random() < 0.5 else made(cu.MemAllocHost_v2, size)
        self.add("pinned", size, lambda: cu.MemFreeHost(block), "host")

    def registered(self):
        pages = mmap.mmap(-1, size := 4096 * self.random.randrange(1, 300), mmap.MAP_PRIVATE)
        cu.MemHostRegister_v2(address_of(pages), size, 0)
        self.add("registered", size, lambda: cu.MemHostUnregister(address_of(pages)), "host").pages = pages

    def array(self):
        form = self.random.randrange(3)
        if form == 0:
            array = made(cu.ArrayCreate_v2, packed("2Q2I", 100, 30, 0x20, 2))
            self.add("array", 100 * 30 * 8, lambda: cu.ArrayDestroy(array))
        elif form == 1:
            array = made(cu.Array3DCreate_v2, packed("3Q3I", 10, 20, 30, 0x10, 4, 0))
            self.add("array", 10 * 20 * 30 * 8, lambda: cu.ArrayDestroy(array))
        else:
            array = made(cu.MipmappedArrayCreate, packed("3Q3I", 64, 64, 0, 1, 1, 0), 3)
            self.add("array", 64 * 64 + 32 * 32 + 16 * 16, lambda: cu.MipmappedArrayDestroy(array))

    def imported(self):
        """Only the fake lets a process open its own memory."""

        class Handle(Structure):
            _fields_ = (("bytes", c_char * 64),)

        block, handle = made(cu.MemAlloc_v2, size := self.size()), Handle()
        self.add("plain", size)
        cu.IpcGetMemHandle(byref(handle), block)
        first, second = (made(cu.IpcOpenMemHandle_v2, handle, 1) for _ in range(2))
        item = self.add("imported", size, lambda: cu.IpcCloseMemHandle(second))
        cu.IpcCloseMemHandle(first)
        if self.random.random() < 0.3:
            buffer = made(cu.ExternalMemoryGetMappedBuffer, None, words(0, size))
            self.add("imported", item.size, lambda: cu.MemFree_v2(buffer))

    def graph(self):
        """A captured allocation is live from the launch on, and outlives its graph."""
        if self.device != 0:
            return
        stream = made(cu.StreamCreate, 1)
        cu.StreamBeginCapture_v2(stream, 0)
        kept, passing = (made(cu.MemAllocAsync, size, stream) for size in (MIB, 3 * MIB))
        cu.MemFreeAsync(passing, stream)
        executable = finish_capture(stream)
        if self.random.random() < 0.7:
            cu.GraphLaunch(executable, stream)
            cu.StreamSynchronize(stream)
            self.add("graph", MIB, lambda: cu.MemFree_v2(kept), outlives=True)
        cu.GraphExecDestroy(executable)

    def context_end(self):
        if self.random.random() < 0.9:
            return
        if len(self.contexts) < 4 and self.random.random() < 0.5:
            self.contexts.append((made(cu.CtxCreate_v2, 0, self.device), self.device, False))
            return
        ended = self.contexts.pop(self.random.randrange(len(self.contexts)))
        context, device, is_primary = ended
        if is_primary:
            if self.random.random() < 0.5:
                cu.DevicePrimaryCtxReset_v2(device)
            cu.DevicePrimaryCtxRelease_v2(device)
            self.contexts.append((start(device), device, True))
        else:
            cu.CtxDestroy_v2(context)
        self.items = [item for item in self.items if item.context != context.value]

    def failure(self):
        blocks = [made(cu.MemAlloc_v2, 4096)]
        self.add("plain", 4096, lambda: cu.MemFree_v2(blocks[0]))
        for call in (lambda: cu.MemFreeHost(blocks[0]), lambda: made(cu.MemAlloc_v2, c_uint64(1 << 44))):
            with contextlib.suppress(CudaError):
                call()
                raise AssertionError("it should have failed")


def main():
    seed, steps, *groups = sys.argv[1:]
    walk = Walk(int(seed))
    for _ in range(int(steps)):
        walk.step(groups)
    held = walk.held()
    model = {
        place: {"peak": height[0], "by_kind": kinds, "final_by_kind": +held[place]}
        for place, (height, kinds) in walk.peaks.items()
    }
    print(json.dumps({"model": model, "calls": calls}))
    return walk


if __name__ == "__main__":
    kept = main()
