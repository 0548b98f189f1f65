"""`whoholds run` stands in for the program: same inheritance, same signals, same ending."""

import fcntl
import os
import resource
import shutil
import signal
import termios
from pathlib import Path

import needs
import pytest
from harness import TESTS, Whoholds, blocks_seen, compile_program, execute, gaps, read_report, started

SIGNAL_LOG = TESTS / "programs/signal_log.py"


@pytest.fixture(scope="module")
def inheritance(tmp_path_factory):
    return compile_program(TESTS / "programs/native/inheritance.c", tmp_path_factory.mktemp("inheritance"))


def start(whoholds, *program, **popen):
    return started([whoholds.command, "run", "-q", "-o", whoholds.out, "--", *program], **popen)


def masked(done):
    """The ending and the output, with variables' values hashed so that a failure prints no secret."""
    parts = (line.partition("=") for line in done.stdout.splitlines())
    return [done.returncode, *(f"{name}={hash(value)}" if value else name for name, _, value in parts)]


def test_streams_and_status_are_the_programs(whoholds):
    done = whoholds.run("sh", "-c", "cat; echo warning >&2; exit 7", options=["-q"], input="data")
    assert (done.returncode, done.stdout, done.stderr) == (7, "data", "warning\n")
    assert read_report(whoholds.out)["exit"] == {"code": 7, "signal": None}


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE])
def test_dies_by_the_programs_signal(whoholds, copier, number):
    assert whoholds.run(copier, str(-number)).returncode == -number
    report = read_report(whoholds.out)
    assert report["exit"] == {"code": None, "signal": number}
    assert blocks_seen(report)


def test_leaves_no_core_of_its_own(whoholds):
    def allow_cores():
        _, hard = resource.getrlimit(resource.RLIMIT_CORE)
        resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))

    script = "ulimit -c 0; kill -ABRT $$"
    with start(whoholds, "sh", "-c", script, preexec_fn=allow_cores, cwd=whoholds.cwd) as process:
        ending = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert (ending.si_code, ending.si_status) == (os.CLD_KILLED, signal.SIGABRT)


@pytest.mark.parametrize("env", [{}, {"LD_PRELOAD": ""}, {"LD_PRELOAD": "libm.so.6", "WHOHOLDS_VERIFY": "full"}])
def test_program_inherits_exactly_what_it_would_have(whoholds, inheritance, env):
    def be_unusual():
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])
        os.close(0)
        os.umask(0o027)

    program = [inheritance, "--", "-o", "[a,b]", "", "--help", os.fsdecode(b"\xff")]
    with open(os.devnull) as extra:
        setting = {"env": env, "preexec_fn": be_unusual, "pass_fds": [extra.fileno()]}
        plain, watched = execute(program, **setting), whoholds.run(*program, **setting)
    assert f"blocked {int(signal.SIGTERM)}" in masked(plain)
    assert masked(watched) == masked(plain)


def test_shells_underscore_names_the_program(whoholds):
    done = execute(["bash", "-c", '"$0" run -q -o "$1" printenv _; true', whoholds.command, whoholds.out])
    assert done.stdout == shutil.which("printenv") + "\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_signal_to_the_launcher_is_forwarded(whoholds, python, number):
    with start(whoholds, python, SIGNAL_LOG) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.stdout.readline() == f"{int(number)} forwarded\n"
        process.send_signal(signal.SIGUSR2)
        assert process.wait() == 0


def arrivals(process, send):
    """What the program logs if the launcher can act on a signal only after the program has taken it."""
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    send()
    lines = [process.stdout.readline()]
    process.send_signal(signal.SIGCONT)
    # Lower numbers are delivered first, so a duplicate would come before this one.
    process.send_signal(signal.SIGRTMIN)
    lines.append(process.stdout.readline())
    return lines


def test_signal_to_the_group_arrives_once(whoholds, python):
    with start(whoholds, python, SIGNAL_LOG) as process:
        lines = arrivals(process, lambda: os.killpg(process.pid, signal.SIGINT))
    assert lines == ["2 direct\n", f"{int(signal.SIGRTMIN)} forwarded\n"]


