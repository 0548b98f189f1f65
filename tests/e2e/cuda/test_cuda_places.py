"""Each byte is charged to the GPU that has it, under a name that tells that GPU from the others. On the fakes."""

import pytest
from cuda_checks import PROGRAMS
from harness import MIB, TESTS, gaps, read_report

pytest_plugins = ["cuda_rig"]
ON_PART_OF_DEVICE, UNKNOWN = 6, 99


@pytest.fixture
def watch(whoholds, python, rig):
    def run(script, *options, **variables):
        environment = {**rig.environment, "PYTHONPATH": PROGRAMS, **variables}
        return whoholds.watch(python, "-c", "from cuda_api import *\n" + script, options=options, env=environment)

    return run


def peaks(report):
    return {device["name"]: device["peak"] // MIB for device in report["devices"]}


def allocating_at(location, number):
    return f"""
start()
properties = packed("4i", 1, 0, {location}, {number})
made(cu.MemCreate, 4 * MIB, properties, 0)
made(cu.MemAllocFromPoolAsync, 2 * MIB, made(cu.MemPoolCreate, properties), None)
"""


def test_a_locality_domain_is_its_gpus(watch):
    report = watch(allocating_at(ON_PART_OF_DEVICE, 0x0201))
    assert (peaks(report), report["pinned"]) == ({"cuda:1": 6}, None)
    assert "location" not in gaps(report)


def test_an_unknown_location_is_a_gap(watch):
    report = watch(allocating_at(UNKNOWN, 0))
    assert (peaks(report), report["pinned"]) == ({}, None)
    assert "a type of location that this whoholds does not know" in gaps(report)


@pytest.mark.parametrize(("kind", "is_gap"), [(5, False), (UNKNOWN, True)], ids=["empty", "unknown"])
def test_an_unknown_node_is_a_gap(watch, kind, is_gap):
    report = watch(f"""
start()
made(cu.GraphAddNode_v3, graph := made(cu.GraphCreate, 0), None, None, 0, words({kind}, *[0] * 31))
made(cu.GraphInstantiateWithFlags, graph, 0)
""")
    assert ("nodes that could not be read" in gaps(report)) == is_gap


@pytest.mark.parametrize("mode", ["wrappers", "cupti"])
def test_a_streams_allocation_is_on_the_streams_gpu(watch, mode):
    script = """
start(1)
stream = made(cu.StreamCreate, 1)
context = start(0)
made(cu.MemAllocAsync, 4 * MIB, stream)
made(cu.MemAllocAsync, 2 * MIB, None)
assert made(cu.CtxGetCurrent).value == context.value
"""
    assert peaks(watch(script, "--cuda", mode)) == {"cuda:0": 2, "cuda:1": 4}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("CUDA_VISIBLE_DEVICES=$i RANK=$i WORLD_SIZE=2", {"cuda:0 of rank 0": 1, "cuda:0 of rank 1": 2}),
        ("CUDA_VISIBLE_DEVICES=$i", {"cuda:0 (GPU-a0a0a0a0)": 1, "cuda:0 (GPU-a1a1a1a1)": 2}),
        ("RANK=$i WORLD_SIZE=2", {"cuda:0": 2}),
    ],
    ids=["ranks", "no ranks", "one GPU"],
)
def test_gpus_of_one_ordinal_are_told_apart(whoholds, python, rig, variables, expected):
    script = "from cuda_api import *; start(); cu.MemFree_v2(made(cu.MemAlloc_v2, ($i + 1) * MIB))"
    loop = f'for i in 0 1; do {variables} "$0" -c "{script}"; done'
    done = whoholds.run("sh", "-c", loop, python, env={**rig.environment, "PYTHONPATH": PROGRAMS})
    assert peaks(read_report(whoholds.out)) == expected
    assert all(f"{name}: peak" in done.stderr for name in expected)


def test_a_fault_of_two_ranks_is_weighed_against_both_gpus(whoholds, python, rig):
    loop = 'for i in 0 1; do CUDA_VISIBLE_DEVICES=$i RANK=$i WORLD_SIZE=2 "$0" "$1"; done'
    alone = whoholds.watch(python, PROGRAMS / "cuda_fix.py", env=rig.environment)["findings"][0]
    (both,) = whoholds.watch("sh", "-c", loop, python, PROGRAMS / "cuda_fix.py", env=rig.environment)["findings"]
    assert (alone["device"], both["device"]) == ("cuda:0", "")
    assert both["bytes"] == 2 * alone["bytes"]
    assert alone["bytes"] < both["saves"] <= both["bytes"]


@pytest.fixture
def polled(watch, tmp_path):
    (state := tmp_path / "state").mkdir()
    script = "import time; start(); made(cu.MemAlloc_v2, 64 * MIB); time.sleep(1)"
    return lambda **variables: watch(script, FAKE_STATE=state, **variables)


def test_nvml_reads_a_part_that_mig_made(polled):
    report = polled(FAKE_MIG=1)
    (device,) = report["devices"]
    assert (device["uuid"][:8], device["nvml"]["remainder"]) == ("MIG-a0a0", 300 * MIB)
    assert "NVML" not in gaps(report)


def test_a_gpu_that_nvml_lacks_is_a_gap(polled):
    assert "NVML gave no figures for cuda:0" in gaps(polled(CUDA_VISIBLE_DEVICES=5))


def test_the_tables_keep_host_and_device_apart(whoholds, python, rig):
    report = whoholds.watch(python, TESTS / "kept/device.py", env={**rig.environment, "PYTHONPATH": PROGRAMS})
    # The file is in a bytearray and a staging buffer. Its upload costs the host nothing.
    assert [file["copied"] for file in report["files"]] == [17 * MIB]
    assert sum(row["bytes"] for row in report["holders"] if row["memory"] == "device") == 80 * MIB
