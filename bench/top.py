#!/usr/bin/env python3
"""Measures what `whoholds top` costs a program that is watched already."""

import argparse
import os
import pty
import statistics
import subprocess
import sys
import tempfile
import threading
import time

# Each does steps for as many seconds as a line of its input says. It prints their mean time, and the same with
# each step divided by the median of its nearest ones. That leaves the pauses, without the drift of the machine.
LOOP = """
import statistics, sys, time
for line in sys.stdin:
    marks = [time.perf_counter()]
    while marks[-1] < marks[0] + float(line):
        step()
        marks.append(time.perf_counter())
    steps = [end - begin for begin, end in zip(marks, marks[1:])]
    level = [each / statistics.median(steps[max(i - 2, 0) : i + 3]) for i, each in enumerate(steps)]
    print(statistics.mean(steps), statistics.mean(level), flush=True)
"""
PROGRAMS = {
    "training": """
import torch
torch.set_num_threads(1)
model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(8)))
optimizer = torch.optim.AdamW(model.parameters())
def step():
    model(torch.randn(256, 512)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
""",
    "objects": """
import collections, json
text = json.dumps([{"user": str(number)} for number in range(2000)])
recent = collections.deque(maxlen=100)
def step():
    recent.append(json.loads(text))
""",
}


def drain(terminal: int) -> None:
    with open(terminal, "rb", buffering=0) as stream:
        try:
            while stream.read(65536):
                pass
        except OSError:  # The other end has closed.
            pass


def time_steps(program: subprocess.Popen[str], seconds: float) -> list[float]:
    assert program.stdin is not None and program.stdout is not None
    print(seconds, file=program.stdin, flush=True)
    return [float(word) for word in program.stdout.readline().split()]


def time_steps_under_top(program: subprocess.Popen[str], options: argparse.Namespace, folder: str) -> list[float]:
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen([options.whoholds, "top", folder], stdin=theirs, stdout=theirs, env=environment) as top:
        os.close(theirs)
        threading.Thread(target=drain, args=(ours,)).start()
        time.sleep(0.3)
        times = time_steps(program, options.seconds)
        assert top.poll() is None, "top has ended by itself"
        top.terminate()
    return times


def measure(name: str, options: argparse.Namespace, folder: str) -> None:
    command = [options.whoholds, "run", "-qfo", folder, "--", options.python, "-c", PROGRAMS[name] + LOOP]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        time_steps(program, options.seconds)
        ratios = []
        for pair in range(options.pairs):
            times = {
                shown: time_steps_under_top(program, options, folder) if shown else time_steps(program, options.seconds)
                for shown in (pair % 2 == 0, pair % 2 == 1)
            }
            ratios.append([with_top / without for with_top, without in zip(times[True], times[False], strict=True)])
    for clock, values in zip(("time", "pauses"), zip(*ratios, strict=True), strict=True):
        # Student's t is within 3% of this from 8 pairs on.
        margin = (1.96 + 2.7 / (len(values) - 1)) * statistics.stdev(values) / len(values) ** 0.5
        print(f"{name:9} {clock:6} {statistics.mean(values):.3f}x +- {margin:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--pairs", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=3)
    options = parser.parse_args()
    for name in PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, options, folder)


if __name__ == "__main__":
    main()
