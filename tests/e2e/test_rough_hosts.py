"""The rows of docs/faults.md that no other file tests: the program is unharmed, and the report is true."""

import fcntl
import os
import re
import select
import signal
import subprocess
import termios

import needs
import pytest
from harness import DEADLINE_S, MIB, TESTS, compile_program, detected, execute, gaps, marked_lines, read_report, started
from tiers import slow_except

NATIVE = TESTS / "programs/native/rough_hosts.c"
PYTHON = TESTS / "programs/rough_hosts.py"
COPIER = TESTS / "programs/native/copier.c"


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return compile_program(NATIVE, tmp_path_factory.mktemp("rough"))


def watch_unchanged(whoholds, *program, env=None):
    plain = execute(program, cwd=whoholds.cwd, env=env)
    assert plain.returncode == 0, f"it fails unwatched: {plain.stderr}"
    watched = whoholds.run(*program, options=["-q"], env=env)
    assert (watched.returncode, watched.stdout, watched.stderr) == (0, plain.stdout, plain.stderr)
    return read_report(whoholds.out)


def the_copy(report, source, level="confirmed"):
    """The one finding is the marked copy. Returns its site."""
    (finding,) = report["findings"]
    site = finding["sites"][0]
    assert (finding["kind"], finding["level"], site["file"]) == ("second_copy", level, str(source))
    assert {site["line"]} == marked_lines(source, " culprit")
    assert finding["bytes"] == pytest.approx(32 * MIB, rel=0.01)
    return site


def test_transparent_huge_pages(whoholds, native):
    needs.transparent_huge_pages()
    report = watch_unchanged(whoholds, native, "transparent")
    the_copy(report, NATIVE)
    assert report["peak"]["private"] == pytest.approx(64 * MIB, abs=6 * MIB)


@pytest.mark.parametrize("name", ["hugetlb", "untouched_hugetlb"])
def test_reserved_huge_pages(whoholds, native, name):
    needs.hugetlb()
    if name == "hugetlb":
        needs.reserved_huge_pages(64)
    report = watch_unchanged(whoholds, native, name)
    the_copy(report, NATIVE)
    assert "MAP_HUGETLB" in gaps(report)


def test_stack_ends_at_generated_code(whoholds, native):
    stack = the_copy(watch_unchanged(whoholds, native, "generated"), NATIVE)["stack"]
    assert [frame["function"] for frame in stack[-2:]] == ["HoldTwice", "(generated code)"]


def test_deep_stack_keeps_its_inner_frames(whoholds, python):
    stack = the_copy(watch_unchanged(whoholds, python, PYTHON, "recursion"), PYTHON)["stack"]
    assert sum(frame.get("file") == str(PYTHON) for frame in stack) == 256


def test_greenlets(whoholds, python):
    report = watch_unchanged(whoholds, python, PYTHON, "greenlets")
    the_copy(report, PYTHON)
    assert "hold() local original -> bytes" in report["findings"][0]["holders"]


@pytest.mark.slow
@pytest.mark.torch
def test_torch_compile(whoholds, python):
    """The program itself compares its results with those of eager mode."""
    (finding,) = detected(whoholds.watch(python, PYTHON, "compiled"))
    site = finding["sites"][0]
    assert (finding["kind"], finding["level"], finding["bytes"]) == ("second_copy", "confirmed", 32 * MIB)
    assert (site["file"], {site["line"]}) == (str(PYTHON), marked_lines(PYTHON, "# a graph begins"))


def test_inductors_files_are_not_blamed(whoholds, python):
    (finding,) = whoholds.watch(python, PYTHON, "generated")["findings"]
    site = finding["sites"][0]
    assert (site["file"], {site["line"]}) == (str(PYTHON), marked_lines(PYTHON, "# calls generated code"))


@pytest.mark.parametrize("inherited", [False, True])
def test_filter_that_denies_reads_leaves_copies_suspected(whoholds, native, inherited):
    needs.seccomp()
    report = watch_unchanged(whoholds, native, "deny", *([native, "plain"] if inherited else []))
    the_copy(report, NATIVE, "suspected")
    assert "process_vm_writev" in gaps(report)


def test_python_under_a_filter_that_denies_reads(whoholds, native, python):
    needs.seccomp()
    source = TESTS / "programs/copier.py"
    the_copy(watch_unchanged(whoholds, native, "deny", python, source), source, "suspected")


