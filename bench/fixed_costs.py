#!/usr/bin/env python3
"""Measures start-up, the reports, the library's memory and --verify full. Exits 1 if a limit is missed."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import MIB, OURS, SIZES, UNWATCHED, WORKLOADS, commands, compiled, fastest, in_turn, option_parser

IMPORT = "import time; began = time.perf_counter(); import torch; print(f'seconds={time.perf_counter() - began}')"
STEPS = """
import collections, sys
recent, batch = collections.deque(maxlen=64), bytearray(128 << 10)
for step in range(int(sys.argv[1])):
    recent.append((bytes(batch), bytearray(64 << 10), [str(step)] * 100))
"""
TRAIN = WORKLOADS / "train.py"


def verdict(what: str, figure: str, limit: str, met: bool) -> bool:
    print(f"{what:34} {figure}  (limit: {limit}){'' if met else '  MISSED'}", flush=True)
    return met


def printed(name: str, output: str) -> float:
    match = re.search(rf"{name}=([\d.]+)", output)
    assert match, output
    return float(match[1])


def start_up(options: argparse.Namespace, _: Path) -> bool:
    runs = in_turn(commands(options, ["/bin/true"]), 10 * options.rounds)
    plain = fastest(runs.pop(UNWATCHED)).seconds
    added = {name: 1e3 * (fastest(each).seconds - plain) for name, each in runs.items()}
    figures = ", ".join(f"{name} +{milliseconds:.1f} ms" for name, milliseconds in added.items())
    return verdict("/bin/true, reports included", figures, "5 ms", added[OURS] < 5)


def import_torch(options: argparse.Namespace, _: Path) -> bool:
    runs = in_turn(commands(options, [options.python, "-c", IMPORT]), options.rounds)
    best = {name: min(printed("seconds", run.output) for run in each) for name, each in runs.items()}
    plain = best.pop(UNWATCHED)
    figures = ", ".join(f"{name} {seconds / plain:.3f}x" for name, seconds in best.items())
    return verdict("import torch", figures, "1.03x", best[OURS] < 1.03 * plain)


def small_run(options: argparse.Namespace, folder: Path) -> bool:
    subprocess.run(
        [options.whoholds, "run", "-qfo", folder / "run", "--", options.python, TRAIN], check=True, capture_output=True
    )
    again = {OURS: [options.whoholds, "report", "-q", "-o", "{out}/run", str(folder / "run")]}
    run = fastest(in_turn(again, options.rounds)[OURS])
    quick = verdict("reports of train", f"{run.seconds:.2f} s", "1 s", run.seconds < 1)
    small = run.shim_bytes < 16 * MIB
    return verdict("the library's memory in train", f"{run.shim_bytes / MIB:.1f} MiB", "16 MiB", small) and quick


def block_memory(options: argparse.Namespace, folder: Path) -> bool:
    program, count = compiled(SIZES / "blocks.c", folder), 200_000
    few, many = (in_turn({OURS: commands(options, [program, str(n)])[OURS]}, 1)[OURS][0] for n in (1, count))
    each = (many.shim_bytes - few.shim_bytes) / count
    return verdict("its memory for each live block", f"{each:.0f} bytes", "200 bytes", each <= 200)


def many_steps(options: argparse.Namespace, _: Path) -> bool:
    def most_memory(steps: int) -> float:
        program = commands(options, [options.python, "-c", STEPS, str(steps)])[OURS]
        return in_turn({OURS: program}, 1)[OURS][0].shim_bytes / MIB

    early, late = most_memory(100_000), most_memory(1_000_000)
    return verdict("the same after 10^5 and 10^6 steps", f"{early:.1f} and {late:.1f} MiB", "+1 MiB", late < early + 1)


def verify_full(options: argparse.Namespace, folder: Path) -> bool:
    tools = commands(options, [compiled(SIZES / "compare.c", folder)], "--verify", "full")
    runs = in_turn({name: tools[name] for name in (UNWATCHED, OURS)}, options.rounds)
    assert all(run.report["findings"] for run in runs[OURS]), "the copy was not found"
    memcmp = min(printed("memcmp", run.output) for run in runs[UNWATCHED])
    plain, watched = (min(printed("free", run.output) for run in runs[name]) for name in (UNWATCHED, OURS))
    speed = memcmp / (watched - plain)
    return verdict("--verify full", f"{speed:.2f} times the speed of memcmp", "0.5", speed >= 0.5)


def main() -> int:
    options = option_parser(__doc__, rounds=5).parse_args()
    benchmarks = {
        "start-up": start_up,
        "import": import_torch,
        "reports": small_run,
        "memory": block_memory,
        "steps": many_steps,
        "verify": verify_full,
    }
    with tempfile.TemporaryDirectory() as folder:
        met = [each(options, Path(folder)) for name, each in benchmarks.items() if re.search(options.only, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
