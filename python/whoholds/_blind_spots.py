"""A check that could not see must not pass."""

import functools
import json
import os
import sys
from typing import Any

from whoholds._library import Error, ask, option_list


def check_sight(report: dict[str, Any], evidence: str = "findings") -> None:
    """Raises Error if that evidence is lacking for this process. It is "peak", or a `hides` of report.json."""
    # The library does not know other interpreters for Python at all.
    if evidence == "holders" and sys.implementation.name != "cpython":
        raise Error(f"the objects of {sys.implementation.name} cannot be read, only those of CPython")
    hiding = ("everything",) if evidence == "peak" else ("everything", "findings", evidence)
    for spot in report.get("blind_spots", []):
        if spot["pid"] == os.getpid() and spot["hides"] in hiding:
            raise Error(spot["why"])


@functools.cache
def check_blocks_are_seen() -> None:
    """Once is enough: what hides blocks is settled when a watch starts, and a watch that stops says so itself."""
    check_sight(json.loads(ask("report", option_list({"findings-only": True, "min-finding": 1 << 60})).json))
