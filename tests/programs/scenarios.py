"""Runs the functions of a program by name: one in this process, several each in a child of its own.

Children spare the tests an import of torch for each. Every run prints its name and pid.
"""

import os
import sys
import tempfile
import time
import traceback

MIB = 1 << 20


def sleep():
    """Long enough for an overlap to count as lasting."""
    time.sleep(0.15)


def work():
    """As long, but with no call that tells the shim so."""
    end = time.monotonic() + 0.3
    while time.monotonic() < end:
        pass


def run(function):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        os.chdir(folder)
        try:
            function()
        finally:
            os.chdir("..")
    print(function.__name__, os.getpid(), flush=True)


def main(functions):
    names = sys.argv[1:]
    if len(names) == 1:
        run(functions[names[0]])
        return
    for name in names:
        if os.fork() == 0:
            try:
                run(functions[name])
            except Exception:
                traceback.print_exc()
            os._exit(0)
        os.wait()
