"""PyPI's torch, with its own allocators and graphs, on fakes of the CUDA runtime and driver."""

import functools

import pytest
from cuda_checks import PROGRAMS, check_back_ends_agree, check_out_of_memory, check_scenario, check_totals, scenarios
from harness import MIB, Whoholds, read_report

pytest_plugins = ["cuda_rig"]
pytestmark = pytest.mark.torch
SOURCE = PROGRAMS / "cuda_torch.py"


@pytest.fixture(scope="module")
def run_scenarios(command, python, rig, tmp_path_factory):
    @functools.cache
    def run():
        whoholds = Whoholds(command, tmp_path_factory.mktemp("torch"))
        options = ["-q", "--cuda=both", "--verify-device"]
        done = whoholds.run(
            python, SOURCE, *scenarios(SOURCE), options=options, env=rig.torch_environment, deadline=600
        )
        print(done.stderr)
        return read_report(whoholds.out), done.stdout

    return run


@pytest.mark.parametrize("name", scenarios(SOURCE))
def test_scenario(run_scenarios, name):
    check_scenario(*run_scenarios(), SOURCE, name, verified=True)


def test_both_back_ends_agree(run_scenarios):
    check_back_ends_agree(run_scenarios()[0])


@pytest.mark.slow
def test_an_average_of_the_weights_is_no_copy_even_unverified(whoholds, python, rig):
    script = """
import time, torch
weights = torch.nn.Parameter(torch.empty(4 << 20, device="cuda"))
average = weights.detach().clone()
for _ in range(3):
    weights.square().sum().backward()
    average.lerp_(weights.detach(), 0.1)
    time.sleep(0.1)
"""
    assert whoholds.watch(python, "-c", script, env=rig.torch_environment)["findings"] == []


@pytest.mark.slow
def test_tensors_outlive_a_remap_of_their_segment(whoholds, python, rig):
    script = """
import torch
from cuda_api import *
weights = torch.empty(20 * MIB, dtype=torch.uint8, device="cuda")
address = c_uint64(weights.data_ptr())
cu.MemUnmap(address, 20 * MIB)
cu.MemMap(address, 20 * MIB, 0, made(cu.MemCreate, 20 * MIB, packed("4i", 1, 0, 1, 0), 0), 0)
"""
    environment = {
        **rig.torch_environment,
        "PYTHONPATH": PROGRAMS,
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
    }
    rows = whoholds.watch(python, "-c", script, env=environment)["teardown_holders"]
    assert [(row["bytes"], "weights" in row["holders"][0]) for row in rows if row["memory"] == "device"] == [
        (20 * MIB, True)
    ]


def test_without_its_cache_each_allocation_is_a_tensor(whoholds, python, rig):
    script = """
import gc, torch
gc.disable()
ring = [torch.empty(64 << 20, dtype=torch.uint8, device="cuda")]
ring.append(ring)
weights = torch.empty(32 << 20, dtype=torch.uint8, device="cuda")
del ring
try:
    torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
except RuntimeError:
    gc.collect()
"""
    environment = {**rig.torch_environment, "PYTORCH_NO_CUDA_MEMORY_CACHING": 1}
    report = whoholds.watch(python, "-c", script, options=["--minor"], env=environment)
    assert [(device["in_tensors"], device["cached"]) for device in report["devices"]] == [(96 * MIB, 0)]
    assert [(f["kind"], f["bytes"]) for f in report["findings"] if f["kind"] != "unused"] == [("cycle", 64 * MIB)]
    assert (report["out_of_memory"]["requested"], report["out_of_memory"]["in_use"]) == (1 << 40, 96 * MIB)


def totals(whoholds, python, rig, *arguments, configuration=""):
    environment = {**rig.torch_environment, "PYTORCH_CUDA_ALLOC_CONF": configuration}
    done = whoholds.run(python, PROGRAMS / "cuda_totals.py", *arguments, env=environment)
    assert done.returncode == 0, done.stderr
    return read_report(whoholds.out), done


@pytest.mark.parametrize(
    ("configuration", "kind"),
    [
        ("", "plain"),
        pytest.param("expandable_segments:True", "virtual", marks=pytest.mark.slow),
        pytest.param("backend:cudaMallocAsync", "pooled", marks=pytest.mark.slow),
    ],
)
def test_totals_are_the_allocators_own(whoholds, python, rig, configuration, kind):
    report, done = totals(whoholds, python, rig, configuration=configuration)
    check_totals(report, done.stdout, expandable=kind == "virtual")
    (device,) = report["devices"]
    assert device["by_kind"] == {kind: device["in_tensors"] + device["cached"]}
    assert any(
        "local tensors" in path for row in report["holders"] if row["memory"] == "device" for path in row["holders"]
    )
    assert report["findings"] == []


@pytest.mark.slow
def test_a_workspace_is_labelled_and_not_flagged(whoholds, python, rig):
    report, _ = totals(whoholds, python, rig, "matmul")
    assert [row["bytes"] for row in report["holders"] if row["role"] == "workspace"] == [32 * MIB]
    assert report["devices"][0]["workspaces"] == 32 * MIB
    assert report["findings"] == []


def test_a_caught_out_of_memory_error_opens_the_report(whoholds, python, rig):
    report, done = totals(whoholds, python, rig, "oom")
    check_out_of_memory(report, done.stdout)
    assert done.stderr.startswith("whoholds: out of memory on cuda:0")


def test_a_gpu_that_shares_the_hosts_ram(whoholds, python, rig, tmp_path):
    script = """
import time, torch
from cuda_api import *
weights = torch.rand(16 * MIB)
uploaded = weights.to("cuda")
managed = made(cu.MemAllocManaged, 32 * MIB, 1)
time.sleep(1.5)
"""
    env = {"FAKE_CUDA_INTEGRATED": 1, "FAKE_STATE": tmp_path, "FAKE_IN_CONTAINER": 1, "PYTHONPATH": PROGRAMS}
    done = whoholds.run(python, "-c", script, env=rig.torch_environment | env)
    assert done.returncode == 0, done.stderr
    report = read_report(whoholds.out)
    (device,) = report["devices"]
    assert (device["peak"], device["nvml"]) == (96 * MIB, None), "NVML's figure would count the host's memory again"
    assert device["peak_with_host"] == pytest.approx(report["peak"]["total"] + 64 * MIB, abs=4 * MIB)
    assert "cuda:0 shares the host's RAM" in done.stderr
    (upload,) = (finding for finding in report["findings"] if finding["kind"] == "second_copy")
    assert "a second copy in the same RAM" in upload["advice"]
