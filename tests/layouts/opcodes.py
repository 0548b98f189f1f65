"""Prints this interpreter's row of hooks/python/layouts/opcodes.h: what each opcode does, then its cache entries."""

import dis
import opcode

BY_NAME = {
    "L": "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_AND_CLEAR LOAD_FAST_BORROW",
    "S": "STORE_FAST DELETE_FAST",
    "2": "LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW",
    "M": "STORE_FAST_LOAD_FAST",
    "T": "STORE_FAST_STORE_FAST",
    "n": "LOAD_NAME",
    "s": "STORE_NAME DELETE_NAME",
    "G": "LOAD_GLOBAL",
    "P": "POP_TOP STORE_ATTR STORE_SUBSCR STORE_SLICE STORE_GLOBAL STORE_DEREF",
    "R": "RETURN_VALUE RETURN_CONST RAISE_VARARGS RERAISE",
    "E": "EXTENDED_ARG",
    "F": "JUMP_FORWARD",
    "B": "JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT",
    "A": "JUMP_ABSOLUTE",
    "h": "SETUP_FINALLY SETUP_WITH SETUP_ASYNC_WITH",
    ".": "END_ASYNC_FOR",
    "?": "ENTER_EXECUTOR CACHE RESERVED",
}
EFFECTS = {name: effect for effect, names in BY_NAME.items() for name in names.split()}
NAMES = getattr(dis, "_all_opname", dis.opname)


def effect_of(name):
    code = dis.opmap.get(name)
    if code is None or name.startswith("INSTRUMENTED_"):
        return "?"
    if name in EFFECTS:
        return EFFECTS[name]
    if code in dis.hasjrel:
        return "b" if "BACKWARD" in name else "f"
    return "a" if code in dis.hasjabs else "."


def caches_of(name):
    entries = getattr(opcode, "_inline_cache_entries", {})
    if not isinstance(entries, list):
        return entries.get(name, 0)
    return entries[dis.opmap[name]] if name in dis.opmap else 0


general = [getattr(dis, "deoptmap", {}).get(name, name) for name in NAMES[:256]]
print("".join(effect_of(name) for name in general))
print("".join(chr(ord("a") + caches_of(name)) for name in general))