@pytest.mark.parametrize("then_exec", [False, True])
@pytest.mark.parametrize("name", ["kill", "trap"])
def test_filter_that_kills_ends_the_watch_and_not_the_program(whoholds, native, name, then_exec):
    needs.seccomp()
    report = watch_unchanged(whoholds, native, name, *([native, "plain"] if then_exec else []))
    assert (report["findings"], [process["ending"] for process in report["processes"]]) == ([], ["stopped"])
    assert "seccomp: a process set a filter that kills" in gaps(report)


def test_filter_that_kills_for_other_calls_changes_nothing(whoholds, native):
    needs.seccomp()
    the_copy(watch_unchanged(whoholds, native, "kill_another"), NATIVE)


def test_launcher_under_a_filter_that_kills(whoholds, native):
    needs.seccomp()
    done = execute([native, "kill", whoholds.command, "run", "-o", whoholds.out, native, "plain"])
    assert (done.returncode, done.stdout) == (0, "equal\n"), done.stderr
    assert "seccomp" in gaps(read_report(whoholds.out))


def test_existing_preload_sees_the_same_calls(whoholds, copier, tmp_path):
    env = {"LD_PRELOAD": compile_program(TESTS / "programs/native/counting_malloc.c", tmp_path, "-shared", "-fPIC")}
    assert execute([copier], env=env).stdout == "equal\n2 large blocks\n"
    the_copy(watch_unchanged(whoholds, "sh", "-c", f"'{copier}'; true", env=env), COPIER)


def sanitized(compiler, sanitizer, folder):
    needs.sanitizer(compiler, sanitizer)
    program = folder / "sanitized"
    source = TESTS / "programs/native/copier_with_thread.c"
    built = execute([compiler, "-O1", "-g", "-pthread", f"-fsanitize={sanitizer}", source, "-o", program])
    assert built.returncode == 0, built.stderr
    return program


@pytest.mark.parametrize("sanitizer", ["address", "leak"])
def test_child_with_a_shared_sanitizer_is_watched(whoholds, tmp_path, sanitizer):
    program = sanitized("gcc", sanitizer, tmp_path)
    the_copy(watch_unchanged(whoholds, "sh", "-c", f"'{program}'; exit"), COPIER)


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["address", "memory"])
def test_linked_sanitizer_hides_the_heap_and_the_report_says_so(whoholds, tmp_path, sanitizer):
    report = watch_unchanged(whoholds, sanitized("clang-19", sanitizer, tmp_path))
    assert report["findings"] == []
    assert "host memory: the program has a malloc of its own" in gaps(report)


@pytest.mark.parametrize("compiler", slow_except(["gcc", "clang-19"], "gcc"))
def test_thread_sanitizer_runs_unwatched(whoholds, tmp_path, compiler):
    assert "ThreadSanitizer" in gaps(watch_unchanged(whoholds, sanitized(compiler, "thread", tmp_path)))


@pytest.mark.parametrize(("then", "status"), [("true", 125), ("exit 3", 3), ("/bin/true; exit", 125)])
def test_deleted_output_folder(whoholds, python, then, status):
    # A later child makes the folder again.
    done = whoholds.run("sh", "-c", f'"$@" && {then}', "sh", python, PYTHON, "without_folder", env={"FOLDER": "out"})
    assert (done.returncode, done.stdout) == (status, f"{32 * MIB}\n")
    assert "was deleted while the program ran" in " ".join(done.stderr.split())
    assert "was deleted" in gaps(read_report(whoholds.out))


@pytest.mark.parametrize("installed", ["sigaction", "signal", "sysv_signal", "directly", "cancel"])
def test_handler_that_jumps_out(whoholds, tmp_path, installed):
    source = TESTS / "programs/native/jumping_handler.c"
    the_copy(watch_unchanged(whoholds, compile_program(source, tmp_path, "-fno-builtin"), installed), source)


def test_interpreters_handler_runs_during_events(whoholds, python):
    the_copy(watch_unchanged(whoholds, python, PYTHON, "ticking"), PYTHON)


def test_signal_during_the_snapshot_before_a_sleep_ends_that_sleep(whoholds, native):
    assert whoholds.run(native, "alarms").stdout == "interrupted\n" * 4


