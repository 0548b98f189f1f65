"""Runs the Windows build under Wine. scripts/windows prepares all that this needs.

A test module imports the fixtures that it uses: `from wine_rig import windows, windows_python  # noqa: F401`.
"""

import functools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import needs
import pytest
from harness import CHECKOUT, execute, read_report, started

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "whoholds"
BUILD = Path(os.environ.get("WHOHOLDS_WINDOWS_BUILD_DIR") or f"{CACHE}/build{CHECKOUT}/mingw")
COMMAND = BUILD / "bin/whoholds.exe"
LIBRARY = BUILD / "bin/whoholds.dll"
# conda-forge's CPython for Windows, with PyPI's numpy.
PYTHON = CACHE / "windows-python/python.exe"
WINE = CHECKOUT / "scripts/wine"


def to_windows(path):
    """As a program under Wine names a file."""
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def from_windows(text):
    """A path on drive Z:, with slashes of either kind, as this system names it. Any other stays as it is."""
    return Path(text[2:].replace("\\", "/") if text[:2].upper() == "Z:" else text)


def _spell(word):
    return to_windows(word) if isinstance(word, Path) else str(word)


def _under_wine(argv, env):
    # Wine's own C runtime lacks functions that numpy calls, so the one beside python.exe goes first.
    defaults = {"WINEDLLOVERRIDES": "ucrtbase=n,b", "WINEPATH": to_windows(PYTHON.parent / "Library/bin")}
    return [WINE, *map(_spell, argv)], {**defaults, **{name: _spell(value) for name, value in (env or {}).items()}}


def wine(argv, *, env=None, **popen):
    """harness.execute for a Windows program. Each Path among the words and variables becomes a drive path."""
    argv, env = _under_wine(argv, env)
    return execute(argv, env=env, **popen)


def started_under_wine(argv, *, env=None, **popen):
    """The same for harness.started."""
    argv, env = _under_wine(argv, env)
    return started(argv, env=env, **popen)


def compile_for_windows(source, folder, *flags, suffix=".exe"):
    """For a DLL, add "-shared" and suffix=".dll". Wine's DbgHelp reads DWARF up to version 4."""
    program = folder / (source.stem + suffix)
    compiler = "x86_64-w64-mingw32-" + ("gcc-posix" if source.suffix == ".c" else "g++-posix")
    subprocess.run([compiler, "-O1", "-gdwarf-4", "-static", source, *flags, "-o", program], check=True)
    return program


@dataclass
class WindowsWhoholds:
    """whoholds.exe, working in one test's temporary folder. It has the methods of harness.Whoholds."""

    cwd: Path
    command: Path = COMMAND

    @property
    def out(self):
        return self.cwd / "out"

    def __call__(self, *words, **popen):
        return wine([self.command, *words], cwd=self.cwd, **popen)

    def run(self, *program, options=(), **popen):
        return self("run", "-o", self.out, *options, "--", *program, **popen)

    def watch(self, *program, options=(), **popen):
        """The report, checked against the schema, on a program that must succeed."""
        done = self.run(*program, options=("--force", *options), **popen)
        assert done.returncode == 0, done.stderr
        return read_report(self.out)


@functools.cache
def _create_prefix():
    subprocess.run([WINE, "--prefix"], check=True, stdout=subprocess.DEVNULL)


def require_windows():
    assert COMMAND.exists() and LIBRARY.exists(), "there is no Windows build: run scripts/windows"
    _create_prefix()


@pytest.fixture
def windows(tmp_path):
    require_windows()
    return WindowsWhoholds(tmp_path)


@pytest.fixture(scope="session")
def windows_python():
    require_windows()
    needs.windows_python(PYTHON.parent)
    assert PYTHON.exists(), "there is no CPython for Windows: run scripts/windows"
    return PYTHON
