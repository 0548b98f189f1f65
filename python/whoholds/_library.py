"""The C API of include/whoholds/whoholds.h, through ctypes."""

import contextlib
import ctypes
import functools
import os
import shutil
import sys
from collections.abc import Mapping
from ctypes import POINTER, c_char, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

OK, NOT_WATCHING, ALREADY_WATCHING, NOT_YOURS, INVALID_ARGUMENT, UNKNOWN_POINTER, OUTLIVED = range(7)
ALL_THREADS, INTENDED_COPIES, BRIEF_COPIES = 1, 2, 4
MEMORY_NAMES = ("private", "file", "shared", "pinned", "device")
# The folders of an installation that may have the library.
if sys.platform == "win32":
    LIBRARY_NAME, LIBRARY_FOLDERS = "whoholds.dll", ["Scripts", "bin"]
else:
    LIBRARY_NAME, LIBRARY_FOLDERS = "libwhoholds.so", ["lib"]

# A value of None or False leaves the option out, and True gives it no value.
Options = Mapping[str, "str | int | os.PathLike[str] | None"]


class Error(RuntimeError):
    """whoholds could not do what was asked."""


class RawAnswer(ctypes.Structure):
    _fields_ = (("count", c_uint64), ("bytes", c_uint64), ("text", c_char_p), ("json", c_char_p))


class RawScope(ctypes.Structure):
    _fields_ = (("opaque", c_uint64 * 32),)


class RawStats(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("min_size", c_uint64),
        ("min_finding", c_uint64),
        ("blocks_seen", c_uint64),
        ("collected_bytes", c_uint64),
        ("collected_stacks", c_uint64),
    )


class RawPlace(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("memory", c_uint32),
        ("converted", c_uint32),
        ("bytes", c_uint64),
        ("resident", c_uint64),
        ("written", c_uint64),
        ("file_offset", c_uint64),
        ("block", c_void_p),
        ("block_size", c_uint64),
        ("source", c_void_p),
        ("source_offset", c_uint64),
        ("file", c_char * 4096),
        ("source_file", c_char * 4096),
    )


class Answer(NamedTuple):
    status: int
    text: str
    json: str


def find_library() -> Path:
    """In the installation above this package, or else in that of the command on PATH."""
    prefixes = list(Path(__file__).parents)
    if command := shutil.which("whoholds"):
        prefixes.append(Path(command).resolve().parent.parent)
    for prefix in prefixes:
        for folder in LIBRARY_FOLDERS:
            if (library := prefix / folder / LIBRARY_NAME).is_file():
                return library
    name = Path(LIBRARY_FOLDERS[0], LIBRARY_NAME)
    raise Error(f"{name} is neither above {Path(__file__).parent} nor on PATH: install whoholds again")


def find_command() -> Path:
    folder = find_library().parent
    return folder / "whoholds.exe" if sys.platform == "win32" else folder.parent / "bin" / "whoholds"


def find_loaded() -> ctypes.CDLL | None:
    if sys.platform == "win32":
        find_module = ctypes.WinDLL("kernel32").GetModuleHandleW
        find_module.restype = c_void_p
        handle = find_module(LIBRARY_NAME)
        return ctypes.CDLL(LIBRARY_NAME, handle=handle) if handle else None
    else:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(LIBRARY_NAME, mode=os.RTLD_NOLOAD)
        return None


def load() -> ctypes.CDLL:
    try:
        # The launcher or a linked extension may have brought one, and two would watch each other.
        return find_loaded() or ctypes.CDLL(str(find_library()))
    except OSError as error:
        raise Error(f"cannot load the library: {error}") from None


@functools.cache
def api() -> ctypes.CDLL:
    library = load()
    answer, scope, options = POINTER(POINTER(RawAnswer)), POINTER(RawScope), POINTER(c_char_p)
    signatures: dict[str, list[type]] = {
        "status_text": [ctypes.c_int32],
        "answer_free": [POINTER(RawAnswer)],
        "start": [options, answer],
        "stop": [],
        "is_watching": [],
        "snapshot": [],
        "report": [options, answer],
        "get_stats": [POINTER(RawStats)],
        "scope_begin": [c_char_p, c_uint32, scope],
        "scope_end": [scope],
        "phase": [c_char_p],
        "expect_freed": [scope, c_uint64, answer],
        "label": [c_void_p, c_char_p],
        "where": [c_void_p, c_size_t, POINTER(RawPlace)],
        "who": [c_void_p, answer],
        "who_of_object": [c_void_p, c_void_p, answer],
    }
    for name, arguments in signatures.items():
        if not hasattr(library, f"whoholds_{name}"):
            raise Error(f"the {LIBRARY_NAME} in this process is older than this package: it has no whoholds_{name}")
        getattr(library, f"whoholds_{name}").argtypes = arguments
    library.whoholds_status_text.restype = c_char_p
    library.whoholds_answer_free.restype = None
    return library


def encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"a name must be a str, not {type(text).__name__}")
    if "\0" in text:
        raise ValueError("embedded null character")
    return text.encode(errors="surrogateescape")


def option_list(options: Options) -> "ctypes.Array[c_char_p]":
    words = [
        encode(name if value is True else f"{name}={os.fspath(value) if isinstance(value, os.PathLike) else value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]
    return (c_char_p * (len(words) + 1))(*words)


def check(status: int, *also_fine: int, text: str = "") -> int:
    if status == OK or status in also_fine:
        return status
    kind = ValueError if status in (INVALID_ARGUMENT, UNKNOWN_POINTER) else Error
    raise kind(text.strip() or api().whoholds_status_text(status).decode())


def ask(name: str, *arguments: object, also_fine: tuple[int, ...] = ()) -> Answer:
    """Calls a function whose last parameter is an answer."""
    raw = POINTER(RawAnswer)()
    status = getattr(api(), f"whoholds_{name}")(*arguments, ctypes.byref(raw))
    try:
        text, json = (raw.contents.text, raw.contents.json) if raw else (b"", b"")
    finally:
        api().whoholds_answer_free(raw)
    answer = Answer(status, text.decode(errors="backslashreplace"), json.decode())
    check(status, *also_fine, text=answer.text)
    return answer


def stats() -> RawStats:
    """All zero while nothing is watching."""
    raw = RawStats(size=ctypes.sizeof(RawStats))
    check(api().whoholds_get_stats(raw), NOT_WATCHING)
    return raw
