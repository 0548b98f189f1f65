"""Every released version of the recording's format still opens, whole. kept/make.py made the runs."""

import json
import struct

import pytest
from harness import gaps, read_report
from kept.runs import KEPT, expected_of, facts, unpack
from recordings import header_size, record, records_of

EXPECTED = {archive: json.loads(expected_of(archive).read_text()) for archive in sorted(KEPT.glob("*.tar.xz"))}
RUNS = [pytest.param(archive, name, id=f"{archive.name}-{name}") for archive, runs in EXPECTED.items() for name in runs]


def assert_reads_whole(whoholds, folder, expected):
    done = whoholds("report", folder)
    assert done.returncode == 0, done.stderr
    report = read_report(folder)
    assert facts(report) == expected
    assert "recording: " not in gaps(report)
    assert "damaged" not in gaps(report)


@pytest.mark.parametrize(("archive", "name"), RUNS)
def test_kept_run_gives_its_findings_and_exports(whoholds, tmp_path, archive, name):
    unpack(archive, tmp_path)
    assert EXPECTED[archive][name]["findings"]
    assert_reads_whole(whoholds, tmp_path / name, EXPECTED[archive][name])
    for export in ("torch-snapshot", "pprof", "perfetto", "dot"):
        done = whoholds("export", "--quiet", export, name)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("archive", "name"), RUNS)
def test_fields_and_records_of_a_later_release_are_passed_over(whoholds, tmp_path, archive, name):
    unpack(archive, tmp_path)
    # The zeros stand for the fields that have been added since the run was kept.
    later = bytes(256) + b"\xff" * 24
    for path in (tmp_path / name).glob("*.whoholds*"):
        content = path.read_bytes()
        body = record(9999, later, later) + b"".join(record(k, f + later, t) for k, f, t in records_of(content))
        size = header_size(content) + len(later)
        lengths = struct.pack("<IQ", size, size + len(body))
        path.write_bytes(content[:12] + lengths + content[24 : header_size(content)] + later + body)
    assert_reads_whole(whoholds, tmp_path / name, EXPECTED[archive][name])


def test_todays_version_is_kept(whoholds):
    whoholds.watch("true")
    (recording,) = whoholds.out.glob("*.whoholds")
    (version,) = struct.unpack_from("<I", recording.read_bytes(), 8)
    assert KEPT / f"v{version}.tar.xz" in EXPECTED


def test_newer_version_is_refused(whoholds, tmp_path):
    folder = unpack(KEPT / "v1.tar.xz", tmp_path)[0]
    (path,) = folder.glob("*.whoholds")
    path.write_bytes(path.read_bytes()[:8] + struct.pack("<I", 1000) + path.read_bytes()[12:])
    done = whoholds("report", folder)
    assert done.returncode == 125
    assert "its format is version 1000" in done.stderr
