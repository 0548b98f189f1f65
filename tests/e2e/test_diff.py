"""whoholds diff, on real runs before and after a change."""

import json
import shutil

import pytest
from harness import MIB, Whoholds
from stored_runs import FAULTS, hostile_run, line_of, stored_run

MOVED_BY = 7


@pytest.fixture(scope="module")
def runs(command, python, tmp_path_factory):
    """Then the lines move, one cycle is fixed, another doubles, and a third appears."""
    whoholds = Whoholds(command, tmp_path_factory.mktemp("diff"))
    program = whoholds.cwd / "program.py"
    changed = "\n" * MOVED_BY + FAULTS.read_text().replace("(8 * MIB)", "(16 * MIB)")
    for name, text, faults in (
        ("before", FAULTS.read_text(), ["cycle", "ring", "copy"]),
        ("after", changed, ["cycle", "copy", "hostile"]),
    ):
        program.write_text(text)
        for folder, options in ((name, []), (f"{name}-bare", ["--no-source"])):
            assert whoholds("run", "--minor", "-o", folder, *options, "--", python, program, *faults).returncode == 0
    return whoholds


def diff_json(whoholds, *words):
    done = whoholds("diff", "--format=json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("suffix", ["", "-bare", "/report.json"])
def test_matches_findings_whose_lines_moved(runs, suffix):
    diff = diff_json(runs, "before" + suffix, "after" + suffix)
    functions = {each["status"]: (each["after"] or each["before"])["sites"][0]["function"] for each in diff["changes"]}
    assert functions == {"new": "hostile", "grown": "__init__", "fixed": "ring", "unchanged": "copy"}
    lines = [diff["changes"][-1][side]["sites"][0]["line"] for side in ("before", "after")]
    assert lines == [line_of("the copy"), line_of("the copy") + MOVED_BY]
    assert diff["added_bytes"] == pytest.approx((32 + 16) * MIB, rel=0.01)
    assert diff["peak_change"] == diff["after"]["peak"]["total"] - diff["before"]["peak"]["total"]


def test_text(runs):
    done = runs("diff", "before", "after")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[0].endswith("findings: 1 fixed, 1 new, 1 grown, 1 unchanged")
    assert "grown      cycle  16.0 MiB -> 32.0 MiB" in done.stdout
    assert f"program.py:{line_of('the copy') + MOVED_BY} (was program.py:{line_of('the copy')})" in done.stdout
    assert "\x1b" not in done.stdout and "\\x1b[2J" in done.stdout


def test_fails_only_over_what_was_added(runs):
    for after, limit, status in (("after", "40MiB", 23), ("after", "64MiB", 0), ("before-bare", "0", 0)):
        assert runs("diff", "--fail-over", limit, "before", after).returncode == status


def test_says_what_another_worker_costs(whoholds, command, python):
    folders = [stored_run(command, python, FAULTS, "workers", workers=count).folder for count in (1, 3)]
    diff = diff_json(whoholds, *folders)
    _, workers = diff["processes"]
    assert (workers["before"]["count"], workers["after"]["count"]) == (1, 3)
    assert 48 * MIB <= workers["after"]["uss"] <= workers["after"]["pss"] <= workers["after"]["rss"]
    assert diff["process_cost"]["bytes"] == pytest.approx(50 * MIB, rel=0.15)
    text = whoholds("diff", *folders).stdout
    assert "1 -> 3" in text and f"One more {diff['process_cost']['label']} changes the peak by +" in text


def test_a_failed_run_does_not_pass_for_a_fix(runs, python):
    assert runs("run", "-o", "crashed", "--", python, "-c", "b = bytearray(1 << 24); 1 / 0").returncode == 1
    assert "The run after failed" in runs("diff", "before", "crashed").stdout


def test_the_format_follows_the_files_name(whoholds, command, python):
    folder = hostile_run(command, python).folder
    for name, start in (("d.json", "{"), ("d.html", "<!doctype html>"), ("d.txt", "whoholds diff:")):
        assert whoholds("diff", folder, folder, "-o", name).stdout == ""
        assert (whoholds.cwd / name).read_text(encoding="utf-8").startswith(start)
    assert "--force" in whoholds("diff", folder, folder, "-o", "d.txt").stderr
    assert whoholds("diff", folder, folder, "-f", "-o", "d.txt").returncode == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:500], "not valid JSON at byte 501"),
        (lambda text: "[1, 2]", "not a report of whoholds"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "its schema is 2"),
        (lambda text: json.dumps(json.loads(text) | {"findings": [{"kind": 3}]}), "it is damaged: type must be"),
        (lambda text: json.dumps(json.loads(text) | {"processes": []}), "nothing was recorded"),
    ],
)
def test_a_bad_report_is_named(runs, tmp_path, spoil, message):
    (tmp_path / "bad.json").write_text(spoil((runs.cwd / "before/report.json").read_text()))
    done = runs("diff", "before", tmp_path / "bad.json")
    assert (done.returncode, done.stdout) == (125, "") and "bad.json" in done.stderr and message in done.stderr


def test_bad_words_are_named(runs, tmp_path):
    shutil.copytree(runs.cwd / "before", tmp_path / "raw", ignore=shutil.ignore_patterns("report.*"))
    for words, message in (
        (["before"], "two runs are needed"),
        (["before", "missing"], "cannot read missing"),
        (["before", tmp_path / "raw"], "write it with: whoholds report"),
        (["--format", "xml", "before", "after"], "'xml' is not text, markdown, json or html"),
    ):
        done = runs("diff", *words)
        assert done.returncode == 125 and message in done.stderr
