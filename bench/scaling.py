#!/usr/bin/env python3
"""Runs each program of bench/sizes at a usual size and at about ten times that.

Times are of the whole command, reports included. "Growth" is that of the time, and of the library's memory,
for each unit of size: 1 is linear. Exits 1 if one is over 2.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import MIB, OURS, SIZES, UNWATCHED, Run, commands, compiled, fastest, in_turn, option_parser

COUNTS = {
    "blocks": (100_000, 1_000_000),
    "small_mallocs": (5_000_000, 50_000_000),
    "records": (1_000_000, 10_000_000),
    "tensors": (1_000, 10_000),
    "threads": (100, 1_000),
    "processes": (6, 64),
    "checkpoint": (832, 8192),  # MiB
}
MOST_GROWTH = 2


def measure_size(options: argparse.Namespace, name: str, count: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        source = SIZES / f"{name}.py"
        program = (
            [options.python, str(source)] if source.exists() else [compiled(source.with_suffix(".c"), Path(folder))]
        )
        if name == "checkpoint":
            program.append(f"{folder}/model.safetensors")
            subprocess.run([*program, str(count)], check=True)
        else:
            program.append(str(count))
        runs = {tool: fastest(each) for tool, each in in_turn(commands(options, program), options.rounds).items()}
    plain, ours = runs.pop(UNWATCHED), runs[OURS]
    ratios = ", ".join(f"{tool} {run.seconds / plain.seconds:.2f}x" for tool, run in runs.items())
    found = sum(finding["bytes"] for finding in ours.report["findings"] if finding["level"] == "confirmed")
    print(
        f"{name:14}{count:>10,} {plain.seconds:6.2f} s; {ratios}; library {ours.shim_bytes / MIB:.1f} MiB; "
        f"confirmed {found / MIB:.0f} MiB",
        flush=True,
    )
    return ours


def main() -> int:
    options, linear = option_parser(__doc__, rounds=2).parse_args(), True
    for name, (few, many) in COUNTS.items():
        if re.search(options.only, name):
            small, large = measure_size(options, name, few), measure_size(options, name, many)
            time, memory = large.seconds / small.seconds, large.shim_bytes / small.shim_bytes
            print(f"{'':25}growth: time {time * few / many:.2f}, memory {memory * few / many:.2f}", flush=True)
            linear &= max(time, memory) * few / many <= MOST_GROWTH
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(main())
