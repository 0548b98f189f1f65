"""Prints what whoholds adds to making and dropping one device tensor, with its stack.

Without a GPU, run it on the fakes: env $(python tests/cuda_rig.py) python bench/device_tensors.py
"""

import argparse
import subprocess
import sys
import tempfile

from pairs import Ratio

# Ten Python frames deep, among 500 live tensors. Thread time, at its best over many short rounds.
PROGRAM = """
import time, torch
device = torch.device("cuda")
if RECORD:
    torch.cuda.memory._record_memory_history(max_entries=100_000, stacks="python")
live = [torch.empty(1000 + 100 * n, device=device) for n in range(500)]
def run():
    began = time.thread_time()
    for _ in range(2000):
        torch.empty(256, device=device)
    return (time.thread_time() - began) / 2000
for _ in range(8):  # Each is a function of its own, as in a real stack.
    run = eval("lambda inner: lambda: inner()")(run)
print(min(run() for _ in range(150)))
"""


def measure(prefix: list[str], record: bool = False) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".py") as script:
        print(f"RECORD = {record}", PROGRAM, file=script, flush=True)
        done = subprocess.run([*prefix, sys.executable, script.name], stdout=subprocess.PIPE, check=True)
    return float(done.stdout) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    alone, watched, recorded = [], [], []
    for _ in range(options.rounds):
        alone.append(measure([]))
        with tempfile.TemporaryDirectory() as folder:
            watched.append(measure([options.whoholds, "run", "-q", "-o", folder, "--"]))
        recorded.append(measure([], True))
    print(f"{'alone':34}{Ratio.of(alone)} us")
    for name, costs in {"whoholds": watched, "torch's history, Python stacks": recorded}.items():
        pairs = list(zip(costs, alone, strict=True))
        ratio, added = Ratio.of([cost / own for cost, own in pairs]), Ratio.of([cost - own for cost, own in pairs])
        print(f"{name:34}{ratio} times as long, {added} us more")


if __name__ == "__main__":
    main()
