"""Programs that hold bytes twice in many ways, and clean twins that come close."""

import ctypes.util
import fnmatch
import os
import re
import signal
import subprocess

import pytest
from harness import CHECKOUT, MIB, compile_program, detected, execute, gaps, read_report, started
from marked import PROGRAMS, SharedRun, assert_marked, scenarios
from tiers import slow_except

NUMPY = PROGRAMS / "numpy_copies.py"
TORCH = PROGRAMS / "torch_copies.py"
NATIVE = PROGRAMS / "native/native_copies.cpp"
NATIVE_FLAGS = ["-O2", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=3"]


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return compile_program(NATIVE, tmp_path_factory.mktemp("native"), *NATIVE_FLAGS)


@pytest.fixture(scope="module")
def torch_run(request):
    return SharedRun(request, test_torch, TORCH)


@pytest.mark.parametrize("name", scenarios(NUMPY))
def test_numpy(whoholds, python, name):
    report = whoholds.watch(python, NUMPY, name, env={"OPENBLAS_NUM_THREADS": 1})
    assert_marked(detected(report), NUMPY, name)


@pytest.mark.torch
@pytest.mark.parametrize("name", scenarios(TORCH))
def test_torch(torch_run, name):
    assert_marked(torch_run.findings(name), TORCH, name)


@pytest.mark.parametrize("name", [name for name in scenarios(NATIVE) if not name.startswith("killed")])
def test_native(whoholds, native, name):
    assert_marked(detected(whoholds.watch(native, name)), NATIVE, name)


@pytest.mark.parametrize("build", slow_except(["c++", "c++ -flto", "clang++-19"], "c++"))
def test_inlined_frames_are_named(whoholds, tmp_path, build):
    compiler, *flags = build.split()
    program = compile_program(NATIVE, tmp_path, *NATIVE_FLAGS, *flags, compiler=compiler)
    (finding,) = whoholds.watch(program, "inlined")["findings"]
    assert_marked([finding], NATIVE, "inlined")
    own = [frame for frame in finding["sites"][0]["stack"] if frame["user"]]
    assert [frame["inlined"] for frame in own[:2]] == [True, False]
    assert "Run_inlined" in own[1]["function"]


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal", "mimalloc"])
@pytest.mark.parametrize("name", ["vector_by_value", "row_by_row", "checked_fread", "clean_grown_by_realloc"])
def test_on_another_allocator(whoholds, native, allocator, name):
    library = ctypes.util.find_library(allocator)
    assert library, f"lib{allocator} is not installed"
    assert_marked(whoholds.watch(native, name, env={"LD_PRELOAD": library})["findings"], NATIVE, name)


@pytest.mark.parametrize("name", ["three_copies", "transpose", "widening_cast"])
def test_verify_full_compares_everything(whoholds, python, name):
    findings = whoholds.watch(python, NUMPY, name, options=["--verify=full"])["findings"]
    assert_marked(findings, NUMPY, name)
    assert findings[0]["evidence"].startswith("all ")


@pytest.mark.parametrize("how, found", [("equal", [32]), ("changed", []), ("forbidden", [32])])
def test_verify_full_misses_no_byte_and_leaves_no_signal_or_child(whoholds, tmp_path, how, found):
    done = whoholds.run(compile_program(PROGRAMS / "native/guarded_copy.c", tmp_path), how, options=["--verify=full"])
    assert (done.returncode, done.stdout) == (0, "-1\n")
    assert [round(finding["bytes"] / MIB) for finding in read_report(whoholds.out)["findings"]] == found


def test_verify_off_only_suspects(whoholds, native):
    report = whoholds.watch(native, "checked_memcpy", options=["--verify=off"])
    assert_marked(report["findings"], NATIVE, "checked_memcpy", level="suspected")
    assert "--verify off" in gaps(report)


def test_copy_survives_a_kill_by_the_program_itself(whoholds, native):
    assert whoholds.run(native, "killed_by_itself").returncode == -signal.SIGKILL
    assert_marked(read_report(whoholds.out)["findings"], NATIVE, "killed_by_itself")


def test_copy_survives_a_kill_from_outside(whoholds, native):
    with started([whoholds.command, "run", "-o", whoholds.out, "--", native, "killed_while_waiting"]) as run:
        os.kill(int(run.stdout.readline()), signal.SIGKILL)
        assert run.wait() == -signal.SIGKILL
    report = read_report(whoholds.out)
    assert_marked(report["findings"], NATIVE, "killed_while_waiting")
    assert "was killed" in gaps(report)


STARTERS = {
    "execve": "os.execve('/bin/sh', ['sh', '-c', command], {'ONLY': 'this'})",
    "posix_spawn": "os.waitpid(os.posix_spawn('/bin/sh', ['sh', '-c', command], os.environ), 0)",
    "subprocess": "subprocess.run(command, shell=True, env={'LD_PRELOAD': 'libm.so.6'})",
    "system": "os.system(command)",
    "popen": "libc.pclose(ctypes.c_void_p(libc.popen(command.encode(), b'w')))",
}


@pytest.mark.parametrize("starter", STARTERS)
def test_child_is_followed_with_its_environment_unchanged(whoholds, python, native, starter):
    script = f"""
import ctypes, os, subprocess
libc = ctypes.CDLL(None)
libc.popen.restype = ctypes.c_void_p
command = "'{native}' inlined; echo $0 $#; /usr/bin/env | /usr/bin/sort | /usr/bin/cksum"
{STARTERS[starter]}
"""
    plain = execute([python, "-c", script], cwd=whoholds.cwd)
    watched = whoholds.run(python, "-c", script)
    assert (watched.returncode, watched.stdout) == (0, plain.stdout)
    assert_marked(read_report(whoholds.out)["findings"], NATIVE, "inlined")


@pytest.mark.parametrize(
    ("library", "flags", "problem"),
    [
        ("libc10.so", ["-Wl,-Bsymbolic"], "through the loader"),
        ("libtorch_cpu.so", ["-Wl,-Bsymbolic"], "through the loader"),
        ("libtorch_cpu.so", [], "unknown layout"),
    ],
)
def test_says_when_it_cannot_follow_a_torch(whoholds, tmp_path, library, flags, problem):
    source = PROGRAMS / "native/fake_torch.cpp"
    subprocess.run(["c++", "-shared", "-fPIC", source, *flags, "-o", tmp_path / library], check=True)
    report = whoholds.watch(compile_program(source, tmp_path, "-DFAKE_MAIN", tmp_path / library))
    assert re.search(f"torch: this torch cannot be followed: .*{problem}", gaps(report))
    assert [finding["bytes"] for finding in report["findings"]] == [32 * MIB]


def test_library_exports_its_list_and_needs_only_libc(whoholds):
    listed = re.search(r"global:(.*)local:", (CHECKOUT / "preload/exports.map").read_text(), re.S)[1]
    patterns = re.findall(r"([\w*]+);", listed)
    exported = execute(["nm", "-D", "--defined-only", "--format=just-symbols", whoholds.library]).stdout.split()
    assert [name for name in exported if not any(fnmatch.fnmatchcase(name, p) for p in patterns)] == []
    assert [pattern for pattern in patterns if not fnmatch.filter(exported, pattern)] == []
    needed = re.findall(r"NEEDED.*\[(.*)\]", execute(["readelf", "-d", whoholds.library]).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
