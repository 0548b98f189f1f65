"""Holds the report on each program in cases/ against cases/expected.json.

The labels there are model-labelled, each checked by the measurement under "truth". "may_suspect"
accepts the level "suspected" where intent cannot be seen from outside; "may_find_more" marks a
case with a second true fault, and "may_also" names a kind that is true of it with some versions of torch.
"""

import json
import re
from pathlib import Path

import pytest
from harness import CHECKOUT, MIB, SLOWDOWN, TESTS, blocks_seen, detected, marked_lines

EXPECTED = json.loads((TESTS / "cases/expected.json").read_text())
LARGE = 8 * MIB
MOST_SITES = 6
# A training loop never sleeps, so each case also runs with as long a stretch of work in the place of each sleep.
WORK_FOR = f"(lambda s: all(iter(lambda end=time.process_time() + s * {SLOWDOWN}: time.process_time() < end, False)))("


def case_parameter(name):
    marks = [pytest.mark.torch] if "torch" in EXPECTED[name]["needs"] else []
    return pytest.param(name, marks=marks)


def names_culprit(finding, source):
    culprits = marked_lines(source)
    return any(Path(site["file"]).name == source.name and site["line"] in culprits for site in finding["sites"])


def brief(findings):
    return [
        (f["level"], f["kind"], f["bytes"] / MIB, [f"{s['role']} {s['file']}:{s['line']}" for s in f["sites"]])
        for f in findings
    ]


@pytest.mark.parametrize("pace", ["works", pytest.param("sleeps", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [case_parameter(name) for name in EXPECTED])
def test_case(whoholds, python, name, pace):
    source = whoholds.cwd / f"{name}.py"
    text = (TESTS / "cases" / source.name).read_text()
    source.write_text(text.replace("time.sleep(", WORK_FOR) if pace == "works" else text)
    check_case(whoholds, python, source)


def check_case(whoholds, python, source, with_minor=False):
    expected = EXPECTED[source.stem]
    report = whoholds.watch(python, source)
    assert blocks_seen(report)

    findings = detected(report) if with_minor else report["findings"]
    right = [f for f in findings if f["kind"] == expected["kind"] and names_culprit(f, source)]
    others = [
        f
        for f in findings
        if f not in right and f["bytes"] >= LARGE and f["kind"] not in ("unused", expected.get("may_also"))
    ]
    if expected["kind"] != "clean" or expected.get("may_suspect"):
        others = [f for f in others if f["level"] != "suspected"]
    if not expected.get("may_find_more"):
        assert brief(others) == [], "false alarm"
    if expected["kind"] == "clean":
        return

    assert right, f"nothing at the culprit line among {brief(findings)}"
    assert all(len(f["sites"]) <= MOST_SITES for f in right)
    assert expected.get("may_suspect") or all(f["level"] == "confirmed" for f in right), [f["evidence"] for f in right]
    low, high = expected["bytes"]
    assert low <= sum(f["total_bytes"] for f in right) <= high
    if expected["file"]:
        assert expected["file"] in {Path(path).name for f in right for path in f["files"]}
    if expected["holder"]:
        assert any(expected["holder"] in path for f in right for path in f["holders"])


@pytest.mark.torch
def test_example_loads_twice_and_its_fix_works(whoholds, python):
    example = CHECKOUT / "examples/load_twice.py"
    report = whoholds.watch(python, example)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["level"]) == ("second_copy", "confirmed")
    assert finding["bytes"] == pytest.approx(128 * MIB, rel=0.02)
    assert any("load_state_dict" in site["source"] for site in finding["sites"])
    copy, original = finding["holders"][:2]
    (layer,) = re.findall(r"local model -> \[(\d)\] -> \.weight", copy)
    assert f"local checkpoint -> ['{layer}.weight']" in original

    fixed = whoholds.watch(python, example, "--fixed")
    assert brief(fixed["findings"]) == []
    assert [f["access"] for f in fixed["files"] if f["path"].endswith("model.safetensors")] == ["viewed"]
