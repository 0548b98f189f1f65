"""SIGKILL of `whoholds attach` harms no target: the borrowed thread finds its own way back."""

import contextlib
import ctypes
import os
import random
import re
import select
import signal
import time
from pathlib import Path

import needs
import pytest
from harness import DEADLINE_S, TESTS, compile_program, execute, started

PR_SET_PTRACER = 0x59616D61
LIBC = ctypes.CDLL(None)
ACTIVITIES = ["read", "poll", "sleep", "compute"]
PYTHON_HOST = "import sys; a = bytearray(1 << 24); print('ready', flush=True); input(); print('fine')"


@pytest.fixture(autouse=True)
def may_trace():
    needs.ptrace()


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return compile_program(TESTS / "programs/native/borrowed.c", tmp_path_factory.mktemp("borrowed"), "-w")


def status(process, field):
    return re.search(rf"^{field}:\s+(\S+)", Path(f"/proc/{process.pid}/status").read_text(), re.MULTILINE)[1]


def kill_tracer(host):
    """That is a child of the command. True if there was one."""
    tracer = int(status(host, "TracerPid"))
    with contextlib.suppress(ProcessLookupError):
        if tracer != 0:
            os.kill(tracer, signal.SIGKILL)
    return tracer != 0


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE_S
    while not condition():
        assert time.monotonic() < deadline


@contextlib.contextmanager
def unharmed(*argv, last_words="fine\n"):
    tracer = ctypes.c_ulong(os.getpid())
    with started(argv, preexec_fn=lambda: LIBC.prctl(PR_SET_PTRACER, tracer)) as host:
        assert host.stdout.readline() == "ready\n"
        yield host
        stdout, stderr = host.communicate("\n", timeout=DEADLINE_S)
        assert (host.returncode, stdout) == (0, last_words), stderr


def attach(whoholds, host):
    return [whoholds.command, "attach", "--duration", "0", "-f", "-o", whoholds.out, str(host.pid)]


def steps_of_injection(whoholds, native):
    """How many times the command calls ptrace until it lets go of a thread that waits."""
    with unharmed(native, "read") as host:
        wait_until(lambda: status(host, "State") == "S")
        calls = execute(["strace", "-f", "-e", "trace=ptrace", "-e", "signal=none", *attach(whoholds, host)]).stderr
    return re.findall(r"ptrace\((\w+)", calls[: calls.index("PTRACE_DETACH") + 13])


def at_step(step, action):
    return ["strace", "-f", "-o", "/dev/null", "-e", "trace=ptrace", "-e", f"inject=ptrace:{action}:when={step}"]


@pytest.mark.parametrize(
    "activity", [pytest.param(name, marks=[] if name == "poll" else [pytest.mark.slow]) for name in ACTIVITIES]
)
def test_a_kill_before_each_step(whoholds, native, activity):
    steps = steps_of_injection(whoholds, native)
    # Of the many that write code or wait for a call's end, the first and last few stand for all.
    chosen = {
        number
        for request in set(steps)
        for numbers in [[number for number, name in enumerate(steps, 1) if name == request]]
        for number in numbers[:4] + numbers[-4:]
    }
    for step in sorted(chosen):
        with unharmed(native, activity) as host:
            killed = execute([*at_step(step, "signal=SIGKILL"), *attach(whoholds, host)])
            assert "was killed" in killed.stderr


@pytest.mark.parametrize(
    ("activity", "number", "last_words"),
    [
        ("read", signal.SIGUSR1, "interrupted\n"),
        ("read", signal.SIGUSR2, "fine\n"),
        ("poll", signal.SIGUSR2, "interrupted\n"),
    ],
)
def test_a_signal_that_waited_meanwhile_acts_as_it_would_have(whoholds, native, activity, number, last_words):
    step = steps_of_injection(whoholds, native).index("PTRACE_SETSIGMASK") + 2
    with unharmed(native, activity, last_words=last_words) as host:
        wait_until(lambda: status(host, "State") == "S")
        with started([*at_step(step, f"delay_enter={DEADLINE_S}s"), *attach(whoholds, host)]):
            wait_until(lambda: status(host, "SigBlk").startswith("ffff"))
            host.send_signal(number)
            kill_tracer(host)
        assert os.read(host.stdout.fileno(), 7) == b"signal\n"


def is_past_injection(command):
    return bool(select.select([command.stderr], [], [], 0)[0])


@pytest.mark.slow
def test_forty_kills_of_each_host_at_seeded_moments(whoholds, native, python):
    hosts = [*([native, activity] for activity in ACTIVITIES), [python, "-c", PYTHON_HOST], [native, "epoll"]]
    dice = random.Random(16)
    kills_in_injection = 0
    for argv in hosts:
        length = None
        for _ in range(1 + 40):
            with unharmed(*argv) as host, started(attach(whoholds, host)) as command:
                wait_until(lambda: status(host, "TracerPid") != "0" or is_past_injection(command))
                began = time.monotonic()
                if length is None:
                    wait_until(lambda: status(host, "Threads") != "1" or is_past_injection(command))
                    length = time.monotonic() - began
                    assert command.wait(DEADLINE_S) == 0
                    continue
                time.sleep(dice.uniform(0, 1.2 * length))
                # Only a tracer that lives can hide from epoll_wait that it was stopped.
                kills_in_injection += status(host, "TracerPid") != "0" if "epoll" in argv else kill_tracer(host)
                command.kill()
                command.wait()
    print(f"{kills_in_injection} kills fell while the thread was borrowed")
    assert kills_in_injection > 0
