"""`unused` names a variable only if nothing can read it again."""

import re

import pytest
from harness import MIB, TESTS

SOURCE = TESTS / "programs/dead_variables.py"
SCENARIOS = re.findall(r"^def ((?:dead|read|kept)\w*)", SOURCE.read_text(), re.M)
SCRIPT = """
import os
raw = bytearray(os.urandom(1 << 20)) * 48
{before}
room = bytearray(b"x") * (64 << 20)
for _ in range(3000):
    len(room)
"""


def unused(report):
    return [finding for finding in report["findings"] + report["minor_findings"] if finding["kind"] == "unused"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_local(whoholds, python, name):
    found = unused(whoholds.watch(python, SOURCE, name))
    assert [finding["cut"].split()[-1] for finding in found] == (["raw"] if name.startswith("dead") else [])
    for finding in found:
        assert (finding["level"], finding["saves"]) == ("suspected", pytest.approx(48 * MIB, rel=0.05))


@pytest.mark.parametrize(
    ("before", "is_dead"), [("len(raw)", True), ("def size(): return len(raw)", False), ("names = globals()", False)]
)
def test_global_of_a_script(whoholds, python, before, is_dead):
    (whoholds.cwd / "script.py").write_text(SCRIPT.format(before=before))
    found = unused(whoholds.watch(python, "script.py"))
    assert [(f["cut"], f["sites"][0]["line"]) for f in found] == ([("global raw", 4)] if is_dead else [])
