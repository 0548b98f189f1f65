"""Runs the commands of docs/recipes.md as they stand there."""

import os
import re
import sys
from pathlib import Path

import pytest
from harness import CHECKOUT, execute, read_report
from notebooks import KEEPS_TWO, run_cells

pytest_plugins = ["cuda_rig"]
RECIPES = dict(re.findall(r"^## (.*?)$.*?^```\w+\n(.*?)^```", (CHECKOUT / "docs/recipes.md").read_text(), re.M | re.S))


def follow(whoholds, heading, **variables):
    (whoholds.cwd / "examples").symlink_to(CHECKOUT / "examples")
    path = os.pathsep.join([str(whoholds.command.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    return execute(["sh", "-ec", RECIPES[heading]], cwd=whoholds.cwd, env={"PATH": path, **variables})


def test_each_recipe_has_a_test():
    assert len(RECIPES) == 4


def test_a_server_whose_memory_climbs(whoholds):
    done = follow(whoholds, "A server whose memory climbs")
    assert done.returncode == 0, done.stderr
    assert re.search(r"where it is now\n.* \+[\d.]+ [MG]iB  global recent_queries -> deque", done.stdout)


@pytest.mark.torch
def test_out_of_memory_and_the_gate_and_the_view_of_a_gpu(whoholds, rig):
    done = follow(whoholds, "CUDA is out of memory", **rig.torch_environment)
    assert "whoholds: out of memory on cuda:0" in done.stderr
    assert "held by   global losses" in done.stderr
    (folder,) = whoholds.cwd.glob("whoholds-python-*")
    peak = read_report(folder)["devices"][0]["peak"]
    assert whoholds("report", "-q", "--fail-gpu-peak", str(peak), folder).returncode == 0
    over = whoholds("report", "-q", "--fail-gpu-peak", str(peak - 1), folder)
    assert over.returncode == 23
    assert re.match(r"The peak of cuda:0 is .*\n.*activations saved for backward", over.stderr)
    assert re.search(
        r"cuda:0 +peak .*█.*at the peak\n.*cuda:0: activations",
        whoholds("top", folder, env={"LC_ALL": "C.UTF-8"}).stdout,
        re.S,
    )


def test_a_notebook(whoholds, with_package):
    outputs, _ = run_cells(whoholds, with_package, *KEEPS_TWO, RECIPES["A notebook keeps a model that you deleted"])
    assert "kept as a cell's output" in outputs[-1]


def test_a_gate_in_ci(whoholds):
    done = follow(whoholds, "Fail CI when memory rises")
    assert done.returncode == 23, done.stderr
    assert "global recent_queries" in done.stderr
    assert "global recent_queries" in (whoholds.cwd / "comment.md").read_text()
