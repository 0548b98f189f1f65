"""Memory that several processes each hold a private copy of. The sizes are model-labelled, from what
each scenario allocates."""

import re
from pathlib import Path

import pytest
from harness import MIB, TESTS
from tiers import slow_except

SOURCE = TESTS / "programs/fork_copies.py"
LINES = SOURCE.read_text().splitlines()
# MiB in all the copies: 60,000 strings of 200 characters take 14.6.
FAULTY = {
    "list_of_strings": (29, None),
    "dict_of_tuples": (44, None),
    "instances_in_a_deque": (37, None),
    "object_array": (29, None),
    "few_long_strings": (29, None),
    "parsed_json": (40, None),
    "pool_that_is_terminated": (29, None),
    "executor": (29, None),
    "bare_fork_killed_from_outside": (29, None),
    "collector_in_the_workers": (29, None),
    "new_workers_every_epoch": (29, None),
    "npy_in_spawned_workers": (32, "table.npy"),
    "npy_under_a_fork_server": (32, "table.npy"),
    "bytes_in_forked_workers": (32, "table.npy"),
    "pickled_arrays": (32, "table.pickle"),
    "gzipped_pickle": (32, "table.pickle"),
    "compressed_npz": (32, None),
    "overlapping_ranges": (24, "table.npy"),
    "pool_initializer": (32, "table.npy"),
    "argument_of_spawned_workers": (32, None),
}
CLEAN = re.findall(r"^def (clean_\w+)", SOURCE.read_text(), re.M)


def brief(findings):
    return [(f["kind"], f["bytes"] / MIB, [(s["role"], s["line"]) for s in f["sites"]], f["holders"]) for f in findings]


@pytest.mark.parametrize(
    "name",
    slow_except(FAULTY, "list_of_strings", "bare_fork_killed_from_outside", "npy_in_spawned_workers", "pickled_arrays"),
)
def test_faulty(whoholds, python, name):
    findings = [f for f in whoholds.watch(python, SOURCE, name)["findings"] if f["kind"] == "fork_copy"]
    assert len(findings) == 1, brief(findings)
    (finding,) = findings
    mebibytes, file = FAULTY[name]
    marks = [
        mark[1]
        for site in finding["sites"]
        if Path(site["file"]) == SOURCE and (mark := re.search(r"# copied: (\w+)$", LINES[site["line"] - 1]))
    ]
    assert marks, brief(findings)
    assert any(marks[0] in path for path in finding["holders"]), brief(findings)
    # Only hashes of every byte confirm. They need the same range, and a worker that is killed asleep may have none.
    levels = {"overlapping_ranges": {"suspected"}, "pool_initializer": {"suspected", "confirmed"}}
    assert finding["level"] in levels.get(name, {"confirmed"})
    assert finding["bytes"] / MIB == pytest.approx(mebibytes, rel=0.25)
    assert file is None or [Path(path).name for path in finding["files"]] == [file]


@pytest.mark.parametrize("name", slow_except(CLEAN, "clean_packed_array", "clean_mapped_file", "clean_one_shard_each"))
def test_clean(whoholds, python, name):
    report = whoholds.watch(python, SOURCE, name)
    assert len(report["processes"]) > 1
    assert brief(f for f in report["findings"] if f["kind"] == "fork_copy") == []
