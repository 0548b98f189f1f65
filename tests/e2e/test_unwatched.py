"""Children that cannot take the library run unharmed and are listed, and those of another user are watched."""

import os
import re
import shutil
import stat
import tempfile
from pathlib import Path

import needs
import pytest
from harness import MIB, TESTS, Whoholds, compile_program, execute, gaps, read_report

COPIER = TESTS / "programs/native/copier.c"
GATED = TESTS / "programs/gated.py"
LOADER = Path("/lib64/ld-linux-x86-64.so.2")
AS_NOBODY = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    return compile_program(TESTS / "programs/native/starter.c", tmp_path_factory.mktemp("starter"))


@pytest.fixture(scope="module")
def musl(tmp_path_factory):
    program = tmp_path_factory.mktemp("musl") / "copier"
    assert execute(["musl-gcc", "-O1", COPIER, "-o", program]).returncode == 0
    return program


@pytest.fixture
def open_folder():
    """Other users cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def the_unwatched(whoholds, *program, **popen):
    done = whoholds.run(*program, options=["-q", "-f"], **popen)
    assert (done.returncode, done.stdout, done.stderr) == (0, "equal\n", "")
    report = read_report(whoholds.out)
    (process,) = report["unwatched"]
    assert 64 * MIB < process["peak"] < 70 * MIB
    assert process["why"] in gaps(report)
    return process


@pytest.mark.parametrize("how", ["execvp", "fexecve", "spawnp", "vfork", "system", "raw"])
def test_child_on_musl(whoholds, starter, musl, how):
    name = musl if how in ("fexecve", "raw") else musl.name
    path = f"/nowhere::{musl.parent}:{os.environ['PATH']}"
    assert "musl" in the_unwatched(whoholds, starter, how, name, env={"PATH": path})["why"]


@pytest.mark.parametrize("line", ["{}", " /usr/bin/env {}", "/lib/ld-musl-x86_64.so.1 {}"])
def test_script_for_an_interpreter_on_musl(whoholds, starter, musl, tmp_path, line):
    for name, text in (("inner", line.format(musl)), ("outer", tmp_path / "inner")):
        (tmp_path / name).write_text(f"#!{text}\n")
        (tmp_path / name).chmod(0o755)
    assert "musl" in the_unwatched(whoholds, starter, "spawnp", "./outer")["why"]


def test_musl_under_a_plain_preload(whoholds, starter, musl):
    variables = {"LD_PRELOAD": whoholds.library, "WHOHOLDS_OUTPUT": whoholds.out}
    done = execute([starter, "spawnp", musl], env=variables)
    assert (done.returncode, done.stdout, done.stderr) == (0, "equal\n", "")
    assert whoholds("report", "out").returncode == 0
    assert "musl" in gaps(read_report(whoholds.out))


def test_static_child_does_not_pass_the_library_on(whoholds, musl, tmp_path):
    static = compile_program(TESTS / "programs/native/starter.c", tmp_path, "-static")
    report = whoholds.watch("sh", "-c", '"$@"; exit', "sh", static, "vfork", musl)
    assert [process["why"] for process in report["unwatched"]] == [
        f"it was started by {static}, which ran unwatched",
        "it is statically linked",
    ]


def with_loader(folder, banner):
    """The copier, on a copy of this machine's loader that tells another version."""
    loader = folder / "ld.so"
    loader.write_bytes(re.sub(rb"release version 2\.\d\d", banner, LOADER.read_bytes()))
    loader.chmod(0o755)
    return compile_program(COPIER, folder, f"-Wl,--dynamic-linker={loader}")


# Before 2.33, a loader has no such text.
@pytest.mark.parametrize("banner", [b"release version 2.34", b" " * 20])
@pytest.mark.parametrize("wrapper", [[], ["env"]], ids=["program", "child"])
def test_older_glibc(whoholds, tmp_path, banner, wrapper):
    assert "older glibc" in the_unwatched(whoholds, *wrapper, with_loader(tmp_path, banner))["why"]


def test_newer_glibc_is_watched(whoholds, tmp_path):
    report = whoholds.watch("env", with_loader(tmp_path, b"release version 2.99"))
    assert (report["unwatched"], len(report["findings"])) == ([], 1)


def test_setuid_child(whoholds, copier, tmp_path):
    needs.root()
    needs.setuid()
    program = Path(shutil.copy(copier, tmp_path))
    os.chown(program, 65534, -1)
    program.chmod(0o4755)
    assert "setuid" in the_unwatched(whoholds, "env", program)["why"]


def test_exec_that_fails_is_not_listed(whoholds, python, musl):
    program = f"import os\ntry: os.execv('{musl}', ['x' * (1 << 20)])\nexcept OSError: print('too long')"
    assert whoholds.watch(python, "-c", program)["unwatched"] == []


def assert_watched_in_private(whoholds, report):
    assert [finding["kind"] for finding in report["findings"]] == ["second_copy"]
    assert (report["unwatched"], report["blind_spots"]) == ([], [])
    for path in (whoholds.out, *whoholds.out.iterdir()):
        assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode) & 0o077) == (0, 0), path


@pytest.mark.parametrize("mode", [0o755, 0o700], ids=["open", "closed"])
def test_child_of_another_user_is_watched(whoholds, copier, open_folder, mode):
    needs.root()
    home = open_folder / "home"
    home.mkdir()
    for file in (whoholds.command, whoholds.library):
        shutil.copy(file, home)
    home.chmod(mode)
    program = shutil.copy(copier, open_folder)
    report = Whoholds(home / "whoholds", whoholds.cwd).watch(*AS_NOBODY, "sh", "-c", '"$0"; exit', program)
    assert_watched_in_private(whoholds, report)


@pytest.mark.parametrize("name", ["as_nobody", "fork_as_nobody"])
def test_process_that_changes_its_user_is_watched(whoholds, python, name):
    needs.root()
    assert_watched_in_private(whoholds, whoholds.watch(python, GATED, name))


def test_other_user_who_cannot_reach_the_launcher(whoholds, copier, open_folder):
    needs.root()
    needs.mounts()
    program = shutil.copy(copier, open_folder)
    assert "another user (uid 65534)" in the_unwatched(whoholds, "unshare", "--net", *AS_NOBODY, program)["why"]


def test_child_in_its_own_namespace_of_ids_is_not_taken_for_unwatched(whoholds, copier):
    needs.mounts()
    report = whoholds.watch("unshare", "--map-root-user", "--pid", "--fork", copier)
    assert (report["unwatched"], len(report["findings"])) == ([], 1)
