"""Installs the pinned packages that programs on real libraries need. As a script, it prints their folder."""

import os
import sys
from pathlib import Path

from harness import TESTS, execute

REAL = TESTS / "real"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))


def installed(python, packages):
    """The folder with one list of pinned packages, to lay over the interpreter's own."""
    pins = REAL / f"packages/{packages}.txt"
    folder = CACHE / "whoholds-real" / packages / "site-packages"
    stamp = folder / "pins.txt"
    if not stamp.exists() or stamp.read_text() != pins.read_text():
        install = [CACHE / "whoholds/tools/bin/uv", "pip", "install", "--python", python, "--no-deps"]
        done = execute([*install, "--compile-bytecode", "--target", folder, "-r", pins], deadline=900)
        assert done.returncode == 0, done.stderr
        stamp.write_text(pins.read_text())
    return folder


if __name__ == "__main__":
    print(installed(sys.executable, sys.argv[1]))
