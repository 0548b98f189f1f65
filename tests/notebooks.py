"""Runs a notebook's cells in ipykernel."""

import json
import sys

from harness import TESTS, execute

RUN_CELLS = [sys.executable, TESTS / "programs/workplaces/run_cells.py", "cells.json", "outputs.json"]
START = """import gc, os, sys, numpy as np
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
class Model:
    def __init__(self):
        self.weights = np.random.default_rng().random(8 << 20)  # token = "hf_AbCdEfGhIjKlMnOpQrStUvWxYz0123456789"
def score(net, x):
    return net.weights @ x"""
KEEPS_TWO = [
    START,
    "model = Model()\nmodel",
    "model = Model()",
    "score(model, np.ones(3))",
    "model = Model()",
    "del model\ngc.collect();",
]


def run_cells(whoholds, variables, *cells, options=None):
    """The text that each cell shows, and standard error. With `options`, under `whoholds run`."""
    (whoholds.cwd / "cells.json").write_text(json.dumps(cells))
    env = {**variables, "IPYTHONDIR": whoholds.cwd / "ipython"}
    if options is None:
        done = execute(RUN_CELLS, cwd=whoholds.cwd, env=env)
    else:
        done = whoholds.run(*RUN_CELLS, options=["--force", *options], env=env)
    assert done.returncode == 0, done.stderr
    return json.loads((whoholds.cwd / "outputs.json").read_text()), done.stderr
