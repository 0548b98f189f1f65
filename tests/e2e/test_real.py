"""Programs on real libraries, with default options: faults after public reports, their twins, and healthy ones.

real/expected.json has the labels, which are model-labelled. "faulty_mib" and "fixed_mib" are the peaks of anonymous
resident memory without whoholds, and "after" is the report that describes the fault. A fault of the kind "missed" is
one that whoholds has no finding for, since it looks like data that is loaded for use.
"""

import json
import re

import pytest
from harness import MIB
from real_packages import REAL, installed

pytestmark = pytest.mark.slow
EXPECTED = json.loads((REAL / "expected.json").read_text())
QUIET = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def of_kind(kind):
    return [name for name, expected in EXPECTED.items() if expected["kind"] == kind]


def report_of(whoholds, python, name, packages, *arguments):
    env = QUIET | ({"PYTHONPATH": installed(python, packages)} if packages else {})
    (program,) = REAL.glob(f"*/{name}.py")
    report = whoholds.watch(python, program, *arguments, env=env, deadline=600)
    assert report["peak"]["unattributed"] <= report["peak"]["total"] / 10
    return report


def watch(whoholds, python, name, packages, *arguments):
    return report_of(whoholds, python, name, packages, *arguments)["findings"]


def naming(findings, expected):
    def words(finding):
        lines = [f"{site['function']} {site['source']}" for site in finding["sites"]]
        return "\n".join([*lines, *finding["holders"], finding["detail"], finding["advice"]])

    return [finding for finding in findings if re.search(expected["names"], words(finding))]


def accusations(findings, expected):
    return [
        (f["level"], f["kind"], f["bytes"] // MIB, f["holders"])
        for f in findings
        if (f["level"] == "confirmed" or f["kind"] in ("retained", "leak"))
        and f["kind"] not in expected.get("may_find", [])
    ]


@pytest.mark.parametrize("name", of_kind("healthy"))
def test_a_healthy_program_is_not_accused(whoholds, python, name):
    expected = EXPECTED[name]
    assert accusations(watch(whoholds, python, name, expected.get("packages")), expected) == []


@pytest.mark.parametrize("name", of_kind("fault"))
def test_a_fault_comes_first_and_its_twin_is_clean(whoholds, python, name):
    expected = EXPECTED[name]
    gain = (expected["faulty_mib"] - expected["fixed_mib"]) * MIB
    findings = watch(whoholds, python, name, expected.get("packages"))
    right = [f for f in naming(findings, expected) if f["kind"] != expected.get("not_kind")]
    assert right
    assert findings[0] in right
    assert sum(f["bytes"] for f in right) == pytest.approx(gain, rel=0.5)
    assert sum(f["saves"] for f in right) == pytest.approx(gain, rel=0.3)

    if "fixed_packages" in expected:
        twin = watch(whoholds, python, name, expected["fixed_packages"])
    else:
        twin = watch(whoholds, python, name, expected.get("packages"), "--fixed")
    assert accusations(twin, expected) == []
    assert sum(f["bytes"] for f in naming(twin, expected) if f["kind"] not in expected.get("may_find", [])) <= gain / 2


@pytest.mark.parametrize("name", of_kind("missed"))
def test_the_account_names_a_missed_fault_and_its_twin_is_clean(whoholds, python, name):
    expected = EXPECTED[name]
    row = report_of(whoholds, python, name, expected.get("packages"))["account"][0]
    assert re.search(expected["names"], row["sites"][0]["source"])
    assert row["bytes"] == pytest.approx((expected["faulty_mib"] - expected["fixed_mib"]) * MIB, rel=0.1)
    assert accusations(watch(whoholds, python, name, expected.get("packages"), "--fixed"), expected) == []
