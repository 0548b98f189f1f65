"""Faults for the page, the diff and the exports to show. The arguments name those to commit."""

import gc
import mmap
import os
import sys
import time

MIB = 1 << 20
HOSTILE = "</script><img src=x onerror=alert(1)>\"'&lt;\x1b[2J\\"


class Batch:
    def __init__(self):
        self.data = bytearray(b"\1") * (8 * MIB)  # the batch
        self.loader = Loader(self)


class Loader:
    def __init__(self, batch):
        self.current = batch


class Link:
    def __init__(self, following):
        self.following = following


def cycle():
    gc.disable()
    for _ in range(3):
        Batch()
        Batch()
        time.sleep(0.05)
        gc.collect()


def ring():
    gc.disable()
    first = last = Link(None)
    for _ in range(39):
        first = Link(first)
    last.following = first
    first.payload = bytearray(b"\1") * (16 * MIB)
    del first, last
    gc.collect()


def loop():
    gc.disable()
    link = Link(None)
    link.following = link
    link.payload = bytearray(b"\1") * (16 * MIB)
    del link
    gc.collect()


def many_lines():
    gc.disable()
    link = Link(None)
    link.following = link
    link.a = bytearray(b"\1") * (4 * MIB)
    link.b = bytearray(b"\1") * (4 * MIB)
    link.c = bytearray(b"\1") * (4 * MIB)
    link.d = bytearray(b"\1") * (4 * MIB)
    link.e = bytearray(b"\1") * (4 * MIB)
    link.f = bytearray(b"\1") * (4 * MIB)
    link.g = bytearray(b"\1") * (4 * MIB)
    link.h = bytearray(b"\1") * (4 * MIB)
    del link
    time.sleep(0.1)
    gc.collect()


def write_weights(name):
    with open(name, "wb") as file:
        for _ in range(32):
            file.write(os.urandom(MIB))


def copy():
    write_weights("weights.bin")
    with open("weights.bin", "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)  # the original
    time.sleep(0.1)
    weights = {"layer": mapping[:]}  # the copy
    time.sleep(0.4)
    mapping.close()
    time.sleep(0.2)
    return len(weights)


def namesakes():
    loaded = []
    for folder in ("base", "tuned"):
        os.mkdir(folder)
        write_weights(f"{folder}/model.bin")
        with open(f"{folder}/model.bin", "rb") as file:
            loaded.append(file.read())
    first = bytearray(loaded[0])
    second = bytearray(loaded[1])
    time.sleep(0.3)
    return len(first) + len(second)


def hostile():
    name = HOSTILE.replace("/", "|").encode() + b"\xff.bin"
    write_weights(name)
    with open(name, "rb") as file:
        table = {HOSTILE: file.read()}
    twin = bytearray(table[HOSTILE])  # </script><!-- "quoted" \N
    time.sleep(0.3)
    return len(twin)


def clean():
    kept = bytearray(b"\1") * (24 * MIB)
    time.sleep(0.1)
    return len(kept)


def workers():
    children = []
    for _ in range(int(os.environ["WORKERS"])):
        if (child := os.fork()) == 0:
            own = bytearray(os.urandom(1024)) * (48 * 1024)
            time.sleep(1)
            del own
            os._exit(0)
        children.append(child)
    for child in children:
        os.waitpid(child, 0)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        globals().get(argument, str)()
