"""CUDA through the driver, on its fake: the ledger, both back ends, copies, graphs, leaks and NVML."""

import functools
import json

import pytest
from cuda_checks import LEDGER_GROUPS, PROGRAMS, check_back_ends_agree, check_ledger, check_scenario, line_of, scenarios
from harness import MIB, TESTS, Whoholds, compile_program, execute, gaps, read_report
from tiers import slow_except

pytest_plugins = ["cuda_rig"]
FAULTS = PROGRAMS / "cuda_faults.py"
NATIVE = PROGRAMS / "native/cuda_native.c"
# The back end, how the program finds the driver's functions, and whether bytes are compared.
WAYS = [("wrappers", "per_thread", False), ("cupti", "resolver", True), ("both", "dlsym", True)]


def walk(whoholds, python, rig, mode, route, *arguments):
    environment = {**rig.environment, "CUDA_ROUTE": route}
    done = whoholds.run(python, PROGRAMS / "cuda_ledger.py", *arguments, options=["--cuda", mode], env=environment)
    assert done.returncode == 0, done.stderr
    return read_report(whoholds.out), done.stdout


@pytest.mark.parametrize("group", LEDGER_GROUPS)
def test_each_group_is_exact_and_seen_by_both_back_ends(whoholds, python, rig, group):
    report, output = walk(whoholds, python, rig, "both", "resolver", "1", "150", group, "context_end")
    check_ledger(report, output)
    check_back_ends_agree(report)


@pytest.mark.parametrize("mode", slow_except(["auto", "wrappers", "cupti", "both"], "both"))
@pytest.mark.parametrize("route", ["dlsym", "resolver", "per_thread"])
def test_random_calls_match_the_model(whoholds, python, rig, mode, route):
    seed = str(len(mode) * 100 + len(route))
    check_ledger(*walk(whoholds, python, rig, mode, route, seed, "1500", *LEDGER_GROUPS, "context_end"))


def test_the_fake_answers_as_the_gpus_did(whoholds, python, rig):
    traces = sorted((TESTS / "gpu/traces").glob("*.json"))
    assert traces
    for trace in (json.loads(path.read_text()) for path in traces):
        environment = {**rig.environment, "WALK_DEVICES": 1}
        done = whoholds.run(python, PROGRAMS / "cuda_ledger.py", *trace["arguments"], options=["-f"], env=environment)
        assert json.loads(done.stdout) == trace["output"]
        check_ledger(read_report(whoholds.out), done.stdout)


