#!/usr/bin/env python3
"""Prints how many times as long each program takes under whoholds and its peers. Exits 1 if a limit is missed.

Each ratio is the mean of several pairs of runs, with its 95% interval. pairs.py says how a pair is run. A peer gets one
pair. A workload has two sections: its first seconds, and the steady state that follows.
"""

import argparse
import json
import math
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from pairs import TIMEOUT_S, Ratio, Runner, Times, take_turns
from tools import BENCH, OURS, REAL, UNWATCHED, WORKLOADS, commands, compiled, option_parser, variables_for

FIRST, STEADY, BOTH, WHOLE = "first seconds", "steady state", "both", "whole command"


class Program(NamedTuple):
    source: Path
    limits: dict[str, float]  # Of the wall time.
    packages: str | None = None
    # With turns, malloc_storm, which keeps two cores busy, differs from itself by over 10% on a 2-core machine.
    takes_turns: bool = True


PROGRAMS = {
    "train": Program(WORKLOADS / "train.py", {STEADY: 1.03, BOTH: 1.05}),
    "objects": Program(WORKLOADS / "objects.py", {STEADY: 1.03, BOTH: 1.05}),
    "workers": Program(WORKLOADS / "workers.py", {STEADY: 1.03, BOTH: 1.05}),
    "small_ops": Program(WORKLOADS / "small_ops.py", {BOTH: 1.05}),
    "load": Program(WORKLOADS / "load.py", {BOTH: 1.10}),
    "malloc_storm": Program(WORKLOADS / "malloc_storm.c", {BOTH: 1.20}, takes_turns=False),
    "trainer": Program(REAL / "healthy/healthy_trainer.py", {WHOLE: 1.10}, "everyday"),
    "generation": Program(REAL / "healthy/healthy_generate.py", {WHOLE: 1.10}, "everyday"),
    "pandas": Program(REAL / "healthy/healthy_pandas_etl.py", {WHOLE: 1.10}, "everyday"),
    "tokenizers": Program(REAL / "faults/tokenizers_bpe_cache.py", {WHOLE: 1.10}, "tokenizers-0.20"),
    "video": Program(REAL / "faults/pyav_container_not_closed.py", {WHOLE: 1.10}, "av"),
}


def parts_of(marks: list[Times]) -> dict[str, Times]:
    if len(marks) == 2:
        return {WHOLE: marks[-1]}
    _, begin, settled, end, whole = marks
    return {FIRST: settled.since(begin), STEADY: end.since(settled), BOTH: end.since(begin), WHOLE: whole}


def recorded_nothing(report: Path) -> bool:
    return not any(process["blocks_seen"] for process in json.loads(report.read_text())["processes"])


def run_pair(
    plain: list[str], watched: list[str], variables: dict[str, str], clock: str, order: int, turn: float
) -> dict[str, Times] | None:
    """The ratios of each part. None if the watched command fails or hangs."""
    with tempfile.TemporaryDirectory() as out:
        runners = [
            Runner(
                [word.replace("{out}", out) for word in command],
                variables,
                Path(shutil.copy(clock, f"{out}/clock-{number}.so")),
            )
            for number, command in enumerate((plain, watched))
        ]
        take_turns(runners[::order], turn)
        if runners[0].has_failed:
            sys.exit(f"it fails unwatched: {' '.join(plain)}")
        is_ours = watched[1:2] == ["run"]
        if runners[1].has_failed or (is_ours and recorded_nothing(Path(out, "run/report.json"))):
            return None
    without, with_tool = (parts_of(runner.marks) for runner in runners)
    return {
        part: Times(with_tool[part].wall / own.wall, with_tool[part].cpu / own.cpu) for part, own in without.items()
    }


def compare(name: str, program: list[str], clock: str, options: argparse.Namespace) -> dict[str, dict[str, Ratio]]:
    """Prints a program's rows, and returns each tool's ratios of wall time."""
    variables = {**os.environ, **variables_for(options, PROGRAMS[name].packages)}
    tools = commands(options, program)
    plain = tools[UNWATCHED] if options.control else tools.pop(UNWATCHED)
    turn = options.turn if options.turn and PROGRAMS[name].takes_turns else TIMEOUT_S
    results = {}
    for tool, command in tools.items():
        count = options.rounds if tool in (OURS, UNWATCHED) else 1
        runs = [run_pair(plain, command, variables, clock, (-1) ** i, turn) for i in range(count)]
        pairs = [run for run in runs if run is not None]
        if len(pairs) < count:
            print(f"{name:13}{tool:10} failed, or took over {TIMEOUT_S} s", flush=True)
            continue
        results[tool] = {part: Ratio.of([pair[part].wall for pair in pairs]) for part in pairs[0]}
        for part, wall in results[tool].items():
            cpu = Ratio.of([pair[part].cpu for pair in pairs])
            print(f"{name:13}{tool:10} {part:14} wall {wall!s:14} CPU {cpu}", flush=True)
    return results


def misses(name: str, results: dict[str, dict[str, Ratio]]) -> list[str]:
    if OURS not in results:
        return [f"{name} did not run"]
    found = []
    for part, limit in PROGRAMS[name].limits.items():
        ours = results[OURS][part].mean
        if ours > limit:
            found.append(f"{name}, {part}: {ours:.3f} is over {limit}")
        # heaptrack does not see Python's small objects.
        if ours > (results["memray"][part].mean if "memray" in results else math.inf):
            found.append(f"{name}, {part}: behind memray")
    return found


def main() -> int:
    parser = option_parser(__doc__, rounds=5)
    parser.add_argument("--turn", type=float, default=0.02, help="in seconds; 0 runs one command after the other")
    parser.add_argument("--control", action="store_true", help="also pair the unwatched program with itself")
    options = parser.parse_args()
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        clock = compiled(BENCH / "own_clock.c", Path(folder), "-shared", "-fPIC")
        for name, (source, *_) in PROGRAMS.items():
            if re.search(options.only, name):
                program = [compiled(source, Path(folder))] if source.suffix == ".c" else [options.python, str(source)]
                missed += misses(name, compare(name, program, clock, options))
    print("\n".join(f"MISSED: {each}" for each in missed) or "All are within their limits.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
