"""Very many small objects: snapshots fold them or are cut short, stay true, and stay out of the peak."""

import json
import re

import pytest
from harness import MIB, TESTS, compile_program, detected, execute, gaps, read_report

PROGRAM = TESTS / "programs/many_objects.py"
COUNT = 100_000
# Room to visit COUNT objects in every snapshot, but not to describe them.
FOLDING_ROOM = ["--snapshot-budget", "250ms"]
# Room to visit a part of them.
LITTLE_ROOM = ["--snapshot-budget", "30ms"]
STRAY = ("retained", "global kept")


def watch(whoholds, python, shape, count=COUNT, options=()):
    done = whoholds.run(python, PROGRAM, shape, str(count), "stray", options=list(options))
    assert done.returncode == 0, done.stderr
    return read_report(whoholds.out)


def verdicts(report):
    return {(finding["kind"], finding["holders"][0].split(" -> ")[0]) for finding in detected(report)}


def holders_of_buffer(rows):
    return [holder for row in rows if row["bytes"] >= 31 * MIB for holder in row["holders"]]


def snapshots(report):
    return report["processes"][0]["snapshots"]


@pytest.mark.parametrize(
    ("shape", "ending"),
    [
        ("in_list", "] -> .source -> bytearray"),
        ("in_tuple", "] -> .source -> bytearray"),
        ("in_dict", "] -> .source -> bytearray"),
        ("in_set", "an element -> .source -> bytearray"),
        ("in_deque", "an element -> .source -> bytearray"),
        ("in_array", "] -> .source -> bytearray"),
        ("records", "] -> ['span'] -> [0] -> bytearray"),
        ("repeated", "[0] -> bytearray"),
        ("pointing_back", "heap -> .source -> bytearray"),
        ("chain", "heap -> .source -> bytearray"),
        ("chain_to_the_buffer", f"heap -> .next ({COUNT} times) -> .source -> bytearray"),
        ("memoryviews", "] -> memoryview"),
        ("array_views", "] -> .base -> ndarray u8[33554432]"),
    ],
)
def test_repeated_structure_is_folded(whoholds, python, shape, ending):
    report = watch(whoholds, python, shape, options=FOLDING_ROOM)
    fewest = 0 if shape == "repeated" else COUNT
    assert any(each["objects"] > fewest and not each["cut_short"] for each in snapshots(report))
    (holder,) = holders_of_buffer(report["teardown_holders"])
    assert holder.startswith("global heap -> ") and holder.endswith(ending)
    assert verdicts(report) == {STRAY}
    assert sum(path.stat().st_size for path in whoholds.out.glob("*.whoholds")) < MIB


@pytest.mark.parametrize(
    ("shape", "verdict"),
    [
        ("behind_a_traceback", ("retained", "global heap")),
        ("few_bytes_in_array_views", ("oversized_view", "global heap")),
        ("garbage", ("cycle", "Box")),
    ],
)
def test_folding_keeps_the_verdict(whoholds, python, shape, verdict):
    assert verdicts(watch(whoholds, python, shape, options=FOLDING_ROOM)) == {STRAY, verdict}


@pytest.mark.parametrize(
    "shape",
    [
        "in_list",
        "in_dict",
        "listed_twice",
        "sharing_a_few",
        "double_chain",
        "tree",
        "memoryviews",
        "used_by_the_middle_one",
    ],
)
def test_cut_snapshot_is_counted_and_raises_no_false_alarm(whoholds, python, shape):
    count = 5 * COUNT
    report = watch(whoholds, python, shape, count, LITTLE_ROOM)
    assert any(each["cut_short"] for each in snapshots(report))
    # Together they do no more work than the budget buys, at 100 ns an object.
    assert sum(each["objects"] for each in snapshots(report)) < count
    assert "cut short" in gaps(report)
    # They may not have reached the buffer, but what they say of it is true.
    assert all(holder.startswith("global heap -> ") for holder in holders_of_buffer(report["holders"]))
    # A program that ends right after it has built its heap may be suspected of growth, which no snapshot decides.
    report["findings"] = [finding for finding in report["findings"] if "piled up" not in finding["detail"]]
    assert verdicts(report) <= {STRAY}


IN_A_LIBRARY = {
    "default": "def held(buffer=make()): pass",
    "closure": "held = (lambda buffer: lambda: buffer)(make())",
    "doc": "held = lambda: 0\nheld.__doc__ = make()",
    "class": "held = type('Box', (), {'buffer': make()})()",
    "object_array": "import numpy\nheld = numpy.empty(3, object)\nheld[1] = make()",
    "text": "held = [{'key': 'x' * (32 << 20)}]",
    "ring": "held = [[[make()]]]\nheld[0][0].append(held)",
    "behind_many": "held = [[n] for n in range(200_000)] + [[make()]]",
    "below_many": "held = [make()]\nfor n in range(200_000): held = [held]",
    "gradient": "import torch\nheld = torch.ones(1).expand(8 << 20).requires_grad_()\nheld.grad = torch.ones(8 << 20)",
}


