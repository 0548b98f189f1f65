"""Each mistake gives a message that names its cause and the documented status, and destroys nothing."""

import os
import resource
import shutil

import needs
import pytest
from harness import execute, gaps, read_report


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_fails(done, status, *causes):
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    for cause in causes:
        assert cause in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "Usage"),
        (["python", "train.py"], "whoholds run -- PROGRAM"),
        (["run"], "no program"),
        (["run", "--"], "no program"),
        (["run", "-o"], "-o needs a value"),
        (["run", "-o", "--", "echo"], "--output needs a value"),
        (["run", "--output=", "env", "echo"], "--output needs a value"),
        (["run", "-o", "", "echo"], "--output: the path is empty"),
        (["run", "--fast", "--", "echo"], "no option --fast"),
        (["run", "--min-size", "big", "--", "echo"], "--min-size: 'big' is not a size"),
        (["run", "--min-size=1k", "--", "echo"], "the least is 4 KiB"),
        (["run", "--fail-over", "-1", "--", "echo"], "--fail-over: '-1' is not a size"),
        (["run", "--min-finding", "1,5GB", "--", "echo"], "comma"),
        (["run", "--verify", "some", "--", "echo"], "sampled, full and off"),
        (["run", "--suppressions", "absent", "--", "echo"], "absent: No such file"),
        (["run", "--suppressions", ".", "--", "echo"], "Is a directory"),
        (["run", "-o", "/dev/null/out", "--", "echo"], "/dev/null/out: Not a directory"),
        (["report"], "no folder"),
        (["report", "absent"], "absent: No such file"),
        (["report", "."], "holds no recording"),
        (["report", ".", "--verify=full"], "no option --verify"),
        (["doctor", "python3"], "--python"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_command_line(whoholds, tmp_path, words, cause):
    assert_fails(whoholds(*words), 125, cause)
    assert contents(tmp_path) == {}


def test_bad_variable(whoholds):
    assert_fails(whoholds.run("echo", env={"WHOHOLDS_FAIL_OVER": "lots"}), 125, "WHOHOLDS_FAIL_OVER: 'lots'")


def test_bad_suppression_stops_the_run_before_it_starts(whoholds, tmp_path):
    (tmp_path / "rules").write_text("# known\nsecnd_copy:loader.py\n")
    assert_fails(whoholds.run("echo", options=["--suppressions", "rules"]), 125, "rules: line 2", "second_copy")
    assert not whoholds.out.exists()


@pytest.mark.parametrize(
    ("program", "content", "mode", "status", "cause"),
    [
        ("no-such-program", None, 0, 127, "not found on PATH"),
        ("./absent", None, 0, 127, "No such file"),
        ("/", None, 0, 126, "Is a directory"),
        ("./plain", b"#!/bin/sh\n", 0o644, 126, "Permission denied"),
        ("./garbage", b"\x7fELF\0\0\0", 0o755, 126, "Exec format error"),
        ("./orphan", b"#!/bin/sh\r\n", 0o755, 126, "interpreter /bin/sh\\x0d is missing"),
    ],
)
def test_program_that_cannot_start(whoholds, tmp_path, program, content, mode, status, cause):
    if content:
        (tmp_path / program).write_bytes(content)
        (tmp_path / program).chmod(mode)
    whoholds.watch("true")
    before = contents(tmp_path)
    for options in ([], ["-o", "new/nested"], ["-o", "out", "--force"]):
        assert_fails(whoholds("run", *options, "--", program), status, program, cause)
        assert contents(tmp_path) == before


def test_occupied_folder_is_refused(whoholds):
    whoholds.watch("true")
    before = contents(whoholds.out)
    assert_fails(whoholds.run("echo"), 125, "already holds a recording", "--force")
    assert contents(whoholds.out) == before


def test_force_unlinks_only_our_files(whoholds, tmp_path):
    whoholds.watch("true")
    (old,) = whoholds.out.glob("*.whoholds")
    (tmp_path / "still open").hardlink_to(old)
    old_bytes = old.read_bytes()
    (whoholds.out / "notes.txt").write_text("mine")
    (whoholds.out / "report.html").unlink()
    (whoholds.out / "report.html").symlink_to("notes.txt")

    assert [process["command"] for process in whoholds.watch("echo")["processes"]] == [["echo"]]
    assert (tmp_path / "still open").read_bytes() == old_bytes
    assert (whoholds.out / "notes.txt").read_text() == "mine"
    assert not [path for path in whoholds.out.iterdir() if path.is_dir()]


def test_somebody_elses_report_is_not_overwritten(whoholds, tmp_path):
    whoholds.watch("true")
    (tmp_path / "report.json").write_text('{"tests": 3}')
    assert_fails(whoholds("run", "-o", ".", "echo"), 125, "report.json")
    assert_fails(whoholds("report", "out", "-o", "."), 125, "report.json is not from whoholds")
    assert (tmp_path / "report.json").read_text() == '{"tests": 3}'


def test_unwritable_folder(whoholds):
    # Not even root can create a file in /proc.
    assert_fails(whoholds("run", "-o", "/proc", "echo"), 125, "cannot write /proc/")


def test_missing_library(whoholds, tmp_path):
    lonely = shutil.copy(whoholds.command, tmp_path)
    assert_fails(execute([lonely, "run", "echo"], cwd=tmp_path), 125, "libwhoholds.so is missing")


@pytest.fixture
def on_small_disk(whoholds, tmp_path):
    """Runs a shell script with a 4 MiB file system at ./disk, in a mount namespace of its own."""
    needs.mounts()
    (tmp_path / "disk").mkdir()

    def run(script):
        mount = "mount -t tmpfs -o size=4m none disk"
        shell = ["unshare", "--map-root-user", "--mount", "sh", "-c", f"{mount} && {script}", whoholds.command]
        return execute(shell, cwd=tmp_path)

    return run


def test_disk_full_from_the_start(on_small_disk):
    done = on_small_disk('cat /dev/zero >disk/fill 2>&-; "$0" run -o disk/out echo ran; echo $?; ls disk')
    assert done.stdout == "125\nfill\n"
    assert "No space left on device" in done.stderr


@pytest.mark.parametrize(("program_status", "status"), [(0, 125), (3, 3)])
def test_disk_fills_during_the_run(on_small_disk, copier, program_status, status):
    done = on_small_disk(f"\"$0\" run -o disk/out sh -c 'cat /dev/zero >disk/fill 2>&-; {copier} {program_status}'")
    assert (done.returncode, done.stdout) == (status, "equal\n")
    assert "whoholds: peak" in done.stderr
    assert "No space left on device" in done.stderr


def test_failed_write_keeps_the_old_report(whoholds):
    whoholds.watch("true")
    before = contents(whoholds.out)
    done = whoholds("report", "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert_fails(done, 125, "report.json: File too large")
    assert contents(whoholds.out) == before


def test_cut_recording_yields_what_is_readable(whoholds, copier):
    whoholds.watch(copier)
    (recording,) = whoholds.out.glob("*.whoholds")
    os.truncate(recording, 5000)
    done = whoholds("report", "out")
    assert done.returncode == 0, done.stderr
    assert recording.name in done.stderr
    assert recording.name in gaps(read_report(whoholds.out))


@pytest.mark.parametrize("length", [0, 5, 100])
def test_recording_without_a_header_changes_nothing(whoholds, copier, length):
    whoholds.watch(copier)
    (recording,) = whoholds.out.glob("*.whoholds")
    os.truncate(recording, length)
    before = contents(whoholds.out)
    assert_fails(whoholds("report", "out"), 125, recording.name)
    assert contents(whoholds.out) == before


def test_file_that_is_no_recording(whoholds):
    whoholds.watch("true")
    (good,) = whoholds.out.glob("*.whoholds")
    (whoholds.out / "junk.whoholds").write_text("something else entirely")
    assert whoholds("report", "out").returncode == 0
    assert "junk.whoholds: it is not a whoholds recording" in gaps(read_report(whoholds.out))

    good.unlink()
    before = contents(whoholds.out)
    assert_fails(whoholds("report", "out"), 125, "junk.whoholds: it is not a whoholds recording")
    assert contents(whoholds.out) == before


def test_damaged_run_record(whoholds):
    whoholds.watch("true")
    (whoholds.out / "whoholds-run.json").write_text('{"command": 3')
    assert whoholds("report", "out").returncode == 0
    assert "whoholds-run.json is damaged" in gaps(read_report(whoholds.out))
