# Large buffers are held by objects that print whenever they are inspected, both alive and as garbage.
# An audit hook reports heap walks, imports and frame access too. Nothing should be touched.
import gc
import os
import sys
import time


def loud(name, result):
    def method(*_):
        os.write(1, f"touched {name}\n".encode())
        return result

    return method


class Meta(type):
    __getattribute__ = loud("class attribute", "Decoy")
    __repr__ = loud("class repr", "Decoy")


class Hostile(metaclass=Meta):
    __class__ = property(loud("__class__", int))
    __dict__ = property(loud("__dict__", {}))
    nbytes = property(loud("nbytes", 0))
    __getattr__, __repr__, __str__ = loud("__getattr__", None), loud("__repr__", ""), loud("__str__", "")
    __len__, __sizeof__, __hash__ = loud("__len__", 0), loud("__sizeof__", 0), loud("__hash__", 0)
    __eq__, __bool__, __iter__ = loud("__eq__", False), loud("__bool__", True), loud("__iter__", iter(()))


class Key(str):
    __repr__, __str__ = loud("key repr", ""), loud("key str", "")


class Table(dict):
    items = keys = values = __iter__ = loud("table", iter(()))


def audit(event, _):
    if watching and event.startswith(("gc.", "sys._", "object.", "import", "open", "exec", "ctypes.")):
        os.write(1, f"audited {event}\n".encode())


def make():
    holder = Hostile()
    holder.table = Table({Key("data"): bytes(bytearray(8 << 20)), "\udc80\0\n": holder})
    return holder


watching = True
gc.collect()
gc.disable()
sys.addaudithook(audit)
alive = [make() for _ in range(3)]
for _ in range(3):
    make()
time.sleep(0.2)
print("collected", gc.collect())
watching = False
