#!/usr/bin/env python3
"""Measures what attach, snapshot and --native-holders cost the watched program, in its CPU time."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
ROUNDS = 3
MODEL = "import torch\nmodel = [torch.randn(1024, 1024) for _ in range(64)]\nprint(flush=True)\ninput()"
LIST = """
#include <stdio.h>
#include <stdlib.h>
void* head;
int main(void) {
  for (int i = 0; i < 1000000; ++i) {
    void** node = calloc(1, 64);
    *node = head;
    head = node;
  }
  puts("");
  fflush(stdout);
  getchar();
}
"""


def cpu_seconds(pid: int) -> float:
    """From the process's CPU clock, which keeps the time of threads that have ended."""
    return time.clock_gettime((~pid << 3) | 2)


def start(command: list[str], environment: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
    host = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    assert host.stdout is not None
    host.stdout.readline()
    return host


def cost_of_snapshot(whoholds: str, pid: int) -> float:
    before = cpu_seconds(pid)
    subprocess.run([whoholds, "snapshot", str(pid)], check=True, stdout=subprocess.DEVNULL)
    return cpu_seconds(pid) - before


def print_attach(options: argparse.Namespace, folder: str) -> None:
    host = start([options.python, "-c", MODEL])
    rounds = []
    for _ in range(ROUNDS):
        began = cpu_seconds(host.pid)
        command = subprocess.Popen([options.whoholds, "attach", "-fo", folder, str(host.pid)], stderr=subprocess.PIPE)
        assert command.stderr is not None
        command.stderr.readline()
        attach = cpu_seconds(host.pid) - began
        snapshot = cost_of_snapshot(options.whoholds, host.pid)
        began = cpu_seconds(host.pid)
        command.send_signal(signal.SIGINT)
        command.communicate()
        rounds.append((attach, snapshot, cpu_seconds(host.pid) - began))
    host.communicate(b"\n")
    for name, costs in zip(("attach", "snapshot", "detach"), zip(*rounds, strict=True), strict=True):
        print(f"{name:9} with torch and 64 tensors of 4 MiB {min(costs):6.3f} s")


def least_cpu_seconds(program: str, environment: dict[str, str]) -> float:
    costs = []
    for _ in range(ROUNDS):
        with subprocess.Popen([program], stdout=subprocess.DEVNULL, env=environment) as process:
            usage = os.wait4(process.pid, 0)[2]
        costs.append(usage.ru_utime + usage.ru_stime)
    return min(costs)


def print_native(options: argparse.Namespace, folder: str) -> None:
    library = Path(options.whoholds).resolve().parent.parent / "lib/libwhoholds.so"
    watched = {"LD_PRELOAD": str(library), "WHOHOLDS_OUTPUT": folder}
    native = {**watched, "WHOHOLDS_NATIVE_HOLDERS": "1"}
    program = f"{folder}/program"
    subprocess.run(["cc", "-O2", "-pthread", WORKLOADS / "malloc_storm.c", "-o", program], check=True)
    plain = least_cpu_seconds(program, {})
    for name, environment in (("by default", watched), ("with --native-holders", native)):
        print(f"malloc_storm {name:22} {least_cpu_seconds(program, environment) / plain:5.2f}x")
    subprocess.run(["cc", "-O2", "-xc", "-", "-o", program], input=LIST.encode(), check=True)
    host = start([program], native)
    print(f"scan of a million blocks {min(cost_of_snapshot(options.whoholds, host.pid) for _ in range(ROUNDS)):6.3f} s")
    host.communicate(b"\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    for measure in (print_attach, print_native):
        with tempfile.TemporaryDirectory() as folder:
            measure(options, folder)


if __name__ == "__main__":
    main()
