# Prints the order of weakref callbacks and __del__ in cycles that hold large buffers, one of which
# resurrects itself. An extra collection or a borrowed reference changes the order or the counts.
import gc
import sys
import weakref

saved = []


class Node:
    def __init__(self, name, resurrect=False):
        self.name, self.resurrect, self.data = name, resurrect, bytearray(4 << 20)

    def __del__(self):
        print("del", self.name, "sees", self.peer.name, len(self.peer.data))
        if self.resurrect:
            saved.append(self)


def cycle(first, second, resurrect=False):
    a, b = Node(first, resurrect), Node(second)
    a.peer, b.peer = b, a
    return [weakref.ref(node, lambda _, name=node.name: print("callback", name)) for node in (a, b)]


gc.collect()
gc.disable()
refs = cycle("a", "b") + cycle("c", "d", resurrect=True) + cycle("e", "f")
peak = bytes(bytearray(32 << 20))
print("alive", [ref() is not None for ref in refs])
print("collected", gc.collect())
print("alive", [ref() is not None for ref in refs])
print(
    "resurrected",
    saved[0].name,
    gc.is_finalized(saved[0]),
    sys.getrefcount(saved[0]),
    weakref.getweakrefcount(saved[0]),
)
saved.clear()
print("collected", gc.collect())
print("collected", gc.collect())
