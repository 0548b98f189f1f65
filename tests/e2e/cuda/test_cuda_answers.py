"""A GPU's account, its fragmentation and the advice after an out-of-memory error: PyPI's torch on the fakes."""

from dataclasses import dataclass

import needs
import pytest
from cuda_checks import PROGRAMS
from gpu_answers import ACCOUNT, CHECKS, FULL, gpu_rows, total
from harness import MIB, Whoholds, compile_program, execute, gaps, read_report
from tiers import slow_except

pytest_plugins = ["cuda_rig"]
pytestmark = pytest.mark.torch
QUICK = [
    "account of training native",
    "gain of expandable segments gaps_too_small",
    "finding and its saving kept_outputs",
    "advice after out of memory dead_variable",
    "attach while the runtime is in use",
]


@dataclass
class Fakes:
    whoholds: Whoholds
    python: str
    variables: dict

    @property
    def command(self):
        return self.whoholds.command

    @property
    def folder(self):
        return self.whoholds.cwd

    def watch(self, *program, succeeds=True, options=(), **variables):
        done = self.whoholds.run(self.python, *program, options=["-f", *options], env=self.variables | variables)
        assert (done.returncode == 0) == succeeds, done.stderr
        return read_report(self.whoholds.out), done.stdout

    def alone(self, *program, **variables):
        done = execute([self.python, *program], env=self.variables | variables)
        return done.returncode, done.stdout


@pytest.fixture
def fakes(whoholds, python, rig):
    variables = {**rig.torch_environment, "RUNTIME": rig.folder / "libcudart-fake.so"}
    return Fakes(whoholds, python, {name: str(value) for name, value in variables.items()})


@pytest.mark.parametrize("name", slow_except(list(CHECKS), *QUICK))
def test_answer(fakes, name):
    if name.startswith("attach"):
        needs.ptrace()
    CHECKS[name](fakes)


@pytest.mark.slow
def test_what_the_driver_keeps_back_is_no_limit(fakes):
    failure = fakes.watch(FULL, "kept_results", succeeds=False, FAKE_KEPT_BACK_MIB="70")[0]["out_of_memory"]
    assert failure["free"] > failure["requested"] == failure["lacking"]
    assert [advice.split()[:2] for advice in failure["advice"]] == [["Finding", "1"]]


def test_libraries_and_the_context_have_rows(whoholds, python, rig, tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    (state := tmp_path / "state").mkdir()
    for name, mib in (("libnccl", 48), ("arrays", 64)):
        (source := tmp_path / f"{name}.c").write_text(
            f"#include <cuda.h>\nint Take() {{ CUdeviceptr p; return cuMemAlloc(&p, {mib} << 20); }}"
        )
        compile_program(source, packages, "-shared", "-fPIC", *rig.link_flags).rename(packages / f"{name}.so")
    script = f"""
import time
from cuda_api import *
start()
assert not any(ctypes.CDLL("{packages}/" + name).Take() for name in ("libnccl.so", "arrays.so"))
time.sleep(1)
"""
    report = whoholds.watch(python, "-c", script, env={**rig.environment, "PYTHONPATH": PROGRAMS, "FAKE_STATE": state})
    assert [(row["title"], row["bytes"] // MIB) for row in gpu_rows(report)] == [
        ("the CUDA context and its kernels", 300),
        ("the pool of arrays", 64),
        ("buffers of NCCL", 48),
    ]
    assert total(gpu_rows(report)) == report["devices"][0]["nvml"]["peak"]


@pytest.mark.slow
def test_a_diff_compares_the_rows_of_a_gpu(fakes):
    fakes.watch(ACCOUNT, "dead_variable")
    before = (fakes.folder / "out/report.json").rename(fakes.folder / "before.json")
    fakes.watch(ACCOUNT, "dead_variable", "fixed")
    assert "cuda:0: tensors: dead_variable() local raw" in fakes.whoholds("diff", before, "out").stdout


@pytest.mark.slow
def test_a_late_watch_without_cupti_says_what_it_lacks(fakes):
    script = """
import ctypes, os, sys, torch
weights = torch.empty(96 << 20, dtype=torch.uint8, device="cuda")
cupti = ctypes.CDLL(os.environ["WHOHOLDS_CUPTI"])
assert cupti.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), ctypes.CFUNCTYPE(None)(int), None) == 0
shim = ctypes.CDLL(sys.argv[1])
assert shim.whoholds_start((ctypes.c_char_p * 2)(b"output=out"), None) == 0
later = torch.empty(32 << 20, dtype=torch.uint8, device="cuda")
assert shim.whoholds_stop() == 0
"""
    assert (
        execute([fakes.python, "-c", script, fakes.whoholds.library], env=fakes.variables, cwd=fakes.folder).returncode
        == 0
    )
    assert fakes.whoholds("report", "out").returncode == 0
    report = read_report(fakes.whoholds.out)
    assert [row["bytes"] // MIB for row in gpu_rows(report)] == [96, 32]
    assert "only torch's tensors were seen" in gaps(report)


@pytest.mark.slow
@pytest.mark.parametrize(("spacing", "kernels"), [("adjacent", "3 1\n"), ("apart", "3 3\n")])
@pytest.mark.parametrize("mode", ["auto", "cupti"])
def test_torchs_profiler_loses_as_much_to_its_own_teardown_as_unwatched(fakes, mode, spacing, kernels):
    program = (PROGRAMS / "cuda_profiled.py", spacing)
    assert fakes.alone(*program, TEARDOWN_CUPTI=1) == (0, kernels)
    assert fakes.watch(*program, options=["--cuda", mode], TEARDOWN_CUPTI=1)[1] == kernels
