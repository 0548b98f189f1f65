"""Scopes and phases, and the expectation that a scope leaves nothing behind."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator

from whoholds import _library
from whoholds._blind_spots import check_blocks_are_seen
from whoholds._findings import Finding, describe, findings_of
from whoholds._library import ALL_THREADS, INTENDED_COPIES, NOT_WATCHING, OUTLIVED, api, ask, check, encode
from whoholds._session import Share

# The library keeps this much of a name.
LONGEST_NAME = 200
_uses: Counter[str] = Counter()


class OutlivedError(AssertionError):
    """Memory from an `expect_freed` block was still there at its end."""

    def __init__(self, findings: list[Finding]) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        return "memory outlived its scope\n" + describe(self.findings)


def unique_name(name: str) -> str:
    """A report is narrowed to a scope by its name, which must then be nobody else's."""
    name = name.encode(errors="replace")[-(LONGEST_NAME - 16) :].decode(errors="ignore")
    name = "".join(letter if letter >= " " else " " for letter in name)
    _uses[name] += 1
    return name if _uses[name] == 1 else f"{name} ({_uses[name]})"


class Scope:
    def __init__(self, name: str, flags: int) -> None:
        self._raw = _library.RawScope()
        check(api().whoholds_scope_begin(encode(name), flags, self._raw), NOT_WATCHING)

    def end(self) -> None:
        # It fails only if the watch that it began in is over, or there was none.
        api().whoholds_scope_end(self._raw)

    def survivors(self, allowed: int) -> list[Finding]:
        answer = ask("expect_freed", self._raw, allowed, also_fine=(OUTLIVED,))
        if answer.status == OUTLIVED:
            return findings_of(json.loads(answer.json))
        check_blocks_are_seen()
        return []


def check_allowed(allowed: int) -> None:
    if not isinstance(allowed, int) or not 0 <= allowed < 2**64:
        raise ValueError(f"allowed must be a number of bytes, not {allowed!r}")


@contextlib.contextmanager
def _open(name: str, flags: int) -> Iterator[None]:
    opened = Scope(name, flags)
    try:
        yield
    finally:
        opened.end()


def scope(name: str) -> "contextlib._GeneratorContextManager[None]":
    """Names what this thread allocates and copies in a `with` block or a decorated function."""
    return _open(name, 0)


def intended_copies(name: str = "intended copies") -> "contextlib._GeneratorContextManager[None]":
    """What this thread copies or allocates in the block is no second copy."""
    return _open(name, INTENDED_COPIES)


def phase(name: str | None) -> None:
    """Names what all threads do from now on. None ends the phase."""
    check(api().whoholds_phase(None if name is None else encode(name)), NOT_WATCHING)


def snapshot() -> None:
    """Records who holds the memory now, if the process is watched."""
    check(api().whoholds_snapshot(), NOT_WATCHING)


@contextlib.contextmanager
def expect_freed(name: str = "expect_freed", *, allowed: int = 0, all_threads: bool = False) -> Iterator[None]:
    """Raises OutlivedError if more than `allowed` bytes that the block allocated are there at its end.

    It collects no garbage, so memory that waits in a cycle has outlived the block too.
    """
    check_allowed(allowed)
    share = Share({})
    try:
        opened = Scope(name, ALL_THREADS if all_threads else 0)
        try:
            yield
        finally:
            opened.end()
        findings = [] if share.is_inherited else opened.survivors(allowed)
    finally:
        share.release()
    if findings:
        __tracebackhide__ = True
        raise OutlivedError(findings)
