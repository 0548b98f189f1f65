"""A gate that could not see does not pass, and one that missed nothing of its size does."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import needs
import pytest
from harness import MIB, TESTS, compile_program, execute, read_report, started

GATED = TESTS / "programs/gated.py"
COPIER = TESTS / "programs/native/copier.c"
GATE = ["-q", "--fail-over", "1MiB"]


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    """Statically linked programs, by name."""
    folder = tmp_path_factory.mktemp("static")
    (folder / "small.c").write_text("#include <unistd.h>\nint main() { return usleep(20000); }")
    sources = [COPIER, TESTS / "programs/native/starter.c", folder / "small.c"]
    return {source.stem: compile_program(source, folder, "-static") for source in sources}


def assert_blind(done, cause):
    assert done.returncode == 125, done.stderr
    (line,) = done.stderr.splitlines()
    assert re.search(cause, line), line


def assert_passes(done):
    assert (done.returncode, done.stderr) == (0, "")


def test_static_launcher(whoholds, static, copier):
    assert_blind(whoholds.run(static["starter"], "execvp", copier, options=GATE), "statically linked")
    assert_blind(whoholds("report", *GATE, "out"), "statically linked")
    (process,) = read_report(whoholds.out)["unwatched"]
    assert process["peak"] > 64 * MIB


@pytest.mark.parametrize("script", ['"$0"; exit', 'exec "$0"', 'env -i "$0"; exit'])
def test_large_unwatched_child(whoholds, static, script):
    program = ["sh", "-c", script, static["copier"]]
    assert_blind(whoholds.run(*program, options=GATE), r"copier \(pid \d+, peak 6\d MiB\).*statically linked")
    assert_passes(whoholds("report", "-q", "--fail-over", "100MiB", "out"))


def test_findings_come_before_blindness_and_count_towards_it(whoholds, static, copier):
    program = ["sh", "-c", '"$0"; "$1"', static["copier"], copier]
    assert whoholds.run(*program, options=GATE).returncode == 23
    assert_blind(whoholds("report", "-q", "--fail-over", "80MiB", "out"), "statically linked")
    assert_passes(whoholds("report", "-q", "--fail-over", "110MiB", "out"))


def test_failed_program_keeps_its_status(whoholds, static):
    assert whoholds.run(static["copier"], "3", options=GATE).returncode == 3


@pytest.mark.parametrize(("blocks", "cause"), [(8, "unreadable, since it is empty"), (80, "could not grow")])
def test_limit_on_file_size(whoholds, python, blocks, cause):
    program = "import time; blocks = [bytearray(b'x') * (1 << 16) for _ in range(2000)]; time.sleep(0.3)"
    done = whoholds.run("bash", "-c", f'ulimit -f {blocks}; "$@"', "bash", python, "-c", program, options=GATE)
    assert_blind(done, cause)


@pytest.mark.parametrize("job", ["copier", "static copier", pytest.param("sleeper", marks=pytest.mark.slow)])
def test_job_in_the_background(whoholds, static, python, tmp_path, job):
    # Each waits until the test ends it, so none can finish while whoholds waits for it.
    source = tmp_path / "stays.c"
    source.write_text(f'#include <unistd.h>\n#define usleep(time) pause()\n#include "{COPIER}"')
    flags = ["-static"] * (job == "static copier")
    program = ["sleep", "600"] if job == "sleeper" else [compile_program(source, tmp_path, *flags)]
    done = whoholds.run("bash", "-c", '"$@" >/dev/null 2>&1 & echo $!', "bash", *program, options=GATE)
    os.kill(int(done.stdout), signal.SIGKILL)
    assert_blind(done, rf"\(pid {int(done.stdout)}\) still ran")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--verify=off", "--verify off"),
        ("--snapshot-budget=off", "budget off"),
        ("--snapshot-budget=1ms", "budget"),
        ("--min-size=64MiB", "--min-size"),
    ],
)
def test_option_that_turns_evidence_off(whoholds, python, option, cause):
    assert_blind(whoholds.run(python, GATED, "once", options=[*GATE, option]), cause)
    assert_passes(whoholds("report", "-q", "--fail-over", "100MiB", "out"))


@pytest.mark.parametrize(("name", "cause"), [("deny", "process_vm_writev"), ("kill", "filter")])
def test_seccomp_filter(whoholds, tmp_path, name, cause):
    needs.seccomp()
    program = compile_program(TESTS / "programs/native/rough_hosts.c", tmp_path)
    assert_blind(whoholds.run(program, name, options=GATE), cause)


@pytest.mark.slow
def test_large_unwatched_child_in_a_long_run(whoholds, static):
    script = f"for i in $(seq 60); do env {static['small']}; [ $i = 30 ] && env {static['copier']}; done; sleep 33"
    assert_blind(whoholds.run("sh", "-c", script, options=GATE), "statically linked")


def test_fork_under_a_raw_filter(whoholds, tmp_path):
    needs.seccomp()
    program = compile_program(TESTS / "programs/native/filters.c", tmp_path)
    assert_blind(whoholds.run(program, "raw_child_early", "none", options=GATE), "seccomp filter")


def test_cut_recording(whoholds, copier):
    whoholds.watch(copier)
    (recording,) = whoholds.out.glob("*.whoholds")
    os.truncate(recording, 400)
    assert_blind(whoholds("report", *GATE, "out"), "cut at byte 400")


@pytest.mark.parametrize("start", [bytes(512), b"junk" * 128], ids=["zeros", "junk"])
def test_unreadable_recording_among_others_keeps_the_report(whoholds, copier, start):
    whoholds.watch("sh", "-c", '"$0"; exit', copier)
    before = (whoholds.out / "report.json").read_bytes()
    (pid,) = read_report(whoholds.out)["findings"][0]["pids"]
    (recording,) = whoholds.out.glob(f"*-{pid}-0.whoholds")
    with recording.open("r+b") as file:
        file.write(start)
    assert_blind(whoholds("report", *GATE, "out"), recording.name)
    assert (whoholds.out / "report.json").read_bytes() == before
    assert_blind(whoholds("report", *GATE, "-o", "elsewhere", "out"), "cannot be checked")


@pytest.mark.parametrize(("what", "cause"), [("out", "was deleted"), ("out/*.whoholds", "left no recording")])
def test_deleted_recordings(whoholds, copier, what, cause):
    assert_blind(whoholds.run("sh", "-c", f'"$0"; rm -r {what}; exec true', copier, options=GATE), cause)


def test_run_in_progress(whoholds):
    with started([whoholds.command, "run", "-q", "-o", whoholds.out, "sh", "-c", "echo; read word"]) as process:
        process.stdout.readline()
        assert_blind(whoholds("report", *GATE, "out"), "in progress")
        process.communicate("\n")


def test_attach(whoholds, python):
    needs.ptrace_of_any_process()
    with started([python, "-c", "data = bytearray(b'x') * (32 << 20); print(flush=True); input()"]) as host:
        host.stdout.readline()
        attach = ["attach", *GATE, "-f", "-o", "out", "-d", "0", str(host.pid)]
        assert_blind(whoholds(*attach, "--verify=off"), "--verify off")
        assert_passes(whoholds(*attach))
        host.communicate("\n")


def test_program_that_another_run_watches(whoholds, copier):
    done = whoholds.run(whoholds.command, "run", "-q", "-o", "inner", copier, options=GATE)
    assert_blind(done, "another whoholds run")


def test_diff(whoholds, static):
    for folder, program in (("clear", static["small"]), ("blind", static["copier"])):
        assert whoholds("run", "-o", folder, "sh", "-c", '"$0"; exit', program).returncode == 0
    assert_blind(whoholds("diff", "--fail-over", "1MiB", "clear", "blind"), "statically linked")
    assert_passes(whoholds("diff", "--fail-over", "1MiB", "blind", "clear"))


@pytest.mark.parametrize("name", ["helper", "spawned_pool", "killed_workers"])
def test_healthy_program_passes(whoholds, python, static, name):
    assert_passes(whoholds.run(python, GATED, name, static["small"], options=["-q", "--fail-over", "0"]))
    report = read_report(whoholds.out)
    assert report["blind_spots"] == []
    assert sum(process["program"] == str(static["small"]) for process in report["unwatched"]) == 20 * (name == "helper")


def test_millions_of_records_pass(whoholds, python):
    code = "import os; rows = [{'id': i, 'tags': [i]} for i in range(2_000_000)]; data = os.urandom(32 << 20)"
    assert_passes(whoholds.run(python, "-c", code, options=GATE))


def test_emptied_environment_hides_nothing(whoholds, copier):
    assert whoholds.run("env", "-i", copier, options=GATE).returncode == 23


@pytest.fixture(scope="module")
def future_python(tmp_path_factory):
    """This interpreter, with a version that whoholds does not know: its command and its variables."""
    version = sys.version.split()[0].encode()
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/libpython3" in line}
    original = Path(next(iter(mapped), sys.executable)).resolve()
    copy = Path(shutil.copy(original, tmp_path_factory.mktemp("future")))
    copy.write_bytes(original.read_bytes().replace(version + b"\0", b"3.99" + version[4:] + b"\0"))
    variables = {"PYTHONHOME": sys.base_prefix, "PYTHONPATH": Path(pytest.__file__).parent.parent}
    return (sys.executable, {"LD_PRELOAD": copy, **variables}) if mapped else (copy, variables)


def test_unsupported_interpreter(whoholds, future_python):
    python, variables = future_python
    assert_blind(whoholds.run(python, GATED, "once", options=GATE, env=variables), r"Python 3\.99\S* is not supported")


def test_marker_on_an_unsupported_interpreter(future_python, with_package, tmp_path):
    python, variables = future_python
    (tmp_path / "test_it.py").write_text(
        "import pytest\n"
        "@pytest.mark.no_cycle\ndef test_cycle():\n    ring = [bytearray(32 << 20)]\n    ring.append(ring)\n"
        "@pytest.mark.no_second_copy\n@pytest.mark.no_leftovers\ndef test_others():\n    bytearray(32 << 20)\n"
    )
    variables = {**variables, **with_package, "PYTHONPATH": f"{with_package['PYTHONPATH']}:{variables['PYTHONPATH']}"}
    plugin = ["-m", "pytest", "-p", "no:whoholds", "-p", "whoholds.pytest_plugin"]
    done = execute([python, *plugin], cwd=tmp_path, env=variables)
    assert "1 failed, 1 passed" in done.stdout, done.stdout + done.stderr
    assert re.search(r"test_cycle _+\nwhoholds cannot judge this test: .*Python 3\.99\S* is not supported", done.stdout)
