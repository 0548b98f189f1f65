#!/usr/bin/env python3
"""Measures what `whoholds top` costs a program that is watched already. Exits 1 if that is 1% or more.

The view is stopped and continued in short turns, and the program's speed is compared between the two kinds of turn. The
view does a whole run's work in its half of the time, so the program really loses about half as much.
"""

import argparse
import bisect
import json
import os
import pty
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time

from pairs import Ratio
from tools import option_parser

LIMIT = 1.01
# A few steps each.
TURN_S = {"training": 0.05, "objects": 0.005}
ROUND_S = 5
WARM_UP_S = 3
# Does steps until its input ends, and then prints when each step did.
LOOP = """
import json, select, sys, time
print(flush=True)
ends = []
while not select.select([sys.stdin], [], [], 0)[0]:
    step()
    ends.append(time.monotonic())
print(json.dumps(ends))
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
recent = collections.deque(maxlen=10)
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


def take_turns(top: subprocess.Popen[bytes], seconds: float) -> list[tuple[bool, float, float]]:
    """Whether the view ran in each turn, and when that began and ended."""
    turns = []
    for _ in range(round(ROUND_S / seconds / 2)):
        for runs in random.sample((True, False), 2):
            top.send_signal(signal.SIGCONT if runs else signal.SIGSTOP)
            began = time.monotonic()
            time.sleep(seconds)
            turns.append((runs, began, time.monotonic()))
    top.send_signal(signal.SIGCONT)
    return turns


def slowdown(turns: list[tuple[bool, float, float]], ends: list[float]) -> float:
    def steps_until(moment: float) -> float:
        done = bisect.bisect(ends, moment)
        return done + (moment - ends[done - 1]) / (ends[done] - ends[done - 1])

    def speed(with_view: bool) -> float:
        spans = [(began, ended) for runs, began, ended in turns if runs == with_view]
        return sum(steps_until(end) - steps_until(begin) for begin, end in spans) / sum(b - a for a, b in spans)

    return speed(False) / speed(True)


def measure(name: str, options: argparse.Namespace, folder: str) -> Ratio:
    command = [options.whoholds, "run", "-qfo", folder, "--", options.python, "-c", PROGRAMS[name] + LOOP]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        assert program.stdout is not None
        program.stdout.readline()
        ours, theirs = pty.openpty()
        environment = {**os.environ, "TERM": "xterm"}
        with subprocess.Popen([options.whoholds, "top", folder], stdin=theirs, stdout=theirs, env=environment) as top:
            os.close(theirs)
            threading.Thread(target=drain, args=(ours,)).start()
            time.sleep(WARM_UP_S)
            rounds = [take_turns(top, TURN_S[name]) for _ in range(options.rounds)]
            assert top.poll() is None, "top has ended by itself"
            top.terminate()
        time.sleep(1)
        ends = json.loads(program.communicate()[0])
    return Ratio.of([slowdown(turns, ends) for turns in rounds])


def main() -> int:
    options, met = option_parser(__doc__, rounds=16).parse_args(), True
    for name in PROGRAMS:
        if re.search(options.only, name):
            with tempfile.TemporaryDirectory() as folder:
                ratio = measure(name, options, folder)
            print(f"{name:9} {ratio}", flush=True)
            met &= ratio.mean < LIMIT
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