def test_signal_during_the_snapshot_before_a_sleep_reaches_the_interpreter(whoholds, python):
    needs.python_version(python, 3, 11)  # Earlier ones miss a signal that another thread takes.
    done = whoholds.run(python, PYTHON, "alarm")
    assert (done.returncode, done.stdout) == (0, "interrupted\n"), done.stderr


def test_killed_launcher_leaves_the_program_running_and_recording(whoholds, copier):
    script = f"echo ready; read word; '{copier}'"
    with started([whoholds.command, "run", "-o", whoholds.out, "sh", "-c", script]) as process:
        process.stdout.readline()
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert process.communicate("go\n", timeout=DEADLINE_S) == ("equal\n", "")
    assert whoholds("report", whoholds.out).returncode == 0
    report = read_report(whoholds.out)
    the_copy(report, COPIER)
    assert "whoholds run was killed" in gaps(report)


class Terminal:
    """The keyboard and the screen of a session."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.unread = ""

    def answer(self, keys, pattern):
        os.write(self.descriptor, keys.encode())
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.descriptor], [], [], DEADLINE_S)[0], f"no {pattern!r} in {self.unread!r}"
            self.unread += os.read(self.descriptor, 4096).decode(errors="replace")
        self.unread = self.unread[found.end() :]


def take_the_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A test run in the background inherits it as ignored.


def test_interpreter_at_a_terminal(whoholds, python):
    ours, theirs = os.openpty()
    setting = {
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        "preexec_fn": take_the_terminal,
        "env": {"PS1": "shell> ", "TERM": "dumb", "HISTFILE": "", "HOME": whoholds.cwd, "PYTHON_BASIC_REPL": 1},
    }
    with started(["bash", "--norc", "-i"], cwd=whoholds.cwd, **setting) as shell:
        terminal = Terminal(ours)
        try:
            terminal.answer("", "shell> ")
            terminal.answer(f"'{whoholds.command}' run -o out '{python}' -q\n", ">>> ")
            terminal.answer("import os, signal, time\n", ">>> ")
            terminal.answer("original = os.urandom(32 << 20); copy = bytearray(original); time.sleep(0.2)\n", ">>> ")
            terminal.answer("print('wait' + 'ing'); [time.sleep(1) for _ in range(600)]\n", "waiting")
            terminal.answer("\x03", r"(?s)KeyboardInterrupt.*>>> ")
            terminal.answer("\x1a", r"(?s)Stopped.*shell> ")
            terminal.answer("fg\n", "run -o out")
            terminal.answer("print(os.isatty(0), copy == original)\n", r"(?s)True True.*>>> ")
            terminal.answer("_ = signal.signal(signal.SIGWINCH, lambda *_: print(os.get_terminal_size()))\n", ">>> ")
            subprocess.run(["stty", "columns", "123"], stdin=theirs, check=True)
            terminal.answer("\n", "columns=123")
            terminal.answer("os._exit(5)\n", r"(?s)second copy.*shell> ")
            terminal.answer("exit\n", "exit")
            assert shell.wait(timeout=DEADLINE_S) == 5
        finally:
            if shell.poll() is None:
                shell.send_signal(signal.SIGHUP)  # It passes that on to its jobs.
            os.close(ours)
            os.close(theirs)
    (finding,) = read_report(whoholds.out)["findings"]
    assert "global copy -> bytearray" in finding["holders"]


def test_blank_objects_are_not_compared_pairwise(whoholds, python, tmp_path):
    needs.ptrace()
    count, log = 48, tmp_path / "reads"
    program = f"import time; kept = [b'\\0' * (1 << 18) for _ in range({count})]; time.sleep(0.3)"
    tracer = ["strace", "-f", "-qq", "-e", "trace=process_vm_writev", "-e", "raw=all", "-o", log]
    done = execute([*tracer, whoholds.command, "run", "-o", whoholds.out, python, "-c", program])
    assert (done.returncode, read_report(whoholds.out)["findings"]) == (0, []), done.stderr
    assert count < log.read_text().count("process_vm_writev(") < 30 * count


def test_greenlets_that_switch_while_memory_rises(whoholds, python):
    report = watch_unchanged(whoholds, python, TESTS / "programs/switching_greenlets.py")
    assert report["account"][0]["what"] == "objects"


def test_garbage_just_beyond_the_collecting_threads_stack(whoholds, python):
    report = watch_unchanged(whoholds, python, PYTHON, "garbage_beside_a_stack")
    assert report["findings"] == []
