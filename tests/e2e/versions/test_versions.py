"""Interpreters and torches that are unusual, or newer than this whoholds."""

import subprocess

import pytest
from harness import MIB, TESTS, compile_program, execute, gaps, marked_lines, read_report

PROGRAMS = TESTS / "programs/versions"


def first_words(whoholds, program):
    done = whoholds.run(program, options=["-f"])
    assert done.returncode == 0, done.stderr
    return " ".join(done.stderr.split())


def test_a_newer_interpreter_is_left_alone_and_named_first(whoholds, tmp_path):
    source = tmp_path / "future.c"
    source.write_text(
        '#include <stdlib.h>\nconst char *Py_GetVersion(void) { return "3.99.0 (a fake)"; }\n'
        "int main(void) { void *volatile block = malloc(1 << 20); free(block); }\n"
    )
    summary = first_words(whoholds, compile_program(source, tmp_path, "-rdynamic"))
    assert summary.startswith("whoholds: Python 3.99.0 is newer than this whoholds, which knows CPython 3.10 to 3.15.")
    missing = gaps(read_report(whoholds.out))
    assert "python: Python 3.99.0 is not supported" in missing
    assert "holders: " in missing


@pytest.mark.parametrize(
    ("file", "text", "is_newer"),
    [
        ("version.py", "import typing\n__version__ = '2.100.0+cu140'\n", True),
        ("build-version", "2.100.0.dev20300101+cpu\n", True),
        ("version.py", "import typing\n__version__ = '2.9.1+cpu'\n", False),
        ("version.py", "\x00\xff", False),
    ],
)
def test_a_newer_torch_is_named_first(whoholds, tmp_path, file, text, is_newer):
    source, library = TESTS / "programs/native/fake_torch.cpp", tmp_path / "lib/libc10.so"
    library.parent.mkdir()
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", library], check=True)
    (tmp_path / file).write_text(text)
    summary = first_words(whoholds, compile_program(source, tmp_path, "-DFAKE_MAIN", library))
    assert summary.startswith("whoholds: torch 2.100.0 is newer than this whoholds" if is_newer else "whoholds: peak")


@pytest.mark.torch
def test_narrow_and_quantised_types_are_named(whoholds, python):
    names = {
        "float8_e5m2fnuz": "f8_e5m2fnuz",
        "float8_e8m0fnu": "f8_e8m0",
        "float4_e2m1fn_x2": "f4_e2m1x2",
        "qint8": "qi8",
        "quint4x2": "qu4x2",
    }
    source = PROGRAMS / "element_types.py"
    report = whoholds.watch(python, source, *names)
    assert "torch version" not in gaps(report), "name the tests' torch as the newest that is known"
    (cast,) = (f for f in report["findings"] + report["minor_findings"] if f["kind"] == "second_copy")
    assert ({cast["sites"][0]["line"]}, cast["proven"]) == (marked_lines(source), True)
    assert "cast from f32 to f8_e4m3fnuz" in cast["detail"]
    for ours in names.values():
        assert any(f"-> Tensor {ours}[" in path for row in report["holders"] for path in row["holders"])


@pytest.mark.parametrize("function", ["with_numpy", "with_bytes"])
def test_lines_copies_and_the_account_with_or_without_the_gil(whoholds, python, function):
    source = PROGRAMS / "threads_copy.py"
    report = whoholds.watch(python, source, function)
    (copy,) = (finding for finding in report["findings"] if finding["kind"] == "second_copy")
    site = copy["sites"][0]
    assert (site["function"], copy["proven"]) == (function, True)
    assert site["line"] in marked_lines(source)
    assert copy["bytes"] == pytest.approx(64 * MIB, rel=0.02)
    assert report["peak"]["unattributed"] < report["peak"]["total"] / 10
    is_free = "free-threading" in execute([python, "-VV"]).stdout
    for what in ("holders", "cycles"):
        assert (f"{what}: the objects of a free-threaded" in gaps(report)) == is_free
