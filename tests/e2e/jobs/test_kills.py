"""Programs that are killed, by a signal or by the OOM killer, and launchers that die with them."""

import os
import random
import signal
import struct
import time
from pathlib import Path

import needs
import pytest
from harness import DEADLINE_S, MIB, TESTS, compile_program, execute, gaps, marked_lines, read_report, started

SOURCE = TESTS / "programs/growing.py"
BLOCK_RECORD = 9
CHANGING, LIVE = 1, 2


def recorded_blocks(path):
    """The address and size of each live block, by docs/recording.md."""
    data = path.read_bytes()
    at, committed = struct.unpack_from("<IQ", data, 12)
    blocks = set()
    while at < committed:
        kind, fixed, tail = struct.unpack_from("<III", data, at)
        if kind == BLOCK_RECORD:
            blocks.add(struct.unpack_from("<QQ", data, at + 24))
        at += (16 + fixed + tail + 7) // 8 * 8
    return {(address, size) for address, size in blocks if size}


def test_kill_at_any_moment_leaves_every_live_block(whoholds, tmp_path):
    program = compile_program(TESTS / "programs/native/block_ledger.c", tmp_path)
    moments = random.Random(6)
    counts = set()
    for attempt in range(100):
        out = tmp_path / str(attempt)
        with started(
            [program, tmp_path / "ledger"], env={"LD_PRELOAD": whoholds.library, "WHOHOLDS_OUTPUT": out}
        ) as run:
            run.stdout.readline()
            time.sleep(moments.random() ** 2 * 0.03)
            run.kill()
            run.wait()
        slots = list(struct.iter_unpack("<QQQ", (tmp_path / "ledger").read_bytes()))
        live = {(address, size) for state, address, size in slots if state == LIVE}
        recorded = recorded_blocks(*out.glob("*.whoholds"))
        assert live <= recorded, attempt
        assert len(recorded - live) <= sum(state == CHANGING for state, _, _ in slots), attempt

        assert whoholds("report", "-q", out).returncode == 0
        report = read_report(out)
        assert "could not be read" not in gaps(report)
        (process,) = report["unfinished"]
        assert process["live_blocks"] == len(recorded)
        assert process["live_bytes"] <= min(sum(size for _, size in recorded), report["peak"]["total"])
        counts.add(len(live))
    assert len(counts) > 10


def assert_shards_are_named(process, marker, at_least):
    line = process["live"][0]
    assert {line["sites"][0]["line"]} == marked_lines(SOURCE, f"# {marker}")
    assert line["bytes"] >= at_least
    assert "local shards" in process["holders"][0]["holders"][0]
    assert process["holders"][0]["bytes"] >= at_least * 0.9


def waiting(whoholds, python):
    return started([whoholds.command, "run", "-o", whoholds.out, "--", python, SOURCE, "waits"])


def test_killed_program_is_reported(whoholds, python):
    with waiting(whoholds, python) as run:
        os.kill(int(run.stdout.readline()), signal.SIGKILL)
        _, summary = run.communicate(timeout=DEADLINE_S)
    assert run.returncode == -signal.SIGKILL
    (process,) = read_report(whoholds.out)["unfinished"]
    assert process["state"] == "killed"
    assert_shards_are_named(process, "waits", 24 * MIB)
    assert "was killed" in summary
    assert "local shards" in summary


def test_report_while_running_and_after_the_launcher_is_killed_too(whoholds, python):
    with waiting(whoholds, python) as run:
        run.stdout.readline()
        assert whoholds("report", "out").returncode == 0
        running = read_report(whoholds.out)
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
    assert "still in progress" in gaps(running)
    assert whoholds("report", "out").returncode == 0
    dead = read_report(whoholds.out)
    assert "whoholds run was killed" in gaps(dead)
    for report in (running, dead):
        assert report["exit"] == {"code": None, "signal": None}
        assert report["peak"]["private"] > 24 * MIB
        assert report["timeline"]
        assert_shards_are_named(report["unfinished"][0], "waits", 24 * MIB)


@pytest.fixture
def limited():
    """The words that run a command in a new cgroup of 160 MiB, inside the test's own."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in groups:
        parent, limit, swap = f"/sys/fs/cgroup/memory{groups['memory']}", "memory.limit_in_bytes", "memory.swappiness"
    else:
        parent, limit, swap = f"/sys/fs/cgroup{groups.get('', '')}", "memory.max", "memory.swap.max"
    needs.memory_cgroup(parent, limit)
    group = Path(parent, f"whoholds-test-{os.getpid()}")
    group.mkdir()
    try:
        (group / limit).write_text(str(160 * MIB))
        if (group / swap).exists():
            (group / swap).write_text("0")
        yield ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group]
    finally:
        group.rmdir()


@pytest.mark.parametrize(("scenario", "label", "status"), [("fills", "main", -9), ("worker_fills", "worker 0", 0)])
def test_oom_killer(whoholds, python, limited, scenario, label, status):
    # The budget is spent at once, so only the limit calls for the late snapshots.
    run = [whoholds.command, "run", "-o", whoholds.out, "--snapshot-budget", "1ms", "--", python, SOURCE, scenario]
    done = execute([*limited, *run])
    assert done.returncode == status, done.stderr
    report = read_report(whoholds.out)
    process = report["unfinished"][0]
    assert (process["label"], process["state"], process["limit"]) == (label, "oom_killed", 160 * MIB)
    assert_shards_are_named(process, "fills", 110 * MIB)
    assert any("of the cgroup's 160 MiB" in row["why"] for row in report["coverage"])
    assert "ended by the OOM killer near a limit of 160 MiB" in done.stderr
