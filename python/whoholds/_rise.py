"""By how much a stretch of code raises the memory of its process, for the marker limit_memory."""

import contextlib
import ctypes
import gc
import json
import re
import shutil
import sys
from typing import Any

from whoholds._blind_spots import check_sight
from whoholds._findings import format_bytes
from whoholds._library import Error, ask, option_list
from whoholds._session import make_folder


def parse_size(size: object) -> int:
    """As the command reads sizes: "k", "M" and "MiB" go by 1024, and "MB" by 1000."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b?)|b?)\s*", str(size), re.IGNORECASE)
    if not match:
        raise ValueError(f'{size!r} is not a size such as "200MiB"')
    base = 1000 if (match[3] or "").lower() == "b" else 1024
    return int(float(match[1]) * base ** " kmgt".index((match[2] or " ").lower()))


def return_freed_memory() -> None:
    """What earlier code has left behind would be used again, and hide a rise."""
    gc.collect()
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


def _own_bytes(resident: dict[str, int]) -> int:
    """Without the pages of files, which depend on the code that happens to have run before."""
    return resident["private"] + resident["shared"] + resident["pinned"]


def _report() -> tuple[dict[str, Any], str]:
    """With the account of its summary."""
    folder = make_folder()
    try:
        answer = ask("report", option_list({"output": folder}))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return json.loads(answer.json), "".join(re.findall(r"^At the peak[ ,].*\n(?: .*\n)+", answer.text, re.MULTILINE))


class Rise:
    """Make it while the process is watched."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        report = json.loads(ask("report", option_list({"now": True})).json)
        self._base = _own_bytes(report["timeline"][-1])
        self._earlier_peak = _own_bytes(report["peak"])

    def excess(self) -> str:
        """Empty if the rise so far is within the limit."""
        report, summary = _report()
        peak = _own_bytes(report["peak"])
        if peak - self._base <= self._limit:
            check_sight(report, "peak")
            return ""
        if peak <= self._earlier_peak:
            raise Error("an earlier peak hides this test's: run pytest without another watch around it")
        rise, limit = format_bytes(peak - self._base), format_bytes(self._limit)
        return f"memory rose by {rise}, more than limit_memory({limit})\n\n{summary}"
