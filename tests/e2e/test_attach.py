"""whoholds attach and snapshot, and the library when it is linked and not preloaded."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import needs
import pytest
from harness import (
    DEADLINE_S,
    MIB,
    TESTS,
    blocks_seen,
    compile_program,
    execute,
    gaps,
    marked_lines,
    read_report,
    started,
)

NATIVE = TESTS / "programs/native/attach_host.c"
SCRIPT = TESTS / "programs/attach_host.py"
NOBODY = 65534
PTRACE_SEIZE = 0x4206
PR_SET_PTRACER = 0x59616D61
LIBC = ctypes.CDLL(None)


@pytest.fixture(autouse=True)
def may_trace():
    needs.ptrace()


@contextlib.contextmanager
def running(*argv, **popen):
    """A host that is ready, and that must end well."""
    # The command is no ancestor of the host, so under Yama the host must name one of the command's.
    tracer = ctypes.c_ulong(os.getpid())
    with started(argv, preexec_fn=lambda: LIBC.prctl(PR_SET_PTRACER, tracer), **popen) as host:
        assert host.stdout.readline() == "ready\n"
        yield host
        stdout, stderr = host.communicate("" if "serve" in argv else "\n", timeout=DEADLINE_S)
        assert (host.returncode, stdout) == (0, "fine\n"), stderr


@contextlib.contextmanager
def attached(whoholds, host, *options):
    """Watches for the length of the block, and then leaves the report in `whoholds.out`."""
    with started([whoholds.command, "attach", "-f", "-o", whoholds.out, *options, str(host.pid)]) as command:
        line = command.stderr.readline()
        assert "Ctrl-C detaches" in line, line
        yield command
        command.send_signal(signal.SIGINT)
        assert command.wait(DEADLINE_S) == 0, command.stderr.read()


def order(host, line):
    print(line, file=host.stdin, flush=True)
    assert host.stdout.readline() == "done\n"


def attach_once(whoholds, host, *options):
    done = whoholds("attach", "--duration", "0", "-f", "-o", whoholds.out, *options, str(host.pid))
    assert done.returncode == 0, done.stderr
    return read_report(whoholds.out)


def copies(report):
    return [(f["bytes"] // MIB, f["sites"][0]["line"]) for f in report["findings"] if f["kind"] == "second_copy"]


def native_copy():
    return [(32, *marked_lines(NATIVE, "// culprit"))]


def mappings_of(pid, ending=""):
    return [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if line.endswith(ending)]


def link_flags(whoholds):
    return ["-Wl,--no-as-needed", whoholds.library, f"-Wl,-rpath,{whoholds.library.parent}"]


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return compile_program(NATIVE, tmp_path_factory.mktemp("attach"))


def test_names_both_holders_of_a_checkpoint_that_was_doubled_before(whoholds, python):
    with running(python, SCRIPT, "doubled_checkpoint", cwd=whoholds.cwd) as host, attached(whoholds, host, "--minor"):
        order(host, "")
    report = read_report(whoholds.out)
    weights, clone, array = report["findings"]
    assert [round(finding["bytes"] / MIB) for finding in report["findings"]] == [32, 20, 12]
    assert {finding["level"] for finding in report["findings"]} == {"confirmed"}
    assert "local model" in weights["holders"][0]
    assert any("local checkpoint" in holder for holder in weights["holders"])
    assert [Path(file).name for file in weights["files"]] == ["model.safetensors"]
    assert {clone["sites"][0]["line"]} == marked_lines(SCRIPT)
    assert {re.search(r"local (\w+)", holder)[1] for holder in array["holders"]} == {"blob", "parsed"}
    assert "watching began late" in gaps(report)
    assert report["processes"][0]["ending"] == "stopped"


def test_a_copy_from_before_was_there_at_every_reading(whoholds, python):
    code = "import os; a = os.urandom(32 << 20); b = bytearray(a); print('ready', flush=True); input(); print('fine')"
    with running(python, "-c", code) as host:
        (finding,) = attach_once(whoholds, host)["findings"]
    assert finding["saves"] == pytest.approx(32 * MIB, rel=0.02)


@pytest.mark.slow
def test_fifty_rounds_leave_it_working(whoholds, python):
    with running(python, SCRIPT, "work") as host:
        descriptors = len(os.listdir(f"/proc/{host.pid}/fd"))
        sizes = []
        for _ in range(50):
            report = attach_once(whoholds, host)
            assert any("local table" in path for row in report["holders"] for path in row["holders"])
            sizes.append(len(mappings_of(host.pid)))
        assert mappings_of(host.pid, ".whoholds") == []
        assert len(os.listdir(f"/proc/{host.pid}/fd")) == descriptors
        assert sizes[-1] < sizes[9] + 20


@pytest.mark.parametrize("activity", ["compute", "allocate", "sleep", "poll"])
def test_the_borrowed_thread_notices_nothing(whoholds, native, activity):
    with running(native, activity) as host:
        for options in ([], ["--native-holders"], []):
            assert attach_once(whoholds, host, *options)["findings"] == []


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,-z,lazy",
        "-Wl,-z,lazy,-z,max-page-size=0x200000",
        "-Wl,-z,now,-z,relro",
        "-fno-plt -Wl,-z,now",
        "-no-pie -fno-pic",
        "-Wl,--hash-style=sysv",
    ],
)
def test_hooks_reach_every_kind_of_import(whoholds, flags):
    with running(compile_program(NATIVE, whoholds.cwd, *flags.split()), "serve") as host:
        modes = mappings_of(host.pid, NATIVE.stem)
        for _ in range(2):
            with attached(whoholds, host):
                order(host, "copy")
            report = read_report(whoholds.out)
            assert (copies(report), blocks_seen(report)) == (native_copy(), 2)
            order(host, "copy")
        assert mappings_of(host.pid, NATIVE.stem) == modes


@pytest.mark.parametrize("name", ["./plugin.so", "plugin.so", "$ORIGIN/plugin.so"])
def test_a_library_loaded_later_is_hooked_and_found_as_before(whoholds, name):
    subprocess.run(["cc", "-g", "-DPLUGIN", "-shared", "-fPIC", NATIVE, "-o", whoholds.cwd / "plugin.so"], check=True)
    program = compile_program(NATIVE, whoholds.cwd, "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    with running(program, "serve", cwd=whoholds.cwd) as host, attached(whoholds, host):
        order(host, name)
    assert copies(read_report(whoholds.out)) == native_copy()


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"])
def test_hooks_forward_to_the_programs_allocator(whoholds, native, allocator):
    with running(native, "serve", env={"LD_PRELOAD": allocator}) as host:
        assert allocator in "".join(mappings_of(host.pid))
        with attached(whoholds, host, "--native-holders"):
            order(host, "copy")
    assert copies(read_report(whoholds.out)) == native_copy()


def test_a_programs_own_malloc_is_left_alone(whoholds):
    program = compile_program(NATIVE, whoholds.cwd, "-DOWN_MALLOC", "-fno-builtin")
    with running(program, "serve") as host, attached(whoholds, host):
        order(host, "copy")
    assert "malloc is its own" in gaps(read_report(whoholds.out))


def test_a_linked_library_waits_to_be_asked(whoholds):
    program = compile_program(NATIVE, whoholds.cwd, *link_flags(whoholds))
    with running(program, "serve", cwd=whoholds.cwd) as host:
        order(host, "copy")
        assert os.listdir(whoholds.cwd) == [program.name]
        assert "is not being watched" in whoholds("snapshot", str(host.pid)).stderr
        with attached(whoholds, host):
            order(host, "copy")
    assert copies(read_report(whoholds.out)) == native_copy()
    assert copies(whoholds.watch(program, "serve", input="copy\n")) == native_copy()


def test_reports_when_the_process_ends_first(whoholds, native):
    with running(native, "serve") as host:
        command = subprocess.Popen(
            [whoholds.command, "attach", "--fail-over", "1MiB", "-o", whoholds.out, str(host.pid)],
            stderr=subprocess.PIPE,
        )
        assert b"Ctrl-C detaches" in command.stderr.readline()
        order(host, "copy")
    command.communicate(timeout=DEADLINE_S)
    assert command.returncode == 23
    assert read_report(whoholds.out)["processes"][0]["ending"] == "exit"


def test_a_watch_that_a_killed_command_left_can_be_stopped(whoholds, native):
    with running(native, "serve") as host:
        with started([whoholds.command, "attach", "-o", whoholds.out, str(host.pid)]) as command:
            assert "Ctrl-C detaches" in command.stderr.readline()
        order(host, "copy")
        again = whoholds("attach", str(host.pid))
        assert (again.returncode, f"attach --stop {host.pid}" in again.stderr) == (125, True)
        assert os.listdir(whoholds.cwd) == ["out"]
        assert whoholds("attach", "--stop", str(host.pid)).returncode == 0
        assert mappings_of(host.pid, ".whoholds") == []
        assert "nothing is attached" in whoholds("attach", "--stop", str(host.pid)).stderr
    assert whoholds("report", whoholds.out).returncode == 0
    assert copies(read_report(whoholds.out)) == native_copy()


def test_a_forked_child_is_watched_only_until_the_detach(whoholds, native):
    with running(native, "serve") as host:
        with attached(whoholds, host):
            order(host, "fork")
        before = sorted(os.listdir(whoholds.out))
        order(host, "fork")
    assert len([name for name in before if name.endswith(".whoholds")]) == 2
    assert sorted(os.listdir(whoholds.out)) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["attach"], "give one process id"),
        (["attach", "twelve"], "'twelve' is not a process id"),
        (["snapshot", "0"], "'0' is not a process id"),
        (["snapshot", str(2**22 + 1)], "there is no process"),
        (["attach", "--duration", "soon", str(2**22 + 1)], "'soon' is not a length of time"),
    ],
)
def test_bad_words(whoholds, words, message):
    done = whoholds(*words)
    assert (done.returncode, message in done.stderr, os.listdir(whoholds.cwd)) == (125, True, [])


def refusal(whoholds, host):
    done = whoholds("attach", "--duration", "0", "-o", whoholds.out, str(host.pid))
    assert (done.returncode, whoholds.out.exists()) == (125, False)
    return done.stderr


def test_says_why_it_cannot_attach(whoholds, native):
    with running(compile_program(NATIVE, whoholds.cwd, "-static", "-w"), "sleep") as host:
        assert "statically linked" in refusal(whoholds, host)
    with running(native, "sleep") as host:
        host.send_signal(signal.SIGSTOP)
        os.waitpid(host.pid, os.WUNTRACED)
        assert "kill -CONT" in refusal(whoholds, host)
        host.send_signal(signal.SIGCONT)
    with running(native, "sleep") as host:
        assert LIBC.ptrace(PTRACE_SEIZE, host.pid, None, None) == 0
        assert f"process {os.getpid()} is tracing it already" in refusal(whoholds, host)


def test_between_users_only_root_may_attach(whoholds, native):
    needs.root()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in (whoholds.command, whoholds.library, native):
            shutil.copy(file, folder)
        os.chown(folder, NOBODY, NOBODY)
        nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        attach = [folder / "whoholds", "attach", "--duration", "0", "-o", "out"]
        with running(native, "sleep") as host:
            done = execute([*attach, str(host.pid)], cwd=folder, **nobody)
            assert (done.returncode, "another user" in done.stderr, "sudo" in done.stderr) == (125, True, True)
        with running(folder / native.name, "sleep", **nobody) as host:
            done = execute([*attach, str(host.pid)], cwd=folder)
            assert done.returncode == 0, done.stderr
        assert (folder / "out/report.json").stat().st_uid == NOBODY


def watched(whoholds, *argv, **variables):
    return running(*argv, env={"LD_PRELOAD": whoholds.library, "WHOHOLDS_OUTPUT": whoholds.out, **variables})


@pytest.mark.parametrize("activity", ["spin", "asleep", "reading", "blocked_on_lock"])
def test_snapshot_says_who_holds_it_now(whoholds, python, activity):
    with watched(whoholds, python, SCRIPT, activity, WHOHOLDS_SNAPSHOT_BUDGET="off") as host:
        done = whoholds("snapshot", str(host.pid))
        assert (done.returncode, done.stderr) == (0, "")
        assert re.search(r"24.0 MiB  private  hold\(\) local inbox -> \['latest'\] -> ndarray", done.stdout)


def test_snapshot_needs_no_tracing_if_the_program_allocates(whoholds, python):
    with watched(whoholds, python, SCRIPT, "allocating", OPENBLAS_NUM_THREADS=1) as host:
        assert LIBC.ptrace(PTRACE_SEIZE, host.pid, None, None) == 0
        done = whoholds("snapshot", str(host.pid))
        assert "local inbox -> ['latest']" in done.stdout
        assert "last snapshot" not in done.stdout


@pytest.mark.parametrize(
    ("options", "expected"), [([], "need --native-holders"), (["--native-holders"], r"stack of (Serve|main)\(\)")]
)
def test_snapshot_of_a_native_program_by_its_launchers_id(whoholds, native, options, expected):
    needs.ptrace_of_any_process()
    with running(whoholds.command, "run", "-o", whoholds.out, *options, "--", native, "serve") as launcher:
        done = whoholds("snapshot", str(launcher.pid))
        assert done.returncode == 0, done.stderr
        assert re.search(expected, done.stdout)
