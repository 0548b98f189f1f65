"""Runs a program unwatched, under whoholds and under its peers, for the benchmarks beside this file."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from pairs import TIMEOUT_S

MIB = 1 << 20
BENCH = Path(__file__).resolve().parent
SIZES, WORKLOADS, TESTS = BENCH / "sizes", BENCH / "workloads", BENCH.parent / "tests"
REAL = TESTS / "real"
UNWATCHED, OURS = "unwatched", "whoholds"


class Run(NamedTuple):
    seconds: float  # Of the whole command, reports included.
    output: str
    report: dict[str, Any]  # Empty but for whoholds.

    @property
    def shim_bytes(self) -> int:
        return int(max(process["shim_bytes"] for process in self.report["processes"]))


def option_parser(description: str | None, rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--python", default=sys.executable, help="one with torch, safetensors and memray")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--no-peers", action="store_true")
    return parser


def variables_for(options: argparse.Namespace, packages: str | None) -> dict[str, str]:
    """For a program that needs one of the lists in tests/real/packages, which is installed if need be."""
    variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    if packages is None:
        return variables
    install = [options.python, "-B", str(TESTS / "real_packages.py"), packages]
    return {**variables, "PYTHONPATH": subprocess.check_output(install, text=True).strip()}


def commands(options: argparse.Namespace, program: list[str], *flags: str) -> dict[str, list[str]]:
    """For each tool that is installed and can run the program."""
    found = {UNWATCHED: program, OURS: [options.whoholds, "run", "-q", "-o", "{out}/run", *flags, "--", *program]}
    if options.no_peers:
        return found
    if program[0] == options.python and measure([options.python, "-c", "import memray"]):
        found["memray"] = [
            options.python,
            "-m",
            "memray",
            "run",
            "-q",
            "--follow-fork",
            "-o",
            "{out}/bin",
            *program[1:],
        ]
    if shutil.which("heaptrack"):
        found["heaptrack"] = ["heaptrack", "-o", "{out}/run", *program]
    return found


def measure(command: list[str]) -> Run | None:
    """None if the command fails or hangs."""
    with tempfile.TemporaryDirectory() as out:
        command = [part.replace("{out}", out) for part in command]
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True
        ) as process:
            try:
                output, _ = process.communicate(timeout=TIMEOUT_S)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return None
        seconds, report = time.perf_counter() - start, Path(out, "run/report.json")
        if process.returncode:
            return None
        return Run(seconds, output, json.loads(report.read_text()) if report.exists() else {})


def in_turn(tools: dict[str, list[str]], rounds: int) -> dict[str, list[Run]]:
    """A peer that fails is left out."""
    runs: dict[str, list[Run]] = {name: [] for name in tools}
    for _ in range(rounds):
        for name in list(runs):
            if run := measure(tools[name]):
                runs[name].append(run)
            elif name in (UNWATCHED, OURS):
                sys.exit(f"it failed, or took over {TIMEOUT_S} s: {' '.join(tools[name])}")
            else:
                print(f"{name} failed, or took over {TIMEOUT_S} s", flush=True)
                del runs[name]
    return runs


def fastest(runs: list[Run]) -> Run:
    return min(runs, key=lambda run: run.seconds)


def compiled(source: Path, folder: Path, *flags: str) -> str:
    subprocess.run(["cc", "-O2", "-g", "-pthread", *flags, source, "-o", folder / source.stem], check=True)
    return str(folder / source.stem)