def test_control_c_arrives_once(whoholds, python):
    keyboard, terminal = os.openpty()
    setting = {"stdin": terminal, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    with start(whoholds, python, SIGNAL_LOG, **setting) as process:
        lines = arrivals(process, lambda: os.write(keyboard, b"\x03"))
    os.close(keyboard)
    os.close(terminal)
    assert lines == ["2 direct\n", f"{int(signal.SIGRTMIN)} forwarded\n"]


def test_job_stops_and_continues(whoholds, python):
    # Only a group whose parent is in the same session can be stopped, so this stands in for a shell.
    shell = """
import os, signal, subprocess, sys
job = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, preexec_fn=os.setpgrp)
job.stdout.readline()
os.killpg(job.pid, signal.SIGTSTP)
print(os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == signal.SIGTSTP)
os.killpg(job.pid, signal.SIGCONT)
job.send_signal(signal.SIGUSR2)
print(job.wait())
"""
    done = execute([python, "-c", shell, whoholds.command, "run", "-q", "-o", whoholds.out, python, SIGNAL_LOG])
    assert done.stdout == "True\n0\n", done.stderr


def test_daemon_is_neither_awaited_nor_harmed(whoholds):
    with start(whoholds, "sh", "-c", "exec 3<&0; (read word <&3; /bin/echo got $word) &") as process:
        assert process.wait(timeout=60) == 0
        # The daemon's recording is replaced under it.
        assert whoholds.run("true", options=["-f"]).returncode == 0
        assert process.communicate("ping\n", timeout=60) == ("got ping\n", "")


def test_reader_sees_the_end_when_the_program_closes_its_output(whoholds):
    with start(whoholds, "sh", "-c", "echo early; exec >&-; read word; exit 3") as process:
        assert process.stdout.read() == "early\n"
        process.stdin.close()
        assert process.wait() == 3


def test_script_without_an_interpreter_line_runs_in_sh(whoholds, tmp_path):
    script = tmp_path / "script"
    script.write_text('echo "$1"\n')
    script.chmod(0o755)
    assert whoholds.run(script, "word").stdout == "word\n"


def assert_ran_unwatched(whoholds, program, reason):
    plain, watched = execute([program]), whoholds.run(program)
    assert masked(watched) == masked(plain), watched.stderr
    assert watched.stderr.startswith("whoholds: nothing was recorded")
    assert reason in " ".join(watched.stderr.split())
    assert whoholds("report", whoholds.out).returncode == 0
    assert reason in gaps(read_report(whoholds.out))


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("-static", "statically linked"), ("-static-pie", "statically linked"), ("-fsanitize=address", "Sanitizer")],
)
def test_program_that_takes_no_preload_still_runs(whoholds, tmp_path, flag, reason):
    assert_ran_unwatched(whoholds, compile_program(TESTS / "programs/native/inheritance.c", tmp_path, flag), reason)


def test_setuid_program_still_runs(whoholds, inheritance, tmp_path):
    needs.root()
    needs.setuid()
    program = Path(shutil.copy(inheritance, tmp_path))
    os.chown(program, 65534, -1)
    program.chmod(0o4755)
    assert_ran_unwatched(whoholds, program, "setuid")


def test_32_bit_program_still_runs(whoholds, tmp_path):
    needs.x86_32()
    source, program = tmp_path / "exit.s", tmp_path / "exit32"
    source.write_text(".globl _start\n_start: mov $1, %eax\nmov $0, %ebx\nint $0x80\n")
    assert execute(["cc", "-m32", "-nostdlib", "-static", source, "-o", program]).returncode == 0
    assert_ran_unwatched(whoholds, program, "32-bit")


@pytest.mark.parametrize("name", ["with space", "a:b", "$LIB 'q' \"q\"", os.fsdecode(b"caf\xe9")], ids=ascii)
def test_odd_bytes_in_every_path(whoholds, copier, tmp_path, name):
    home = tmp_path / name
    for file, folder in ((whoholds.command, "bin"), (whoholds.library, "lib"), (copier, ".")):
        (home / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, home / folder)
    moved = Whoholds(home / "bin/whoholds", home)
    report = moved.watch("sh", "-c", '"$0"; true', home / copier.name, env={"TMPDIR": tmp_path})
    assert [finding["kind"] for finding in report["findings"]] == ["second_copy"]
    assert os.fsencode(name).decode(errors="backslashreplace") in report["command"][-1]
    assert "second copy" in (moved.out / "report.html").read_text(encoding="utf-8")
