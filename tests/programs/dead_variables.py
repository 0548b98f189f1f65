"""Variables that are dead at the peak, and those that only seem so. Usage: dead_variables.py SCENARIO"""

import contextlib
import os
import sys
import tempfile

MIB = 1 << 20


def table():
    return bytearray(os.urandom(MIB)) * 48


def peak():
    room = bytearray(b"x") * (64 * MIB)
    for _ in range(3000):
        len(room)


def table_at_peak():
    made = table()
    for _ in range(3000):
        len(made)
    return made


def dead():
    raw = table()
    len(raw)
    peak()


def dead_in_a_with_block():
    with contextlib.suppress(KeyError):
        raw = table()
        len(raw)
    with contextlib.suppress(KeyError):
        peak()


def dead_until_it_is_written():
    for _ in range(40):
        raw = bytearray(1)
    raw = table()
    peak()
    raw = bytearray(1)
    return raw


def dead_in_a_generator():
    def steps():
        raw = table()
        yield len(raw)
        peak()

    list(steps())


def dead_after_a_loop():
    raw = table()
    for _ in range(3):
        len(raw)
    peak()


def read_by_a_long_statement():
    raw = table()
    return max(
        raw,
        peak() or b"",
    )[0]


def dead_in_each_round_but_the_last():
    for _ in range(3):
        raw = table_at_peak()
        len(raw)
    return raw


def read_by_the_other_branch_of_a_round():
    raw = None
    for step in range(4):
        raw = raw if step == 2 else table_at_peak()
        len(raw)
    return raw


def read_by_the_statement_that_replaces_it():
    raw = bytearray(1)
    for _ in range(3):
        raw = (
            len(raw),
            table_at_peak(),
        )[1]
        len(raw)
    return raw


def read_after_a_round_that_may_fail():
    raw = None
    for _ in range(3):
        try:
            raw = table_at_peak()
            len(raw)
        except MemoryError:
            break
    return raw


def read_by_an_inner_call_of_itself(depth=0):
    raw = table() if depth else bytearray(MIB)
    if depth == 0:
        return read_by_an_inner_call_of_itself(1)
    peak()
    return raw


def read_later():
    raw = table()
    peak()
    return raw


def read_in_the_next_round():
    raw = table()
    for step in range(3):
        len(raw)
        if step == 1:
            peak()


def read_in_a_handler():
    raw = table()
    try:
        peak()
    except ValueError:
        len(raw)


def read_in_finally_although_written():
    raw = table()
    try:
        peak()
        raw = None
    finally:
        str(raw)


def read_after_a_yield():
    def steps():
        raw = table()
        peak()
        yield
        yield len(raw)

    list(steps())


def read_by_a_closure():
    raw = table()

    def size():
        return len(raw)

    peak()
    return size


def read_through_locals():
    raw = table()
    peak()
    return locals()


def read_by_a_query():
    raw = table()  # noqa: F841
    peak()
    return "select * from raw"


class Scratch:
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.rows = table()


def kept_as_a_guard():
    scratch = Scratch()
    name = scratch.folder.name
    peak()
    os.listdir(name)


getattr(sys.modules[__name__], sys.argv[1])()
