"""Runs each legal but awkward program in hosts/ unwatched and watched: output and ending must match."""

import ctypes.util

import pytest
from harness import SLOWDOWN, TESTS, blocks_seen, compile_program, execute, marked_lines, read_report

HOSTS = TESTS / "hosts"
NATIVE = sorted(path.name for path in HOSTS.iterdir() if path.suffix in (".c", ".cpp"))
PYTHON = sorted(path.name for path in HOSTS.glob("*.py"))
# Some hosts are races, and every attempt must pass.
ATTEMPTS = 3
DEADLINE_S = 60 * SLOWDOWN


def assert_unchanged(whoholds, program, env=None):
    plain = execute(program, cwd=whoholds.cwd, env=env, deadline=DEADLINE_S)
    for _ in range(ATTEMPTS):
        watched = whoholds.run(*program, options=("-q", "-f"), env=env, deadline=DEADLINE_S)
        assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout), watched.stderr
        assert blocks_seen(read_report(whoholds.out)), "watching nothing is not a pass"


@pytest.fixture(params=["jemalloc", "tcmalloc_minimal", "mimalloc"])
def allocator(request):
    library = ctypes.util.find_library(request.param)
    assert library, f"lib{request.param} is not installed"
    return {"LD_PRELOAD": library}


@pytest.mark.parametrize("name", NATIVE)
def test_native_host(whoholds, tmp_path, name):
    assert_unchanged(whoholds, [compile_program(HOSTS / name, tmp_path)])


@pytest.mark.parametrize("name", PYTHON)
def test_python_host(whoholds, python, name):
    assert_unchanged(whoholds, [python, HOSTS / name])


def test_python_host_has_its_lines_named(whoholds, python):
    source = TESTS / "programs/copier.py"
    (finding,) = whoholds.watch(python, source)["findings"]
    (copy,) = [site for site in finding["sites"] if site["role"] == "copy"]
    assert (copy["file"], {copy["line"]}, copy["function"]) == (str(source), marked_lines(source), "duplicate")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["early_and_late.cpp", "fork_while_allocating.c", "py_processes.py"])
def test_host_on_another_allocator(whoholds, python, tmp_path, allocator, name):
    source = HOSTS / name
    program = [python, source] if source.suffix == ".py" else [compile_program(source, tmp_path)]
    assert_unchanged(whoholds, program, allocator)


def test_copy_is_found_on_another_allocator(whoholds, copier, allocator):
    (finding,) = whoholds.watch(copier, env=allocator)["findings"]
    assert (finding["kind"], finding["level"]) == ("second_copy", "confirmed")
