"""Runs that the tests of the page, the diff and the exports share, each made once."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import TESTS, Whoholds

FAULTS = TESTS / "programs/page_faults.py"
RETAINED_GRAPH = TESTS / "cases/losses_list_holds_graphs.py"
# As page_faults.py has it, and with a byte that is no UTF-8.
HOSTILE = "</script><img src=x onerror=alert(1)>\"'&lt;\x1b[2J\\"
BROKEN = "caf\udce9"


@dataclass
class Run:
    whoholds: Whoholds
    report: dict
    keeper: tempfile.TemporaryDirectory

    @property
    def folder(self):
        return self.whoholds.out

    def finding(self, kind):
        """The first of its kind, and its number."""
        return next((each, n) for n, each in enumerate(self.report["findings"], 1) if each["kind"] == kind)


@functools.cache
def stored_run(command, *program, workers=0, options=()):
    """The programs are small and short, so that most of their faults are minor."""
    keeper = tempfile.TemporaryDirectory(prefix="whoholds-test-")
    whoholds = Whoholds(command, Path(keeper.name))
    return Run(whoholds, whoholds.watch(*program, options=["--minor", *options], env={"WORKERS": workers}), keeper)


def hostile_run(command, python):
    """Unmasked, so that its texts reach the outputs."""
    return stored_run(command, python, FAULTS, "hostile", HOSTILE, BROKEN, options=("--no-mask",))


def line_of(marker, source=FAULTS):
    (number,) = (n for n, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(f"# {marker}"))
    return number
