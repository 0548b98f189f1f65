"""A server that keeps small objects for each request has its container named, however it is watched."""

import ctypes
import os

import needs
import pytest
from harness import TESTS, read_report, started

pytestmark = pytest.mark.slow
SERVER = TESTS.parent / "examples/growing_server.py"
PR_SET_PTRACER = 0x59616D61


def containers(report):
    return [(finding["kind"], finding["holders"][0].split(" -> ")[0]) for finding in report["findings"]]


def expected(arguments):
    return [] if arguments else [("retained", "global recent_queries")]


@pytest.mark.parametrize("arguments", [[], ["--fixed"]], ids=str)
def test_run(whoholds, python, arguments):
    assert containers(whoholds.watch(python, SERVER, *arguments)) == expected(arguments)


@pytest.mark.parametrize("arguments", [[], ["--fixed"]], ids=str)
def test_attach(whoholds, python, arguments):
    needs.ptrace()
    libc, tracer = ctypes.CDLL(None), ctypes.c_ulong(os.getpid())
    argv = [python, SERVER, "--seconds", "60", *arguments]
    with started(argv, preexec_fn=lambda: libc.prctl(PR_SET_PTRACER, tracer)) as server:
        assert server.stdout.readline() == "serving\n"
        done = whoholds("attach", "--duration", "15s", "-o", whoholds.out, str(server.pid))
        assert done.returncode == 0, done.stderr
        assert server.poll() is None
    assert containers(read_report(whoholds.out)) == expected(arguments)