def test_the_gpu_command_skips_without_a_gpu(command, python, tmp_path):
    arguments = [python, TESTS / "gpu/run.py", "--whoholds", command, "--results", tmp_path]
    done = execute(arguments, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 77, done.stderr
    assert {row["verdict"] for row in json.loads((tmp_path / "results.json").read_text())["checks"]} == {"skipped"}


def test_off_sees_nothing_and_says_so(whoholds, python, rig):
    report, _ = walk(whoholds, python, rig, "off", "resolver", "1", "20", "plain")
    assert (report["devices"], report["peak"]["device"]) == ([], 0)
    assert "--cuda was off" in gaps(report)


@pytest.fixture(scope="module")
def run_faults(command, python, rig, tmp_path_factory):
    @functools.cache
    def run(mode, route, verified):
        whoholds = Whoholds(command, tmp_path_factory.mktemp(mode))
        environment = {**rig.environment, "CUDA_ROUTE": route, "WHOHOLDS_VERIFY_DEVICE": int(verified)}
        done = whoholds.run(python, FAULTS, *scenarios(FAULTS), options=["-q", "--cuda", mode], env=environment)
        print(done.stderr)
        return read_report(whoholds.out), done.stdout

    return run


@pytest.mark.parametrize("name", scenarios(FAULTS))
@pytest.mark.parametrize(("mode", "route", "verified"), WAYS)
def test_scenario(run_faults, mode, route, verified, name):
    check_scenario(*run_faults(mode, route, verified), FAULTS, name, verified)


def test_both_back_ends_see_every_copy_and_graph(run_faults):
    check_back_ends_agree(run_faults(*WAYS[2])[0])


def test_graphs_are_listed_by_capture_site(run_faults):
    report, _ = run_faults(*WAYS[0])
    (row,) = (row for row in report["cuda_graphs"] if row["site"]["function"] == "superseded_but_never_evicted")
    assert (row["captures"], row["live"], row["replays"], row["static_bytes"]) == (4, 4, 12, 32 * MIB)
    assert "--verify-device" in gaps(report)


@pytest.fixture(scope="module")
def native(rig, tmp_path_factory):
    return compile_program(NATIVE, tmp_path_factory.mktemp("native"), *rig.link_flags)


@pytest.mark.parametrize("mode", ["wrappers", "cupti"])
@pytest.mark.parametrize(("ending", "leaks"), [("leak", True), ("reset", True), ("fixed", False), ("late", False)])
def test_leak(whoholds, rig, native, mode, ending, leaks):
    report = whoholds.watch(native, ending, options=["--cuda", mode], env=rig.environment)
    found = [(f["kind"], f["bytes"], f["count"], f["device"], f["sites"][0]["line"]) for f in report["findings"]]
    assert found == [("leak", 12 * MIB, 3, "cuda:0", line_of(NATIVE, "the frames"))] * leaks
    assert report["peak"]["device"] == max(sample["device"] for sample in report["timeline"]) == 12 * MIB
    assert report["out_of_memory"] is None


def test_a_leak_through_the_runtime_is_only_suspected(whoholds, rig, tmp_path):
    program = compile_program(TESTS / "gpu/runtime_program.cpp", tmp_path, *rig.link_flags, "-l:libcudart-fake.so")
    done = whoholds.run(program, env=rig.environment)
    report = read_report(whoholds.out)
    assert report["devices"][0]["by_kind"] == json.loads(done.stdout)
    assert [(f["kind"], f["level"], f["bytes"]) for f in report["findings"]] == [("leak", "suspected", 16 * MIB)]


def test_an_installed_librarys_memory_is_a_pool(whoholds, python, rig, tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    (source := tmp_path / "arrays.c").write_text("""
#include <cuda.h>
int Upload(void* host) {
  CUdeviceptr pool;
  return cuMemAlloc(&pool, 1 << 26) || cuMemcpyHtoD(pool, host, 1 << 24);
}""")
    library = compile_program(source, packages, "-shared", "-fPIC", *rig.link_flags)
    script = f"""
import time
from cuda_api import *
start()
assert ctypes.CDLL("{library}").Upload(address_of(host := noise(1 << 24))) == 0
time.sleep(0.15)
"""
    report = whoholds.watch(python, "-c", script, env={**rig.environment, "PYTHONPATH": PROGRAMS})
    assert [(row["bytes"], row["role"]) for row in report["holders"] if row["memory"] == "device"] == [
        (64 * MIB, "pool")
    ]
    assert report["findings"] == []
    assert "CuPy or JAX" in gaps(report)


def test_a_refused_request_opens_the_summary(whoholds, rig, native):
    done = whoholds.run(native, "full", env=rig.environment)
    assert (done.returncode, done.stdout) == (0, "2\n")
    assert done.stderr.startswith("whoholds: out of memory on cuda:0: asked for 4.0 TiB with 12.0 MiB in use")
    failure = read_report(whoholds.out)["out_of_memory"]
    assert failure["site"]["line"] == line_of(NATIVE, "the request")
    assert [(row["bytes"], row["count"]) for row in failure["holders"]] == [(12 * MIB, 3)]


@pytest.mark.parametrize("in_container", [False, True])
def test_nvml_shows_the_remainder(whoholds, python, rig, tmp_path, in_container):
    state = tmp_path / "state"
    state.mkdir()
    environment = {**rig.environment, "FAKE_STATE": state, "PYTHONPATH": PROGRAMS}
    if in_container:
        environment["FAKE_IN_CONTAINER"] = 1
    script = (
        "from cuda_api import *; import time; time.sleep(1); start(1); made(cu.MemAlloc_v2, 64 * MIB); time.sleep(1)"
    )
    (device,) = whoholds.watch(python, "-c", script, env=environment)["devices"]
    others = 100 * MIB * in_container
    nvml = device["nvml"]
    assert (device["name"], device["model"], nvml["whole_device"]) == ("cuda:1", "Fake", in_container)
    assert (nvml["base"], nvml["peak"], nvml["remainder"]) == (others, others + 364 * MIB, 300 * MIB)
    assert 0 < nvml["mean_utilisation"] < nvml["peak_utilisation"] == 0.8
    assert whoholds("report", whoholds.out).returncode == 0
    assert read_report(whoholds.out)["devices"] == [device]


PROFILER = """
import ctypes, os
from cuda_api import *
start()
made(cu.MemAlloc_v2, MIB)
seen, cupti, handle = [], ctypes.CDLL(os.environ["WHOHOLDS_CUPTI"]), c_uint64()
callback = ctypes.CFUNCTYPE(None)(lambda: seen.append(1))
assert cupti.cuptiSubscribe(byref(handle), callback, None) == 0
cupti.cuptiEnableCallback(1, handle, 1, 243)
made(cu.MemAlloc_v2, 2 * MIB)
assert len(seen) == 2
cupti.cuptiUnsubscribe(handle)
"""


@pytest.mark.parametrize(("mode", "peak"), [("auto", 3), ("both", 3), ("cupti", 1)])
def test_a_profiler_gets_the_slot(whoholds, python, rig, mode, peak):
    environment = {**rig.environment, "PYTHONPATH": PROGRAMS}
    report = whoholds.watch(python, "-c", PROFILER, options=["--cuda", mode], env=environment)
    assert report["peak"]["device"] == peak * MIB
    assert ("later calls of the driver were not seen" in gaps(report)) == (mode == "cupti")


def test_auto_turns_to_cupti_when_the_wrappers_are_bypassed(whoholds, python, rig):
    script = """
import ctypes
libc, driver, word = ctypes.CDLL(None), ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
libc.dlvsym.restype = ctypes.c_void_p
plain = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)(libc.dlvsym(None, b"dlsym", b"GLIBC_2.34"))
find = lambda name: driver._FuncPtr(plain(driver._handle, name))
find(b"cuInit")(0), find(b"cuDevicePrimaryCtxRetain")(ctypes.byref(word), 0), find(b"cuCtxSetCurrent")(word)
assert find(b"cuMemAlloc_v2")(ctypes.byref(word), 4096) == 0
"""
    assert whoholds.watch(python, "-c", script, env=rig.environment)["peak"]["device"] == 4096
    assert whoholds.watch(python, "-c", script, options=["--cuda=wrappers"], env=rig.environment)["devices"] == []


def test_a_missing_cupti_is_named(whoholds, rig, native):
    environment = {**rig.environment, "WHOHOLDS_CUPTI": "/no/such/library.so"}
    assert "libcupti was not found" in gaps(whoholds.watch(native, options=["--cuda=cupti"], env=environment))


def test_a_driver_that_was_loaded_privately_stays_private(whoholds, python, rig):
    script = """
import ctypes
ctypes.CDLL("libcuda.so.1")
assert not hasattr(ctypes.CDLL(None), "cuInit")
ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
assert ctypes.CDLL(None).cuInit(0) == 0
"""
    assert "cuda" not in gaps(whoholds.watch(python, "-c", script, env=rig.environment))


def test_another_tools_injection_is_kept_and_named(whoholds, rig, native, tmp_path):
    (source := tmp_path / "tool.c").write_text('int puts(); int InitializeInjection() { return puts("tool") > 0; }')
    environment = {**rig.environment, "CUDA_INJECTION64_PATH": compile_program(source, tmp_path, "-shared", "-fPIC")}
    done = whoholds.run(native, options=["--cuda=cupti"], env=environment)
    assert "tool" in done.stdout
    assert "names another tool" in gaps(read_report(whoholds.out))


def test_without_a_driver_no_probe_finds_one(whoholds, python):
    script = """
import ctypes, json, os
this = ctypes.CDLL(None)
this.getenv.restype = ctypes.c_char_p
print(json.dumps([hasattr(this, "cuInit"), hasattr(this, "cuptiSubscribe"), this.getenv(b"CUDA_INJECTION64_PATH")]))
"""
    done = whoholds.run(python, "-c", script, options=["--cuda=both"])
    assert json.loads(done.stdout) == [False, False, None]
    assert "cuda" not in execute(["ldd", whoholds.library, whoholds.command]).stdout.replace(
        str(whoholds.command.parent.parent), ""
    )


def test_dropping_stale_graphs_saves_what_was_predicted(whoholds, python, rig):
    before = whoholds.watch(python, PROGRAMS / "cuda_fix.py", env=rig.environment)
    (finding,) = before["findings"]
    assert finding["kind"] == "stale_graph"
    assert "Drop the old graph and its static buffers" in finding["advice"]
    after = whoholds.watch(python, PROGRAMS / "cuda_fix.py", "--fixed", env=rig.environment)
    assert after["findings"] == []
    assert before["peak"]["device"] - after["peak"]["device"] == pytest.approx(finding["saves"], rel=0.25)
    assert finding["saves"] > 32 * MIB
