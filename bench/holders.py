#!/usr/bin/env python3
"""Measures the pause of a snapshot at several heap sizes, and what watching adds to a collection."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

# Each is built before the first large block that is worth a snapshot, so the teardown sees all of it.
HEAPS = {
    "records": "heap = [{{'id': i, 'tags': [i]}} for i in range({count} // 2)]\ndata = bytearray(16 << 20)",
    "chain": "heap = []\nfor _ in range({count}): heap = [heap]\ndata = bytearray(16 << 20)",
    "chain to a block": "heap = last = []\nfor _ in range({count}): heap = [heap]\n"
    "last.append(bytearray(16 << 20))\ndel last",
}
COLLECTIONS = """
import gc, time
gc.disable()
best = 1.0
for _ in range(200):
    data = bytearray(1 << 20)  # A young large block makes whoholds read all the garbage.
    spent = 0.0
    for _ in range(100):
        for _ in range({garbage}):
            cell = []
            cell.append(cell)
        start = time.perf_counter()
        gc.collect(0)
        spent += time.perf_counter() - start
    best = min(best, spent / 100)
print(best)
"""


def watch(options: argparse.Namespace, code: str, folder: str) -> str:
    command = [options.whoholds, "run", "-qf", "-o", folder, "--snapshot-budget", "600s", "--", options.python]
    return subprocess.run([*command, "-c", code], check=True, capture_output=True, text=True).stdout


def print_snapshot(options: argparse.Namespace, name: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        watch(options, "import gc\ngc.disable()\n" + HEAPS[name].format(count=count), folder)
        snapshots = json.loads(Path(folder, "report.json").read_text())["processes"][0]["snapshots"]
    largest = max(snapshot["objects"] for snapshot in snapshots)
    seconds = min(snapshot["seconds"] for snapshot in snapshots if snapshot["objects"] > 0.95 * largest)
    print(f"snapshot of {name:17} {largest:>10} objects {seconds:7.3f} s {seconds / largest * 1e9:5.0f} ns each")


def print_collection(options: argparse.Namespace, garbage: int) -> None:
    code = COLLECTIONS.format(garbage=garbage)
    plain = float(subprocess.run([options.python, "-c", code], check=True, capture_output=True, text=True).stdout)
    with tempfile.TemporaryDirectory() as folder:
        watched = float(watch(options, code, folder))
    print(f"collection of {garbage:3} small cycles: {plain * 1e6:5.1f} us, and {(watched - plain) * 1e6:4.1f} us more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    for count in (1_000_000, 3_000_000, 10_000_000):
        print_snapshot(options, "records", count)
    print_snapshot(options, "chain", 1_000_000)
    print_snapshot(options, "chain to a block", 1_000_000)
    for garbage in (0, 100, 700):
        print_collection(options, garbage)


if __name__ == "__main__":
    main()
