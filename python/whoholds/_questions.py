"""What a tensor's memory is, and who holds it."""

import ctypes
import os
import sys
import types
import weakref
from dataclasses import dataclass
from typing import Literal, cast

from whoholds._buffers import span_of
from whoholds._findings import format_bytes
from whoholds._library import MEMORY_NAMES, NOT_WATCHING, UNKNOWN_POINTER, RawPlace, api, ask, check, encode, stats
from whoholds._session import Share

Memory = Literal["private", "file", "shared", "pinned", "device"]
SMALLEST_MIN_SIZE = 4096
ONLY_A_CYCLE = "a reference cycle, which gc.collect() frees"


@dataclass(frozen=True)
class Place:
    """The memory from an object's first byte to its last. The sources are known only while watching."""

    memory: Memory
    address: int
    bytes: int
    resident: int
    written: int = 0
    """Of `resident`: pages of a file's private mapping that became copies."""
    file: str | None = None
    """The file that it is a view of."""
    offset: int | None = None
    source: int | None = None
    """The address that it was copied from, if that is still alive."""
    source_file: str | None = None
    """The file that it was read or copied from."""
    source_offset: int | None = None
    converted: bool = False
    """The copy was cast or reordered, so its source is only where it began."""

    def __str__(self) -> str:
        what = f"a view of {self.file} at offset {self.offset}" if self.memory == "file" else f"{self.memory} memory"
        parts = [what, f"{format_bytes(self.resident)} of {format_bytes(self.bytes)} resident"]
        verb = "converted" if self.converted else "copied"
        if self.written:
            parts.append(f"{format_bytes(self.written)} written and now private")
        if self.source_file:
            parts.append(f"{verb} from {self.source_file} at offset {self.source_offset}")
        elif self.source:
            parts.append(f"{verb} from {self.source:#x}")
        return ", ".join(parts)


def where(value: object) -> Place:
    """What kind of memory a tensor, an array, a buffer or an address is in. It touches no page."""
    span = span_of(value)
    raw = RawPlace(size=ctypes.sizeof(RawPlace))
    status = api().whoholds_where(span.address, span.size, raw)
    if span.memory == "device" and (status == UNKNOWN_POINTER or MEMORY_NAMES[raw.memory] != "device"):
        return Place("device", span.address, span.size, span.size)
    check(status, text=f"there is no memory at {span.address:#x}" if status == UNKNOWN_POINTER else "")
    return Place(
        memory=cast(Memory, span.memory or MEMORY_NAMES[raw.memory]),
        address=span.address,
        bytes=raw.bytes,
        resident=raw.resident,
        written=raw.written,
        file=os.fsdecode(raw.file) or None,
        offset=raw.file_offset if raw.file else None,
        source=raw.source,
        source_file=os.fsdecode(raw.source_file) or None,
        source_offset=raw.source_offset if raw.source_file else None,
        converted=bool(raw.converted),
    )


def _is_of_this_call(path: str) -> bool:
    # These versions keep the argument on the caller's stack too, where a snapshot cannot name it.
    is_argument = not (3, 11) <= sys.version_info < (3, 14) and path.startswith("native code -> ")
    return is_argument or path.startswith("who() local ") or path.endswith("_ctypes.CArgObject")


def who(value: object) -> list[str]:
    """The paths that hold an object, the plainest first. For a tensor or an array, those that hold its memory.

    An int is taken for an address, and a weak reference for its object.
    """
    is_weak = isinstance(value, weakref.ref)
    if isinstance(value, weakref.ref) and (value := value()) is None:
        return []
    is_address = type(value) is int
    try:
        address, size, _ = span_of(value)
    except Exception:  # Its own __getattr__ may raise anything.
        if is_address:
            raise
        address = size = 0
    # Out of a watch, one is started that takes in blocks as small as this one.
    share = Share({"min-size": max(SMALLEST_MIN_SIZE, size // 2) if 0 < size < 1 << 17 else None})
    try:
        answer = ask("who", address, also_fine=(UNKNOWN_POINTER,))
        if answer.status == UNKNOWN_POINTER:
            if is_address:
                raise ValueError(f"no block of {format_bytes(stats().min_size)} or more is followed at {address:#x}")
            # Paths are found to blocks, so the object is given one for the moment.
            stand_in = bytearray(stats().min_size)
            answer = ask("who_of_object", id(value), span_of(stand_in).address)
    finally:
        share.release()
    # Paths start at the globals of modules, so none leads to a module.
    names = (
        [name for name, each in list(sys.modules.items()) if each is value]
        if isinstance(value, types.ModuleType)
        else []
    )
    paths = [f"sys.modules[{name!r}]" for name in names]
    paths += [path for path in answer.text.splitlines() if not _is_of_this_call(path)]
    return paths or ([ONLY_A_CYCLE] if is_weak else [])


def label(value: object, name: str | None) -> None:
    """Gives the memory a name for findings to show. It does nothing unless that memory is followed."""
    status = api().whoholds_label(span_of(value).address, None if name is None else encode(name))
    check(status, NOT_WATCHING, UNKNOWN_POINTER)
