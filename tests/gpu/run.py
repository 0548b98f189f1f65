"""Runs the checks that need a real GPU, offline and in under eight minutes.

It needs whoholds, torch and, for one check, nvcc. It exits with 0 if none failed, 1 if one did, and
77 if all were skipped. Copy RESULTS/traces into tests/gpu/traces to have them replayed on the fake.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
import cuda_checks as checks  # noqa: E402
import gpu_answers  # noqa: E402

MIB, PROGRAMS, CASES = checks.MIB, checks.PROGRAMS, HERE.parent / "cases"
MOST_SECONDS = 470
PROBE = """
import ctypes, json
driver, name, version = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(100), ctypes.c_int()
assert not (driver.cuInit(0) or driver.cuDeviceGetName(name, 99, 0) or driver.cuDriverGetVersion(ctypes.byref(version)))
print(json.dumps({"gpu": name.value.decode(), "driver_cuda": version.value}))
"""


class Skip(Exception):
    pass


class Runner:
    def __init__(self, command, results):
        self.command, self.results, self.deadline = command, results, time.monotonic() + MOST_SECONDS

    def execute(self, argv, folder, env=()):
        status, output, errors = self.try_to_execute(argv, folder, env)
        assert status == 0, f"exit status {status}: {errors[-600:]}"
        return output

    def try_to_execute(self, argv, folder, env=()):
        left = min(self.deadline - time.monotonic(), 150)
        if left < 5:
            raise Skip("the eight minutes were over")
        folder.mkdir(parents=True, exist_ok=True)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            argv, cwd=folder, env={**os.environ, **dict(env)}, start_new_session=True, **streams
        ) as p:
            try:
                output, errors = p.communicate(timeout=left)
            except subprocess.TimeoutExpired:
                os.killpg(p.pid, signal.SIGKILL)
                raise AssertionError("it hung") from None
        (folder / "stdout.txt").write_text(output)
        (folder / "stderr.txt").write_text(errors)
        return p.returncode, output, errors

    def watch(self, name, *program, mode="auto", **env):
        folder = self.results / name.replace(" ", "-")
        program = [sys.executable, *program] if program[0].suffix == ".py" else program
        output = self.execute([self.command, "run", "-f", "-o", "out", "--cuda", mode, "--", *program], folder, env)
        return json.loads((folder / "out/report.json").read_text()), output

    def check(self, name, function):
        began = time.monotonic()
        try:
            verdict, detail = "passed", function(self, name) or ""
        except Skip as reason:
            verdict, detail = "skipped", str(reason)
        except Exception as error:
            verdict, detail = "FAILED", f"{type(error).__name__}: {error}"
        print(f"{verdict:8}{name}  {detail}"[:1000], flush=True)
        return {"name": name, "verdict": verdict, "detail": detail, "seconds": round(time.monotonic() - began, 1)}


class RealMachine:
    """What the checks of gpu_answers.py run on."""

    def __init__(self, runner, name):
        self.runner, self.command, self.python = runner, runner.command, sys.executable
        self.folder = runner.results / name.replace(" ", "-")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.variables = {}

    def watch(self, *program, succeeds=True, **variables):
        argv = [self.command, "run", "-f", "-o", "out", "--", self.python, *program]
        status, output, errors = self.runner.try_to_execute(argv, self.folder, variables)
        assert (status == 0) == succeeds, f"exit status {status}: {errors[-600:]}"
        return json.loads((self.folder / "out/report.json").read_text()), output

    def alone(self, *program, **variables):
        return self.runner.try_to_execute([self.python, *program], self.folder / "alone", variables)[:2]


def answer(runner, name):
    gpu_answers.CHECKS[name](RealMachine(runner, name))


def need(*modules):
    for module in modules:
        if not importlib.util.find_spec(module):
            raise Skip(f"{module} is not installed")


def ledger(runner, name, groups, mode, route):
    arguments = ["1", "200", *groups]
    report, output = runner.watch(
        name, PROGRAMS / "cuda_ledger.py", *arguments, mode=mode, CUDA_ROUTE=route, WALK_DEVICES="1"
    )
    (runner.results / "traces").mkdir(exist_ok=True)
    trace = {
        "gpu": report["devices"] and report["devices"][0]["model"],
        "arguments": arguments,
        "output": json.loads(output),
    }
    if len(groups) <= 2 and route == "dlsym":
        (runner.results / f"traces/{groups[0]}.json").write_text(json.dumps(trace))
    checks.check_ledger(report, output)
    if mode == "both":
        checks.check_back_ends_agree(report)


def runtime_program(runner, name, flags):
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc:
        raise Skip("nvcc is not installed")
    program = runner.results / name.replace(" ", "-") / "program"
    runner.execute([nvcc, "-g", *flags, HERE / "runtime_program.cpp", "-o", program], program.parent)
    report, output = runner.watch(name, program, mode="both")
    checks.check_back_ends_agree(report)
    assert report["devices"][0]["by_kind"] == json.loads(output), report["devices"][0]["by_kind"]
    assert [(f["kind"], f["bytes"]) for f in report["findings"]] == [("leak", 16 * MIB)], report["findings"]


def scenarios(runner, name, source, mode):
    names = [each for each in checks.scenarios(source) if "fake" not in each and "two_devices" not in each]
    report, output = runner.watch(name, source, *names, mode=mode, WHOHOLDS_VERIFY_DEVICE="1")
    failures = []
    for each in names:
        try:
            checks.check_scenario(report, output, source, each, verified=True)
        except AssertionError as error:
            failures.append(f"{each}: {error}")
    assert not failures, failures


def totals(runner, name, configuration):
    report, output = runner.watch(name, PROGRAMS / "cuda_totals.py", PYTORCH_CUDA_ALLOC_CONF=configuration)
    checks.check_totals(report, output, expandable="expandable" in configuration)


def workspace(runner, name):
    report, _ = runner.watch(name, PROGRAMS / "cuda_totals.py", "matmul")
    assert report["devices"][0]["workspaces"] and not report["findings"], report["holders"]


def out_of_memory(runner, name):
    checks.check_out_of_memory(*runner.watch(name, PROGRAMS / "cuda_totals.py", "oom"))


def framework(runner, name, function, mode="auto", needs=(), **env):
    """The program checks itself, and prints the least that must have been seen. It first runs unwatched."""
    need(*needs)
    program = [HERE / "frameworks.py", function]
    status, _, errors = runner.try_to_execute(
        [sys.executable, *program], runner.results / name.replace(" ", "-") / "alone", env
    )
    if status != 0:
        raise Skip(f"it fails unwatched, with exit status {status}: {errors[-600:]}")
    report, output = runner.watch(name, *program, mode=mode, **env)
    assert report["peak"]["device"] >= int(output.split()[-1]), report["devices"]
    assert not [f for f in report["findings"] if f["level"] == "confirmed"], report["findings"]
    return json.dumps([device["nvml"] for device in report["devices"]]) if function == "gibibyte" else ""


def case(runner, name, source, expected):
    need(*expected["needs"])
    report, _ = runner.watch(name, source, CASE_DEVICE="cuda", WHOHOLDS_VERIFY_DEVICE="1")
    culprits = {n for n, line in enumerate(source.read_text().splitlines(), 1) if line.endswith("# culprit")}
    found = [(f["kind"], f["level"], f["bytes"], [site["line"] for site in f["sites"]]) for f in report["findings"]]
    right = [each for each in found if each[0] == expected["kind"] and culprits & set(each[3])]
    lenient = expected["kind"] != "clean" or expected.get("may_suspect")
    others = [each for each in found if each not in right and not (lenient and each[1] == "suspected")]
    assert not others or expected.get("may_find_more"), f"false alarm among {found}"
    if expected["kind"] != "clean":
        assert expected["bytes"][0] <= sum(each[2] for each in right) <= expected["bytes"][1], found


def speed(runner, name, function):
    """A benchmark: it reports ratios, and fails on none."""
    program, seconds = [HERE / "frameworks.py", function], {"alone": [], "auto": [], "cupti": []}
    for _ in range(2):
        seconds["alone"].append(float(runner.execute([sys.executable, *program], runner.results / name)))
        for mode in ("auto", "cupti"):
            seconds[mode].append(float(runner.watch(f"{name} {mode}", *program, mode=mode)[1]))
    alone = min(seconds.pop("alone"))
    ratios = ", ".join(f"{mode} {min(each) / alone:.3f}x" for mode, each in seconds.items())
    return f"a step of {alone * 1e3:.1f} ms; {ratios}"


def plan():
    """Those that may run side by side, with the ones that could change the design first, then the rest."""
    groups = [group for group in checks.LEDGER_GROUPS if group != "imported"]
    together = {f"ledger {g}": partial(ledger, groups=[g], mode="both", route="dlsym") for g in groups}
    together["ledger contexts"] = partial(ledger, groups=["context_end", "plain"], mode="both", route="dlsym")
    for mode, route in [("wrappers", "resolver"), ("both", "per_thread"), ("cupti", "dlsym")]:
        together[f"ledger {mode} {route}"] = partial(ledger, groups=groups, mode=mode, route=route)
    for form, flags in {
        "static": [],
        "shared": ["-cudart=shared"],
        "per-thread": ["--default-stream=per-thread"],
    }.items():
        together[f"runtime {form}"] = partial(runtime_program, flags=flags)
    for form in ("", "expandable_segments:True", "backend:cudaMallocAsync"):
        together[f"totals {form.partition(':')[0] or 'native'}"] = partial(totals, configuration=form)
    for mode in ("wrappers", "cupti"):
        together[f"driver faults {mode}"] = partial(scenarios, source=PROGRAMS / "cuda_faults.py", mode=mode)
    together["torch faults"] = partial(scenarios, source=PROGRAMS / "cuda_torch.py", mode="auto")
    for mode in ("auto", "cupti", "both"):
        for teardown in "01":
            together[f"profiler {mode} teardown={teardown}"] = partial(
                framework, function="profile", mode=mode, TEARDOWN_CUPTI=teardown
            )
    together["workspace"] = workspace
    together |= {name: answer for name in gpu_answers.CHECKS if not gpu_answers.fills_the_gpu(name)}
    together["cupy"] = partial(framework, function="cupy_first", mode="both", needs=["cupy"])
    together["jax"] = partial(framework, function="jax_pool", needs=["jax"], XLA_PYTHON_CLIENT_MEM_FRACTION="0.05")
    together["processes"] = partial(framework, function="processes")
    for function, needs in {
        "convolutions": ["torchvision"],
        "language_model": ["transformers"],
        "compiled": ["triton"],
        "data_parallel": [],
    }.items():
        together[f"training {function}"] = partial(framework, function=function, needs=needs, NCCL_SOCKET_IFNAME="lo")
    for name, expected in json.loads((CASES / "expected.json").read_text()).items():
        if "CASE_DEVICE" in (CASES / f"{name}.py").read_text():
            together[f"case {name}"] = partial(case, source=CASES / f"{name}.py", expected=expected)
    alone = {"out of memory": out_of_memory, "nvml": partial(framework, function="gibibyte")}
    alone |= {name: answer for name in gpu_answers.CHECKS if gpu_answers.fills_the_gpu(name)}
    return together, alone | {f"speed {each}": partial(speed, function=each) for each in ("train", "decode")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--results", type=Path, default=Path("gpu-results"))
    parser.add_argument("--only", default="", help="a regular expression for the names of the checks to run")
    options = parser.parse_args()
    command = shutil.which(options.whoholds) or parser.error(f"there is no command {options.whoholds}")
    options.results.mkdir(parents=True, exist_ok=True)
    runner = Runner(Path(command).resolve(), options.results.resolve())
    together, alone = ({k: v for k, v in part.items() if re.search(options.only, k)} for part in plan())

    probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)
    machine = json.loads(probe.stdout) if probe.returncode == 0 else {"gpu": None}
    print(machine if machine["gpu"] else "skipped: no GPU answers")
    if machine["gpu"]:
        with ThreadPoolExecutor(max(1, min(8, len(os.sched_getaffinity(0)) // 2))) as pool:
            rows = list(pool.map(runner.check, together, together.values()))
        rows += map(runner.check, alone, alone.values())
    else:
        rows = [{"name": name, "verdict": "skipped", "detail": "no GPU answers"} for name in together | alone]
    (runner.results / "results.json").write_text(json.dumps({"machine": machine, "checks": rows}, indent=1))
    verdicts = [row["verdict"] for row in rows]
    print(", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts))))
    return 1 if "FAILED" in verdicts else 0 if "passed" in verdicts else 77


if __name__ == "__main__":
    sys.exit(main())
