"""Whose line a finding names: packages are told by their metadata, and --my-code says which code is the user's."""

import shutil
from pathlib import Path

import pytest
from harness import read_report

LIBRARY = "def duplicate(data):\n    return bytearray(data)\n"
SCRIPT = """import os, time, tables
data = os.urandom(32 << 20)
spare = tables.duplicate(data)
time.sleep(0.3)
"""


@pytest.fixture
def deps(whoholds):
    (whoholds.cwd / "main.py").write_text(SCRIPT)
    (whoholds.cwd / "deps/tables").mkdir(parents=True)
    (whoholds.cwd / "deps/tables/__init__.py").write_text(LIBRARY)
    return whoholds.cwd / "deps"


def install(folder, files="tables/__init__.py,,\n"):
    (folder / "tables-1.0.dist-info").mkdir()
    (folder / "tables-1.0.dist-info/RECORD").write_text(files + "tables-1.0.dist-info/RECORD,,\n")


def blamed(report):
    (finding,) = report["findings"]
    return Path(finding["sites"][0]["file"]).name


def test_a_package_without_metadata_is_the_users(whoholds, python, deps):
    assert blamed(whoholds.watch(python, "main.py", env={"PYTHONPATH": deps})) == "__init__.py"


def test_a_package_that_is_installed_for_editing_is_the_users(whoholds, python, deps):
    install(deps, "__editable__.tables.pth,,\n")
    assert blamed(whoholds.watch(python, "main.py", env={"PYTHONPATH": deps})) == "__init__.py"


@pytest.mark.parametrize("is_zipped", [False, True])
def test_an_installed_package_is_a_library_wherever_it_lies(whoholds, python, deps, is_zipped):
    install(deps)
    path = shutil.make_archive(deps, "zip", deps) if is_zipped else deps
    report = whoholds.watch(python, "main.py", env={"PYTHONPATH": path})
    assert blamed(report) == "main.py"
    assert "inside tables, in duplicate()" in report["findings"][0]["advice"]


@pytest.mark.parametrize(("mine", "file"), [("tables", "__init__.py"), ("./deps", "__init__.py"), ("app", "main.py")])
@pytest.mark.parametrize("is_installed", [False, True])
def test_my_code_decides_and_is_kept_for_later_reports(whoholds, python, deps, mine, file, is_installed):
    if is_installed:
        install(deps)
    assert blamed(whoholds.watch(python, "main.py", options=["--my-code", mine], env={"PYTHONPATH": deps})) == file
    assert whoholds("report", whoholds.out).returncode == 0
    assert blamed(read_report(whoholds.out)) == file
    assert whoholds("report", "--my-code", "nothing", whoholds.out).returncode == 0
    assert blamed(read_report(whoholds.out)) == "main.py"


def test_an_entry_that_matches_nothing_is_named(whoholds, python, deps):
    done = whoholds.run(python, "main.py", options=["--my-code", "tables,tabels"], env={"PYTHONPATH": deps})
    assert [line for line in done.stderr.splitlines() if "--my-code" in line] == [
        "whoholds: warning: --my-code names tabels, but no recorded line of Python is in it"
    ]


WASTEFUL = """import hashlib, os
def prepare():
    raw = os.urandom(128 << 20)
    head = raw[:16]
    table = bytearray(b"x") * (128 << 20)
    for _ in range(3):
        hashlib.sha256(table).digest()
    return head
"""


@pytest.mark.parametrize(("is_installed", "kinds"), [(False, ["unused"]), (True, [])])
def test_a_librarys_variable_is_not_the_users_to_drop(whoholds, python, deps, is_installed, kinds):
    (deps / "tables/__init__.py").write_text(WASTEFUL)
    (whoholds.cwd / "main.py").write_text("import tables\ntables.prepare()\n")
    if is_installed:
        install(deps)
    report = whoholds.watch(python, "main.py", env={"PYTHONPATH": deps})
    assert [finding["kind"] for finding in report["findings"]] == kinds
