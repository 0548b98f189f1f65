"""Steady growth, folders that level off, and the progress of a slow report."""

import contextlib
import os

import pytest
from harness import DEADLINE_S, MIB, TESTS, marked_lines, read_report, started

SOURCE = TESTS / "programs/growing.py"
HOLDERS = {"small_objects": "local trainer -> .log", "one_buffer": "local history", "large_blocks": "local history"}
CLEAN = ["clean_bounded", "clean_loaded_then_used"]


@pytest.fixture(scope="module")
def reports(command, python, tmp_path_factory):
    """They mostly sleep, so they run together."""
    folder = tmp_path_factory.mktemp("growing")
    with contextlib.ExitStack() as stack:
        runs = {
            name: stack.enter_context(started([command, "run", "-o", name, "--", python, SOURCE, name], cwd=folder))
            for name in [*HOLDERS, *CLEAN, "epochs", "shards"]
        }
        for run in runs.values():
            _, errors = run.communicate(timeout=DEADLINE_S)
            assert run.returncode == 0, errors
    return {name: (read_report(folder / name), folder / name) for name in runs}


@pytest.mark.slow
@pytest.mark.parametrize("name", HOLDERS)
def test_steady_growth_names_its_holder(reports, name):
    (finding,) = (f for f in reports[name][0]["findings"] if f["kind"] == "retained")
    assert finding["level"] == "suspected"
    assert "still growing" in finding["detail"]
    assert HOLDERS[name] in finding["holders"][0]
    # A buffer that is rebuilt is there twice at each step.
    assert finding["bytes"] == pytest.approx((50 if name == "one_buffer" else 25) * MIB, rel=0.3)
    assert marked_lines(SOURCE, f"# {name}") <= {site["line"] for site in finding["sites"]}


@pytest.mark.slow
@pytest.mark.parametrize("name", CLEAN)
def test_growth_that_ends_is_no_finding(reports, name):
    assert reports[name][0]["findings"] == []


@pytest.mark.slow
def test_repeated_workers_are_pruned_but_a_faulty_one_stays(reports):
    report, folder = reports["epochs"]
    kept = len(list(folder.glob("*.whoholds")))
    assert kept < 40
    assert any(row["why"].startswith(f"{81 - kept} recordings showed nothing") for row in report["coverage"])
    (finding,) = report["findings"]
    assert {finding["sites"][0]["line"]} == marked_lines(SOURCE, "# epochs")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["epochs", "shards"])
def test_pruning_leaves_the_peak_explained(reports, name):
    peak = reports[name][0]["peak"]
    assert peak["unattributed"] < peak["total"] / 10


@pytest.mark.slow
def test_a_worker_that_differs_only_in_its_finding_stays(reports):
    report, folder = reports["shards"]
    assert len(list(folder.glob("*.whoholds"))) < 40
    (finding,) = report["findings"]
    assert (finding["kind"], {finding["sites"][0]["line"]}) == ("retained", marked_lines(SOURCE, "# shards"))


@pytest.mark.slow
def test_a_worker_that_loads_another_checkpoint_stays(reports):
    names = {os.path.basename(row["path"]) for row in reports["epochs"][0]["files"]}
    assert names == {"step40.safetensors", "step60.safetensors"}


def test_slow_report_shows_progress(whoholds):
    whoholds.watch("true")
    # A pipe in place of the run's record holds the report up for as long as the test wants.
    record = whoholds.out / "whoholds-run.json"
    text = record.read_text()
    record.unlink()
    os.mkfifo(record)
    with started([whoholds.command, "report", whoholds.out]) as report:
        assert report.stderr.readline().startswith("whoholds: reading the recordings")
        record.write_text(text)
        assert "no findings" in report.stderr.read()
        assert report.wait() == 0
