"""The shortcut for a loop's short-lived blocks must hide nothing once a line changes its ways."""

import pytest
from harness import MIB, blocks_seen, detected, marked_lines
from marked import PROGRAMS, assert_marked, scenarios

LOOPS = PROGRAMS / "long_loops.py"


@pytest.mark.parametrize("name", scenarios(LOOPS))
def test_copies(whoholds, python, name):
    assert_marked(detected(whoholds.watch(python, LOOPS, name)), LOOPS, name)


def test_every_block_is_counted(whoholds, python):
    code = "import sys\nfor _ in range(int(sys.argv[1])): bytearray(1 << 18)"
    few, many = (blocks_seen(whoholds.watch(python, "-c", code, count)) for count in ("10", "5010"))
    assert many - few == 5000


def test_the_one_block_that_stays_has_its_line_and_holder(whoholds, python):
    report = whoholds.watch(python, LOOPS, "one_block_stays")
    assert "local last" in str(report["holders"])
    rows = [row for row in report["account"] if "local last" in " ".join(row["holders"])]
    assert {site["line"] for row in rows for site in row["sites"]} == marked_lines(LOOPS, "# stays")


def test_cycles_that_begin_late_are_found_whole(whoholds, python):
    (finding,) = [each for each in detected(whoholds.watch(python, LOOPS, "cycles_begin")) if each["kind"] == "cycle"]
    assert finding["total_bytes"] == pytest.approx(32 * MIB, rel=0.01)
    assert {finding["sites"][0]["line"]} == marked_lines(LOOPS, "# in a cycle")
