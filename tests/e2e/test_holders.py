"""Cycles, retained blocks and oversized views, with their paths. The marks are model-labelled."""

import ast
import re
from pathlib import Path

import needs
import pytest
from harness import MIB, detected, execute, gaps, read_report, started
from marked import PROGRAMS, SharedRun

PLAIN = PROGRAMS / "python_holders.py"
TORCH = PROGRAMS / "torch_holders.py"


def marks(source):
    """For each scenario, its marked line's number, MiB, kind and path; None for a clean one."""
    text = source.read_text()
    found = {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef) and node.name.startswith("clean_"):
            found[node.name] = None
        for number in range(node.lineno, node.end_lineno + 1):
            if mark := re.search(r"# (\d+) MiB (\w+): (.*)$", text.splitlines()[number - 1]):
                found[node.name] = (number, int(mark[1]), mark[2], mark[3])
    return found


def assert_as_marked(findings, source, name):
    found = [
        (
            f["sites"][0]["line"],
            round(f["total_bytes"] / MIB),
            f["kind"] if f["level"] == "confirmed" else f["level"],
            f["holders"],
        )
        for f in findings
    ]
    if (mark := marks(source)[name]) is None:
        assert found == []
        return
    assert [each[:3] for each in found] == [mark[:3]], found
    assert Path(findings[0]["sites"][0]["file"]) == source
    assert any(mark[3] in path for path in findings[0]["holders"]), found


@pytest.mark.parametrize("name", marks(PLAIN))
def test_python_holder(whoholds, python, name):
    assert_as_marked(detected(whoholds.watch(python, PLAIN, name)), PLAIN, name)


@pytest.fixture(scope="module")
def torch_run(request):
    return SharedRun(request, test_torch_holder, TORCH)


@pytest.mark.torch
@pytest.mark.parametrize("name", marks(TORCH))
def test_torch_holder(torch_run, name):
    assert_as_marked(torch_run.findings(name), TORCH, name)


def test_repeats_of_a_cycle_are_counted_and_its_edge_is_marked(whoholds, python):
    (finding,) = whoholds.watch(python, PLAIN, "cycle_repeated_a_thousand_times")["findings"]
    assert (finding["count"], finding["cut"]) == (1000, "dict -> ['self']")
    assert [edge["label"] for edge in finding["graph"]["edges"] if edge["cut"]] == ["['self']"]
    assert sum(node["block"] for node in finding["graph"]["nodes"]) == 1


def test_one_holder_is_the_cut(whoholds, python):
    (finding,) = whoholds.watch(python, PLAIN, "exception_kept_until_teardown")["findings"]
    assert finding["cut"].startswith("global KEPT")
    assert finding["freed_by_cut"] == pytest.approx(16 * MIB, rel=0.01)


def test_every_holder_is_named(whoholds, python):
    (finding,) = whoholds.watch(python, PLAIN, "exception_held_twice")["findings"]
    assert {path.split(" -> ")[0].split()[-1] for path in finding["holders"]} >= {"first", "second"}
    assert "Several references" in finding["advice"]


def test_teardown_table_names_globals(whoholds, python):
    report = whoholds.watch(python, PLAIN, "clean_live_cycle_at_teardown")
    largest = report["teardown_holders"][0]
    assert largest["holders"] == ["global KEPT -> [0] -> .data -> bytearray"]
    assert largest["bytes"] == pytest.approx(16 * MIB, rel=0.01)


def test_native_reference_is_named_as_such(whoholds, python):
    code = "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object([bytearray(16 << 20)]))"
    report = whoholds.watch(python, "-c", code)
    assert report["findings"] == []
    assert report["teardown_holders"][0]["holders"] == ["native code -> [0] -> bytearray"]


def test_steady_growth_is_suspected(whoholds, python):
    code = "import os, time\nlog = []\nfor _ in range(50): log.append(os.urandom(1 << 19)); time.sleep(0.05)"
    (finding,) = whoholds.watch(python, "-c", code)["findings"]
    assert (finding["kind"], finding["level"], finding["cut"]) == ("retained", "suspected", "global log")


def test_uncaught_exception_is_no_finding(whoholds, python):
    done = whoholds.run(python, "-c", "def main(data): raise ValueError\nmain(bytearray(16 << 20))")
    assert done.returncode == 1
    assert read_report(whoholds.out)["findings"] == []


def test_warn_prints_each_cycle_once_while_the_program_runs(whoholds, python):
    litter = "cell = [bytearray(16 << 20)]; cell.append(cell); del cell; gc.collect()"
    code = f"import gc\nfor _ in range(2):\n  {litter}\n  input()"
    with started([whoholds.command, "run", "-q", "--warn", "-o", whoholds.out, "--", python, "-c", code]) as process:
        line = process.stderr.readline()
        assert process.poll() is None
        _, rest = process.communicate("\n\n", timeout=60)
    assert "cycle held 16.0 MiB from <string>:3" in line
    assert (rest, process.returncode) == ("", 0)


def test_no_budget_no_snapshots(whoholds, python):
    report = whoholds.watch(python, PLAIN, "retry_inside_the_handler", options=["--snapshot-budget", "off"])
    assert (report["findings"], report["processes"][0]["snapshots"]) == ([], [])
    assert "--snapshot-budget" in gaps(report)


@pytest.mark.parametrize("budget", ["1", "fast", "1s+", "-1s", "5 MiB"])
def test_bad_budget_is_refused(whoholds, budget):
    done = whoholds.run("true", options=[f"--snapshot-budget={budget}"])
    assert done.returncode == 125
    assert "is not a budget" in done.stderr


def test_collections_do_not_move(whoholds, python):
    code = """
import gc
gc.collect()
events, live, data = [], [], bytearray(16 << 20)
told = lambda info: (info["generation"], info["collected"], info["uncollectable"])
gc.callbacks.append(lambda phase, info: phase == "stop" and events.append((len(live), *told(info))))
for number in range(400_000):
    live.append([])
    cell = [bytearray(1 << 20)] if number % 5000 == 0 else []
    cell.append(cell)
print(events)
"""
    assert whoholds.run(python, "-c", code).stdout == execute([python, "-c", code]).stdout


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["test_gc", "test_finalization", "test_weakref"])
def test_cpython_suite_gives_the_same_results(whoholds, python, suite):
    needs.cpython_test(python, suite)
    # The buffer makes the program worth a snapshot.
    program = [python, "-c", "import unittest; data = bytearray(16 << 20); unittest.main(None)", "-v", f"test.{suite}"]
    outcomes = [
        re.findall(r"^(?:FAIL|ERROR): .*|^Ran \d+ tests|^OK.*|^FAILED.*", done.stderr, re.M)
        for done in (execute(program, cwd=whoholds.cwd), whoholds.run(*program, options=["-q"]))
    ]
    assert outcomes[0][-2].startswith("Ran")
    assert outcomes[1] == outcomes[0]
    assert {"what": "cycles", "observed": True}.items() <= next(
        row for row in read_report(whoholds.out)["coverage"] if row["what"] == "cycles"
    ).items()
