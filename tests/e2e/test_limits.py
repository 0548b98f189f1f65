"""Up to the limits of docs/faults.md a recording is analysed, and past them refused, under a cap on both
memory and processor time. The caps end a runaway, and are ten times what is needed."""

import array
import os
import resource
import struct

import pytest
from harness import MIB, gaps, read_report
from kept.runs import KEPT, unpack
from recordings import DEVICE, NOTE, PROCESS, SNAPSHOT, STACK, extended, head, record

EXCEPTION_ROOT, REFERENCE, FRAME, OWNS = 3, 5, 10, 15
TEARDOWN = 3


def capped(memory=256 * MIB, seconds=30):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    return {"preexec_fn": cap}


@pytest.fixture
def recording(tmp_path):
    """It has one finding, a second copy."""
    unpack(KEPT / "v1.tar.xz", tmp_path)
    (path,) = (tmp_path / "copies").glob("*.whoholds")
    return path


def report_with(whoholds, recording, more, claimed=0, **caps):
    content = extended(recording.read_bytes(), more, claimed)
    recording.write_bytes(content)
    os.truncate(recording, len(content) + claimed)
    done = whoholds("report", "--quiet", recording.parent, **capped(**caps))
    assert (done.returncode, done.stderr) == (0, "")
    report = read_report(recording.parent)
    assert "second_copy" in [finding["kind"] for finding in report["findings"]]
    return report


@pytest.mark.parametrize(
    ("more", "claimed", "cause"),
    [
        (head(NOTE, 8, 1 << 30), 1 << 30, "a record is larger than 64 MiB"),
        (head(NOTE, 8, MIB), 0, "a record reaches past the end"),
        (record(STACK, struct.pack("<IHH", 9999, 0, 257), bytes(8 * 257)), 0, "a stack of more than 256 frames"),
        (record(DEVICE, b"") * 200_000, 0, "a record is too short"),
        (b"", 1 << 30, "a record fails its check"),
    ],
    ids=["record", "end", "stack", "short records", "a gigabyte of zeros"],
)
def test_reading_stops_at_a_record_past_a_limit(whoholds, recording, more, claimed, cause):
    assert cause in gaps(report_with(whoholds, recording, more, claimed))


@pytest.mark.parametrize("kind", [PROCESS, NOTE, SNAPSHOT])
def test_largest_record_of_empty_texts(whoholds, recording, kind):
    size = 64 * MIB - 48
    report = report_with(whoholds, recording, head(kind, 48, size) + bytes(48), size)
    assert "recording: " not in gaps(report)


@pytest.mark.parametrize(
    ("start", "size", "cause"),
    [(b"whoholds", 3 << 30, "larger than 2 GiB"), (b"something else", 2 << 30, "not a whoholds recording")],
)
def test_huge_file_is_refused_unread(whoholds, recording, start, size, cause):
    recording.write_bytes(start)
    os.truncate(recording, size)
    done = whoholds("report", recording.parent, **capped())
    assert done.returncode == 125
    assert cause in done.stderr


def snapshot(size, edges, moment=TEARDOWN, blocks=1):
    """Its nodes go from 0 to `size`, and each of the last is a block of 16 MiB. An edge is (from, to, kind)."""
    held = b"".join(
        struct.pack("<9QIIBB6x", 9000 + n, 16 * MIB, 16 * MIB, 0, 0, 0, 0, 1, 0, 1, size - n, 0, 0)
        for n in range(blocks)
    )
    nodes = struct.pack("<I20x", 1) * (size + 1 - blocks) + struct.pack("<IB19x", 0, 1) * blocks
    links = array.array("I", (word for start, end, kind in edges for word in (start, end, 2, kind)))
    fixed = struct.pack("<IBB2xQQQIII4x", 9000, moment, 1, 1 << 62, 0, size, blocks, size + 1, len(links) // 4)
    return record(SNAPSHOT, fixed, held + nodes + links.tobytes() + b"\0Box of\0.next\0")


def chain(size):
    yield from ((0, 1, EXCEPTION_ROOT), (1, 2, FRAME))
    yield from ((node, node + 1, REFERENCE) for node in range(2, size - 1))
    yield size - 1, size, OWNS


def comb(size):
    """A linked list whose items are also in an array."""
    half = size // 2
    yield from ((0, half, EXCEPTION_ROOT), (0, 1, EXCEPTION_ROOT))
    for node in range(1, half - 1):
        yield from ((node, half + node, FRAME), (half, half + node, FRAME), (node, node + 1, FRAME))
    yield half - 1, size, OWNS


def fan(size):
    """Garbage in which every object leads to the block, and only one is in a cycle."""
    yield from ((node, size - 1, REFERENCE) for node in range(1, size))
    yield size - 1, size, OWNS


def ring(size):
    yield from ((node, node % (size - 1) + 1, REFERENCE) for node in range(1, size))
    yield size // 2, size, OWNS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "size", "kind"),
    [(chain, 1_600_000, "retained"), (comb, 600_000, "retained"), (fan, 300_000, None), (ring, 300_000, "cycle")],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_large_graph_is_analysed(whoholds, recording, shape, size, kind):
    report = report_with(whoholds, recording, snapshot(size, shape(size)), memory=2048 * MIB)
    assert "damaged" not in gaps(report)
    assert {finding["kind"] for finding in report["findings"]} - {"second_copy"} == {kind} - {None}


def test_too_little_memory_is_named(whoholds, recording):
    recording.write_bytes(extended(recording.read_bytes(), snapshot(500_000, chain(500_000))))
    done = whoholds("report", recording.parent, **capped(memory=48 * MIB))
    assert (done.returncode, done.stdout) == (125, "")
    assert "not enough memory" in done.stderr


@pytest.mark.slow
def test_snapshot_past_the_limit_is_left_out_but_counted(whoholds, python):
    program = """
import gc, os, time
gc.disable()
first = os.urandom(32 << 20)
for _ in range(1_300_000):
    first = [first, first]  # What has two references is not folded.
time.sleep(0.1)
print("done", flush=True)
os._exit(0)
"""
    options = ["--snapshot-budget", "60s"]
    done = whoholds.run(python, "-c", program, options=options, **capped(memory=4096 * MIB, seconds=120))
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    report = read_report(whoholds.out)
    assert "too many objects lead to large blocks" in gaps(report)
    assert any(each["cut_short"] and each["objects"] > 1_300_000 for each in report["processes"][0]["snapshots"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "--suppressions", "/dev/zero", "true"], "too large to be a list of rules"),
        (["diff", "huge.json", "huge.json"], "larger than 1 GiB"),
        (["diff", "nested.json", "nested.json"], "not valid JSON"),
    ],
    ids=["suppressions", "huge report", "nested report"],
)
def test_other_input_past_a_limit_is_refused(whoholds, tmp_path, words, cause):
    (tmp_path / "nested.json").write_text("[" * 1_000_000)
    (tmp_path / "huge.json").touch()
    os.truncate(tmp_path / "huge.json", 2 << 30)
    done = whoholds(*words, **capped())
    assert done.returncode == 125
    assert cause in done.stderr
