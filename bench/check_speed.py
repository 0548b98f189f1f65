#!/usr/bin/env python3
"""Times each workload unwatched, under whoholds and under its peers, in turn, and prints ratios.

A ratio is fastest watched run / fastest unwatched run: first of the workload's own timed section,
then of the whole command (start-up and reports too). Last comes the size of what was written.
The "unwatched again" row shows the machine's noise. Exits 1 if, on a timed section, whoholds is
over a limit or behind a peer by more than that noise (counted up to 7%), or recorded nothing.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

WORKLOADS = Path(__file__).resolve().parent / "workloads"
SECTION_LIMIT = {"small_ops": 1.10, "load": 1.10, "malloc_storm": 1.30}
DEFAULT_SECTION_LIMIT = 1.05
TIE = 0.03
MOST_NOISE = 0.07
TIMEOUT_S = 60
CONTROL = "unwatched again"


class Run(NamedTuple):
    section: float
    wall: float
    written: int


def launchers(options: argparse.Namespace, source: Path, program: list[str]) -> dict[str, list[str]]:
    """The command for each tool that is installed and can run this workload."""
    found = {CONTROL: program}
    if shutil.which(options.whoholds):
        found["whoholds"] = [options.whoholds, "run", "-q", "-o", "{out}/run", "--", *program]
    if options.no_peers:
        return found
    has_memray = subprocess.run([options.python, "-c", "import memray"], capture_output=True).returncode == 0
    if source.suffix == ".py" and has_memray:
        memray = [options.python, "-m", "memray", "run", "-q", "--follow-fork", "-o", "{out}/run.bin"]
        found["memray"] = [*memray, str(source)]
        found["memray --native"] = [*memray, "--native", str(source)]
    if shutil.which("heaptrack"):
        found["heaptrack"] = ["heaptrack", "-o", "{out}/run", *program]
    return found


def recorded_nothing(report: Path) -> bool:
    return not report.exists() or not any(p["blocks_seen"] for p in json.loads(report.read_text())["processes"])


def measure(command: list[str], *, ours: bool) -> Run | None:
    """None if the command fails or hangs."""
    with tempfile.TemporaryDirectory() as out:
        command = [part.replace("{out}", out) for part in command]
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True
        )
        try:
            stdout, _ = process.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return None
        wall = time.perf_counter() - start
        section = re.search(r"seconds=([\d.]+)", stdout)
        if process.returncode or not section or (ours and recorded_nothing(Path(out, "run", "report.json"))):
            return None
        return Run(float(section[1]), wall, sum(f.stat().st_size for f in Path(out).rglob("*") if f.is_file()))


def compare(options: argparse.Namespace, source: Path, program: list[str]) -> dict[str, float]:
    """Prints one workload's rows and returns each tool's ratio on the timed section."""
    commands = {"unwatched": program, **launchers(options, source, program)}
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name in list(runs):
            if run := measure(commands[name], ours=name == "whoholds"):
                runs[name].append(run)
            elif name == "unwatched":
                sys.exit(f"{source.name} does not run with {options.python}")
            else:
                print(f"{source.stem:13} {name:16} failed or took over {TIMEOUT_S} s", flush=True)
                del runs[name]
    best = {name: Run(*map(min, zip(*rows, strict=True))) for name, rows in runs.items()}
    plain = best.pop("unwatched")
    for name, run in best.items():
        ratios = f"{run.section / plain.section:6.2f}x {run.wall / plain.wall:6.2f}x"
        print(f"{source.stem:13} {name:16} {ratios} {run.written / 2**20:8.1f} MiB", flush=True)
    return {name: run.section / plain.section for name, run in best.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--python", default=sys.executable, help="one with torch, safetensors and memray")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()

    sources = [s for s in sorted(WORKLOADS.iterdir()) if s.suffix in (".py", ".c") and re.search(options.only, s.stem)]
    short = []
    with tempfile.TemporaryDirectory() as build:
        for source in sources:
            program = [options.python, str(source)]
            if source.suffix == ".c":
                program = [f"{build}/{source.stem}"]
                subprocess.run(["cc", "-O2", "-g", "-pthread", source, "-o", program[0]], check=True)
            sections = compare(options, source, program)
            ours = sections.pop("whoholds", None)
            noise = min(abs(sections.pop(CONTROL) - 1), MOST_NOISE)
            limit = SECTION_LIMIT.get(source.stem, DEFAULT_SECTION_LIMIT)
            if ours is None:
                short.append(f"{source.stem} did not run")
            elif ours - noise > min([limit, *(max(peer, 1) + TIE for peer in sections.values())]):
                short.append(f"{source.stem} {ours:.2f}x")
    print(f"{len(sources) - len(short)} of {len(sources)} workloads within limits", *short, sep="; ")
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
