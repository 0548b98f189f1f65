"""The suite's own rules: which skips are allowed, and which tests are quick."""

import re
import sys

from harness import TESTS, execute

SKIPS = """
import sys, needs, pytest
def test_need_is_met(): needs.python_version(sys.executable, 3, 0)
def test_need_is_not_met(): needs.python_version(sys.executable, 99, 0)
def test_call(): pytest.skip("the download failed")
@pytest.mark.skipif(True, reason="not today")
def test_marker(): pass
@pytest.mark.xfail
def test_xfail(): assert False
"""
TIERS = """
import pytest, tiers
pytestmark = pytest.mark.slow
def test_slow(): pass
@pytest.mark.quick
def test_quick(): pass
"""
SAMPLE = """
import pytest, tiers
@pytest.mark.parametrize("name", tiers.slow_except("ab", "a"))
def test_sample(name): pass
"""


def run_pytest(folder, texts, *arguments):
    for number, text in enumerate(texts):
        (folder / f"test_{number}.py").write_text(text)
    plugins = ["-p", "needs", "-p", "tiers", "-p", "no:whoholds"]
    done = execute(
        [sys.executable, "-B", "-m", "pytest", "-v", *plugins, *arguments], cwd=folder, env={"PYTHONPATH": TESTS}
    )
    return done, dict(re.findall(r"^\S+::test_(\S+) ([A-Z]+)", done.stdout, re.M))


def test_only_an_unmet_need_skips(tmp_path):
    done, outcomes = run_pytest(tmp_path, [SKIPS])
    assert done.returncode == 1
    assert outcomes == {
        "need_is_met": "PASSED",
        "need_is_not_met": "SKIPPED",
        "call": "FAILED",
        "marker": "ERROR",
        "xfail": "FAILED",
    }


def test_a_skipped_file_fails(tmp_path):
    done, _ = run_pytest(tmp_path, ["import pytest; pytest.importorskip('no_such_module')", SAMPLE])
    assert done.returncode != 0
    assert "Only tests/needs.py may skip" in done.stdout


def test_quick_leaves_out_the_slow_tests(tmp_path):
    assert set(run_pytest(tmp_path, [TIERS, SAMPLE], "--quick")[1]) == {"quick", "sample[a]"}
    assert set(run_pytest(tmp_path, [TIERS, SAMPLE])[1]) == {"quick", "slow", "sample[a]", "sample[b]"}
