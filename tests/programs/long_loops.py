"""Lines that repeat harmlessly for long enough to become routine, and then change.

The marks are model-labelled, from the sizes that each scenario allocates.
"""

import gc
import os

from scenarios import MIB, main, sleep

PIECE = MIB // 4
HARMLESS_STEPS = 2000


def copies_that_begin_to_stay():
    source, kept = memoryview(os.urandom(32 * MIB)), []
    for step in range(-HARMLESS_STEPS, len(source) // PIECE):
        piece = bytes(source[step * PIECE % len(source) :][:PIECE])  # 32 MiB twice
        if step >= 0:
            kept.append(piece)
    sleep()


def copy_through_many_brief_buffers():
    source, copy = memoryview(os.urandom(64 * MIB)), memoryview(bytearray(64 * MIB))
    for at in range(0, len(source), PIECE):
        copy[at : at + PIECE] = bytes(source[at : at + PIECE])  # 64 MiB twice
    sleep()


def clean_copies_that_never_stay():
    source = memoryview(os.urandom(32 * MIB))
    for step in range(HARMLESS_STEPS):
        bytes(source[step * PIECE % len(source) :][:PIECE])
    sleep()


def one_block_stays():
    other = os.urandom(32 * MIB)
    for _ in range(HARMLESS_STEPS // 10):
        last = bytearray(3 * MIB)  # stays
    sleep()
    return other, last


def cycles_begin():
    gc.disable()
    for step in range(-HARMLESS_STEPS, 128):
        cell = [bytearray(PIECE)]  # in a cycle
        if step >= 0:
            cell.append(cell)
    del cell
    sleep()
    gc.collect()


if __name__ == "__main__":
    main(globals())
