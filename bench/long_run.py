#!/usr/bin/env python3
"""Checks that the recordings of a training loop level off: ten minutes of it against one."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

MIB = 1 << 20
# It sleeps between steps, so that it needs about a tenth of a core. Each epoch forks new workers.
LOOP = """
import sys, time, torch
torch.manual_seed(0)
torch.set_num_threads(1)
data = torch.utils.data.TensorDataset(torch.randn(3200, 1024), torch.randint(10, (3200,)))
loader = torch.utils.data.DataLoader(data, 64, shuffle=True, num_workers=int(sys.argv[2]))
model = torch.nn.Sequential(torch.nn.Linear(1024, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))
optimizer = torch.optim.AdamW(model.parameters())
end, steps = time.monotonic() + float(sys.argv[1]), 0
while time.monotonic() < end:
    for inputs, labels in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        steps += 1
        time.sleep(float(sys.argv[3]))
print(steps)
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--python", default=sys.executable, help="one with torch")
    parser.add_argument("--seconds", type=float, default=60, help="of the shorter run")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--sleep", type=float, default=0.04, help="seconds after each step")
    options = parser.parse_args()

    sizes = []
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, "loop.py")
        script.write_text(LOOP)
        runs = {}
        for seconds in (options.seconds, 10 * options.seconds):
            program = [options.python, str(script), str(seconds), str(options.workers), str(options.sleep)]
            command = [options.whoholds, "run", "-q", "-o", f"{scratch}/{seconds}", "--", *program]
            runs[seconds] = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        for seconds, run in runs.items():
            steps = int(run.communicate()[0])
            folder = Path(scratch, str(seconds))
            files = list(folder.glob("*.whoholds*"))
            sizes.append(sum(path.stat().st_size for path in files))
            report = json.loads((folder / "report.json").read_text())
            print(
                f"{seconds:5.0f} s  {steps:6} steps  {len(files):3} files  {sizes[-1] / MIB:5.2f} MiB  "
                f"library {report['processes'][0]['shim_bytes'] / MIB:4.1f} MiB  {len(report['findings'])} findings",
                flush=True,
            )
    print(f"ratio {sizes[1] / sizes[0]:.2f}")
    return 0 if sizes[1] < min(32 * MIB, 1.5 * sizes[0]) else 1


if __name__ == "__main__":
    sys.exit(main())
