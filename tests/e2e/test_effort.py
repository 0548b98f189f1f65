"""The governor's refusals reach `coverage`, and --verbose says what was done."""

import re

from harness import read_report

# A copy that passes no hook, a block that only a traceback holds, and a sleep.
PROGRAM = """
import os, time
def fail(data):
    raise ValueError
small = [[number] for number in range(50_000)]
original = bytearray(os.urandom(32 << 20))
copy = bytearray(len(original))
for at in range(0, len(original), 4096):
    copy[at : at + 4096] = original[at : at + 4096]
try:
    fail(bytearray(b"x") * (16 << 20))
except ValueError as error:
    kept = error
time.sleep(0.3)
"""


def refused(report):
    return {row["what"] for row in report["coverage"] if "a higher --snapshot-budget" in row["why"]}


def kinds(report):
    return {finding["kind"] for finding in report["findings"]}


def test_what_a_starved_run_misses_is_in_coverage(whoholds, python):
    fed = whoholds.watch(python, "-c", PROGRAM)
    assert kinds(fed) == {"second_copy", "retained"}
    assert not refused(fed) & {"snapshots at sleeps", "search by content"}

    done = whoholds.run(python, "-c", PROGRAM, options=["--force", "--snapshot-budget", "0.001ms"])
    starved = read_report(whoholds.out)
    assert starved["findings"] == []
    assert refused(starved) >= {"snapshots at sleeps", "the snapshot at exit", "search by content"}
    assert "a higher --snapshot-budget" in " ".join(done.stderr.split())


def test_verbose_says_what_was_done_and_what_was_not(whoholds, python):
    done = whoholds.run(python, "-c", PROGRAM, options=["--verbose"])
    assert re.search(r"snapshot at a sleep or on request: \d+ objects", done.stderr)
    assert re.search(r"search by content: \d+ runs? \(.+\), charged [\d.]+ ms, took [\d.]+ ms", done.stderr)
    for row in read_report(whoholds.out)["coverage"]:
        assert f"observed: {row['what']} ({row['why']})" in done.stderr

    assert "search by content: " in whoholds("report", "-v", whoholds.out).stderr
    assert "whoholds: info" not in whoholds("report", whoholds.out).stderr
