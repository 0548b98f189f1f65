#!/usr/bin/env python3
"""Compares a server's latency under each tool with that of an unwatched twin. Exits 1 if our p99 is over 1.10x.

Both servers are up at once, and one client sends each request to the one and then to the other. A peer gets one pair.
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from pairs import Ratio
from tools import OURS, UNWATCHED, WORKLOADS, commands, option_parser, variables_for

LIMIT = 1.10
WARM_UP, REQUESTS = 50, 1000
PERCENTILES = (50, 99)


@contextlib.contextmanager
def serving(command: list[str], variables: dict[str, str]) -> Iterator[http.client.HTTPConnection]:
    with tempfile.TemporaryDirectory() as out:
        command = [word.replace("{out}", out) for word in command]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=variables, start_new_session=True
        ) as server:
            try:
                port = next(line.split()[1] for line in server.stdout or () if line.startswith("port "))
                yield http.client.HTTPConnection("127.0.0.1", int(port))
            finally:
                os.killpg(server.pid, signal.SIGKILL)


def time_request(server: http.client.HTTPConnection, number: int) -> float:
    body = json.dumps([f"request {number} text {i} " + "about memory " * 9 for i in range(2)]).encode()
    began = time.perf_counter()
    server.request("POST", "/embed", body, {"content-type": "application/json"})
    response = server.getresponse()
    response.read()
    assert response.status == 200, response.status
    return time.perf_counter() - began


def run_pair(plain: list[str], watched: list[str], variables: dict[str, str]) -> list[float]:
    """The ratio of each percentile."""
    times: tuple[list[float], list[float]] = ([], [])
    with serving(plain, variables) as first, serving(watched, variables) as second:
        for number in range(WARM_UP + REQUESTS):
            for index in (number % 2, 1 - number % 2):
                times[index].append(time_request((first, second)[index], number))
    without, with_tool = (statistics.quantiles(each[WARM_UP:], n=100) for each in times)
    return [with_tool[percentile - 1] / without[percentile - 1] for percentile in PERCENTILES]


def compare(options: argparse.Namespace) -> bool:
    variables = {**os.environ, **variables_for(options, "everyday")}
    tools = commands(options, [options.python, str(WORKLOADS / "server.py")])
    plain, met = tools.pop(UNWATCHED), True
    for tool, command in tools.items():
        pairs = [run_pair(plain, command, variables) for _ in range(options.rounds if tool == OURS else 1)]
        median, tail = (Ratio.of(each) for each in zip(*pairs, strict=True))
        print(f"{'server':13}{tool:10} median {median!s:14} p99 {tail}", flush=True)
        met &= tool != OURS or tail.mean <= LIMIT
    return met


def main() -> int:
    options = option_parser(__doc__, rounds=5).parse_args()
    return 1 if re.search(options.only, "server") and not compare(options) else 0


if __name__ == "__main__":
    sys.exit(main())
