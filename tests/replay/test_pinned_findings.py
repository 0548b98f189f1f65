"""Stored runs still give the same findings, in the same words. No program runs; replay/make.py made them."""

import json

import pytest
from harness import MIB, SCHEMA
from kept.runs import expected_of, unpack
from replay.pins import RUNS, pinned

KINDS = set(SCHEMA.schema["$defs"]["finding"]["properties"]["kind"]["enum"])
EXPECTED = {archive: json.loads(expected_of(archive).read_text()) for archive in sorted(RUNS.glob("*.tar.xz"))}
PINS = [pytest.param(archive, name, id=name) for archive, runs in EXPECTED.items() for name in runs]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for archive in EXPECTED:
        unpack(archive, folder / archive.name)
    return folder


@pytest.mark.parametrize(("archive", "name"), PINS)
def test_stored_run_gives_its_findings(whoholds, stored, archive, name):
    folder = stored / archive.name / name
    done = whoholds("report", "--quiet", folder)
    assert done.returncode == 0, done.stderr
    assert pinned(json.loads((folder / "report.json").read_text(encoding="utf-8"))) == EXPECTED[archive][name]


def test_stored_refusal_gives_its_segments_and_advice(whoholds, stored):
    folder = stored / "out_of_memory.tar.xz/fragmented"
    assert whoholds("report", "--quiet", folder).returncode == 0
    failure = json.loads((folder / "report.json").read_text(encoding="utf-8"))["out_of_memory"]
    (pin,) = failure["fragmentation"]["pins"]
    assert (pin["keeps"], pin["segments"], failure["lacking"]) == (864 * MIB, 8, 336 * MIB)
    assert "expandable_segments:True" in failure["advice"][0]


def test_every_kind_of_finding_is_pinned():
    kinds = {finding["kind"] for runs in EXPECTED.values() for findings in runs.values() for finding in findings}
    assert kinds == KINDS
