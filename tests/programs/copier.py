"""Holds 32 MiB twice, with nothing but the standard library."""

import os
import time


def duplicate(data):
    return bytearray(data)  # culprit


def main():
    original = os.urandom(32 << 20)
    copy = duplicate(original)
    time.sleep(0.2)
    print(copy == original)


main()
