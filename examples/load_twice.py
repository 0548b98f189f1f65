"""Loads a 128 MiB checkpoint twice without meaning to.

whoholds run -- python examples/load_twice.py            one second copy
whoholds run -- python examples/load_twice.py --fixed    none
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

LAYERS = 8
WIDTH = 2048


def build_model() -> torch.nn.Module:
    return torch.nn.Sequential(*[torch.nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(LAYERS)])


def serve(path: Path, *, fixed: bool) -> None:
    with torch.device("meta" if fixed else "cpu"):
        model = build_model()
    # These tensors are views of the mapped file. Without assign=True the model copies them into
    # its own parameters, and the dictionary keeps the file's pages resident beside the copies.
    checkpoint = load_file(path)
    model.load_state_dict(checkpoint, assign=fixed)

    with torch.no_grad():
        for request in range(3):
            print(f"request {request}: {model(torch.randn(1, WIDTH)).norm():.4f}")
            time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fixed", action="store_true", help="let the model use the file's pages")
    options = parser.parse_args()

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        save_file(build_model().state_dict(), path)
        serve(path, fixed=options.fixed)


if __name__ == "__main__":
    main()