@pytest.mark.parametrize("shape", IN_A_LIBRARY)
def test_holder_among_a_librarys_many_objects_is_named(whoholds, python, tmp_path, shape):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "keeper.py").write_text(f"make = lambda: bytearray(b'x') * (32 << 20)\n{IN_A_LIBRARY[shape]}\n")
    program = tmp_path / "program.py"
    program.write_text(f"import sys\nsys.path.append({str(packages)!r})\nimport keeper\n")
    (holder,) = holders_of_buffer(whoholds.watch(python, program)["teardown_holders"])
    assert holder.startswith("global keeper.held -> ")


def test_librarys_long_lists_keep_to_the_budget(whoholds, python, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "table.py").write_text("rows = [[0.5] * 4000 for _ in range(2000)]\n")
    (packages / "keeper.py").write_text("held = bytearray(b'x') * (32 << 20)\n")
    program = tmp_path / "program.py"
    program.write_text(f"import sys\nsys.path.append({str(packages)!r})\nimport table, keeper\n")
    done = whoholds.run(python, program, options=[*LITTLE_ROOM, "--verbose"])
    report = read_report(whoholds.out)
    assert "cut short" in gaps(report)
    # Reading them all would be charged 100 ms.
    assert float(re.search(r"in all processes together: ([0-9.]+) ms", done.stderr)[1]) < 60


def test_walk_of_garbage_is_cut_short(whoholds, python):
    report = watch(whoholds, python, "small_cycles", options=LITTLE_ROOM)
    assert "paths in garbage: cut short 1 time" in gaps(report)
    assert [finding["bytes"] // MIB for finding in report["findings"] if finding["kind"] == "cycle"] == [32]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "count"),
    [("in_list", 10_000_000), ("listed_twice", 1_000_000), ("double_chain", 1_000_000), ("small_cycles", 1_000_000)],
)
def test_huge_heap_with_default_options(whoholds, python, shape, count):
    unwatched = json.loads(execute([python, PROGRAM, shape, str(count), "stray"]).stdout)["high_water"]
    report = watch(whoholds, python, shape, count)
    assert "cut short" in gaps(report)
    assert sum(each["objects"] for each in snapshots(report)) < 10_000_000
    # What lies beside the huge structure is still examined.
    assert verdicts(report) - {("cycle", "Node")} == {STRAY}
    (process,) = report["processes"]
    assert process["shim_bytes"] < 64 * MIB
    assert max(report["peak"]["total"], process["peak"]["total"], process["usage"]["peak"]["rss"]) < unwatched + 8 * MIB


@pytest.mark.slow
def test_views_of_one_tensor_are_folded(whoholds, python):
    report = watch(whoholds, python, "tensor_views", 20_000)
    assert holders_of_buffer(report["teardown_holders"])[0].startswith("global heap -> ")
    assert verdicts(report) == {STRAY}
    assert report["processes"][0]["shim_bytes"] < 24 * MIB


@pytest.fixture(scope="module")
def many_blocks(tmp_path_factory):
    return compile_program(TESTS / "programs/native/many_blocks.c", tmp_path_factory.mktemp("blocks"))


@pytest.mark.parametrize("words", [[], ["child"]], ids=["alone", "in a tree"])
def test_scan_for_pointers_is_not_in_the_peak(whoholds, many_blocks, words):
    done = whoholds.run(many_blocks, "500000", *words, options=["--native-holders"])
    report = read_report(whoholds.out)
    before_the_scan = int(done.stdout) << 10
    process = max(report["processes"], key=lambda each: each["peak"]["total"])
    assert process["shim_bytes"] > 24 * MIB
    for peak in (report["peak"]["total"], process["peak"]["total"], process["usage"]["peak"]["rss"]):
        assert peak == pytest.approx(before_the_scan, abs=5 * MIB)


def test_scan_for_pointers_that_is_cut_short_finds_nothing(whoholds, many_blocks):
    report = whoholds.watch(many_blocks, "500000", options=["--native-holders", *LITTLE_ROOM])
    *optional, last = snapshots(report)
    assert any(each["cut_short"] for each in optional) and not last["cut_short"]
    assert "cut short" in gaps(report)
    assert report["findings"] == []
