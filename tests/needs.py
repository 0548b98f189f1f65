"""The only reasons for which a test may be skipped: what a machine can lack, and scripts/test cannot install.

A test calls the function for what it needs, such as `needs.root()`, and is skipped if that returns false.
Each asks the machine and never whoholds, so that a fault of ours cannot turn into a skip. As a pytest
plugin, this file makes every other skip a failure.
"""

import ctypes
import functools
import mmap
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import MIB, execute

SKIPPED = "this machine lacks "


def need(what):
    """Turns a condition into a function that skips the test unless it holds. `what` may name its arguments."""

    def decorate(condition):
        holds = functools.cache(condition)

        def require(*arguments):
            __tracebackhide__ = True  # The summary then names the line of the test.
            if not holds(*arguments):
                pytest.skip(SKIPPED + what.format(*arguments))

        return require

    return decorate


def _succeeds(*argv):
    try:
        return execute(argv).returncode == 0
    except OSError:
        return False


def _setting(path):
    return Path(path).read_text() if Path(path).exists() else ""


def _compiled_program_runs(compiler, name, text, *flags):
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, name), Path(folder, "program")
        source.write_text(text)
        built = execute([compiler, *flags, source, "-o", program])
        assert built.returncode == 0, built.stderr
        return _succeeds(program)


def _ptrace_scope():
    return int(_setting("/proc/sys/kernel/yama/ptrace_scope") or 0)


@need("root's rights")
def root():
    return os.geteuid() == 0


@need("the right to trace a process that allows it")
def ptrace():
    return _ptrace_scope() <= (1 if os.geteuid() else 2)


@need("the right to trace a process that is no descendant")
def ptrace_of_any_process():
    return _ptrace_scope() <= (0 if os.geteuid() else 2)


@need("setuid programs")
def setuid():
    forbidden = os.statvfs(tempfile.gettempdir()).f_flag & os.ST_NOSUID
    return not forbidden and "NoNewPrivs:\t1" not in _setting("/proc/self/status")


@need("file systems in a mount namespace")
def mounts():
    return _succeeds("unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", tempfile.gettempdir())


@need("host names in a namespace")
def host_names():
    return _succeeds("unshare", "--uts", "--user", "--map-root-user", "true")


@need("new cgroups with a memory limit under {0}")
def memory_cgroup(parent, limit_file):
    group = Path(parent, f"whoholds-probe-{os.getpid()}")
    try:
        group.mkdir()
    except OSError:
        return False
    has_limit = (group / limit_file).exists()
    group.rmdir()
    return has_limit


@need("seccomp filters")
def seccomp():
    get_seccomp = 21
    return ctypes.CDLL(None).prctl(get_seccomp) >= 0


@need("a kernel on which gVisor runs")
def gvisor(*command):
    assert shutil.which(command[0]), "scripts/test --all installs runsc"
    return _succeeds(*command, "/bin/true")


@need("a kernel that counts seccomp filters")
def seccomp_count():
    return "Seccomp_filters:" in _setting("/proc/self/status")


@need("transparent huge pages")
def transparent_huge_pages():
    """They may be turned off, or memory may be too fragmented for any."""
    with mmap.mmap(-1, 8 * MIB, flags=mmap.MAP_PRIVATE) as pages:
        try:
            pages.madvise(mmap.MADV_HUGEPAGE)
        except OSError:
            return False
        pages.write(bytes(len(pages)))
        return bool(re.search(r"AnonHugePages: +[1-9]", _setting("/proc/self/smaps_rollup")))


@need("a kernel that knows MAP_HUGETLB")
def hugetlb():
    return "HugePages_Total" in _setting("/proc/meminfo")


@need("{0} MiB of reserved huge pages")
def reserved_huge_pages(mebibytes):
    map_hugetlb = 0x40000
    try:
        mmap.mmap(-1, mebibytes * MIB, flags=mmap.MAP_PRIVATE | map_hugetlb).close()
    except OSError:
        return False
    return True


@need("a kernel that runs 32-bit x86 programs")
def x86_32():
    text = ".globl _start\n_start: mov $1, %eax\nmov $0, %ebx\nint $0x80\n"
    return platform.machine() == "x86_64" and _compiled_program_runs(
        "cc", "exit.s", text, "-m32", "-nostdlib", "-static"
    )


@need("a kernel on which {0}'s {1} sanitizer runs")
def sanitizer(compiler, name):
    return _compiled_program_runs(compiler, "empty.c", "int main(void) { return 0; }", f"-fsanitize={name}")


@need("CPython's own test.{1}")
def cpython_test(python, name):
    return _succeeds(python, "-c", f"import test.{name}")


@need("Python {1}.{2} or later")
def python_version(python, major, minor):
    return _succeeds(python, "-c", f"import sys; sys.exit(sys.version_info < {major, minor})")


@need("CPython for Windows, which only micromamba can install")
def windows_python(folder):
    """In CI, scripts/windows has already failed without it."""
    return folder.exists() or bool(shutil.which("micromamba"))


def _fail_unless_allowed(report):
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "an expected failure"
        if not reason.startswith("Skipped: " + SKIPPED):
            report.outcome, report.longrepr = "failed", f"{reason}\nOnly tests/needs.py may skip a test."
            vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_unless_allowed((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_unless_allowed((yield))
