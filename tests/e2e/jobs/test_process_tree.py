"""One timeline and one peak for a tree of processes, and who each of them is."""

import pytest
from harness import MIB, TESTS, compile_program, execute, gaps, marked_lines, read_report

TREE = TESTS / "programs/worker_tree.py"


def labels(report):
    return sorted(process["label"] for process in report["processes"])


@pytest.mark.parametrize(("method", "count"), [("fork", 0), ("fork", 2), ("fork", 8), ("spawn", 2), ("forkserver", 2)])
def test_peak_is_the_kernels_summed_pss(whoholds, python, method, count):
    done = whoholds.run(python, TREE, method, str(count))
    report = read_report(whoholds.out)
    # The kernel's PSS leaves a share of the libraries to other programs, such as this test.
    total, libraries = report["peak"]["total"], report["peak"]["file"]
    assert total - libraries <= int(done.stdout) <= 1.05 * total
    assert report["peak"]["shared"] == pytest.approx(32 * MIB, rel=0.05)

    top = max(report["timeline"], key=lambda sample: sample["total"])
    assert (top["total"], top["seconds"]) == (report["peak"]["total"], report["peak_seconds"])
    times = [sample["seconds"] for sample in report["timeline"]]
    assert times == sorted(times)

    helpers = ["main", "resource tracker"] + ["fork server"] * (method == "forkserver")
    assert labels(report) == sorted(helpers + [f"worker {i}" for i in range(count)])
    for process in report["processes"]:
        base, peak, final = (process["usage"][moment] for moment in ("base", "peak", "final"))
        assert 0 < peak["uss"] <= peak["pss"] <= peak["rss"]
        assert all(max(base[figure], final[figure]) <= peak[figure] for figure in peak)
        if process["label"].startswith("worker") and method == "fork":
            # Its own 12 MiB and the 8 that it copied, beside 128 that it shares.
            assert peak["uss"] == pytest.approx(22 * MIB, rel=0.25)
            assert peak["rss"] > 140 * MIB
    assert ("peak PSS" in done.stderr) or count == 0


def test_peak_between_two_samples_is_kept(whoholds, python):
    spike = "import time; time.sleep(0.1); b'x' * (64 << 20); time.sleep(0.1)"
    report = whoholds.watch("sh", "-c", 'sleep 0.5 & "$0" -c "$1"; wait', python, spike)
    assert 64 * MIB < report["peak"]["private"] < 80 * MIB


def test_programs_in_turn_do_not_add_up(whoholds, python):
    hold = "import time; table = b'x' * (48 << 20); time.sleep(0.2)"
    report = whoholds.watch("sh", "-c", '"$0" -c "$1"; exec "$0" -c "$1"', python, hold)
    assert 48 * MIB < report["peak"]["private"] < 64 * MIB
    assert [process["label"] for process in report["processes"] if process["parent"] is None] == ["main", "main"]


def test_without_the_launcher_the_sum_is_an_estimate(whoholds, python):
    env = {"LD_PRELOAD": whoholds.library, "WHOHOLDS_OUTPUT": whoholds.out}
    kernel = int(execute([python, TREE, "spawn", "2"], env=env).stdout)
    assert whoholds("report", "out").returncode == 0
    report = read_report(whoholds.out)
    assert "their sum is an estimate" in gaps(report)
    assert report["peak"]["total"] == pytest.approx(kernel, rel=0.15)


def test_child_with_a_half_changed_library_is_listed(whoholds, tmp_path):
    done = whoholds.run(compile_program(TESTS / "programs/native/torn_forks.c", tmp_path))
    assert done.returncode == 0, done.stderr
    report = read_report(whoholds.out)
    assert {int(pid) for pid in done.stdout.split()} <= {process["pid"] for process in report["processes"]}
    assert "forked while another thread was inside the library" in gaps(report)


@pytest.mark.slow
@pytest.mark.torch
def test_batches_are_followed_from_workers_to_the_trainer(whoholds, python):
    source = TESTS / "programs/loader.py"
    report = whoholds.watch(python, source, "fork")
    assert labels(report) == ["DataLoader worker 0"] * 2 + ["DataLoader worker 1"] * 2 + ["main"]
    (segments,) = report["segments"]
    assert (segments["made_by"], segments["received_by"]) == (["DataLoader worker 0", "DataLoader worker 1"], ["main"])
    batch = 4 * 3 * 128 * 128 * 4
    assert (segments["count"], segments["bytes"]) == (24, pytest.approx(24 * batch, rel=0.01))
    assert batch <= segments["most_at_once"] <= 6 * batch
    assert {site["line"] for site in segments["sites"] if site["role"] == "received"} == marked_lines(source)
    assert report["findings"] == []
