"""A line is quoted only from the file that ran, and a later report still has it."""

import os
import shutil
import struct

import pytest
from harness import DEADLINE_S, compile_program, execute, gaps, read_report, started
from recordings import FILE_STAMP, PRIVACY, header_size, record, records_of

COPY = "b = bytearray(a)"
JOB = f"import os, time\na = os.urandom(32 << 20)\n{COPY}\ntime.sleep(0.3)\n"
NATIVE = """#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(void) {
  unsigned *a = malloc(32 << 20), *b = malloc(32 << 20);
  for (unsigned i = 0; i < 8 << 20; ++i) a[i] = rand();
  /* It's in a comment: plum
     orchard */ memcpy(b, a, 32 << 20); access("walnut bridge", 0);
  usleep(300000);
  return a[7] != b[7];
}
"""
NATIVE_COPY = '****/ memcpy(b, a, 32 << 20); access("***", 0);'
KEPT = "whoholds-lines.json"
PRIVATE = "readers_own_words = 1\n" * 20


def write(whoholds, name, text):
    path = whoholds.cwd / name
    path.write_text(text)
    return path


def shift(path):
    path.write_text("\n" + path.read_text())


def quoted(report):
    return report["findings"][0]["sites"][0]["source"]


def report_again(whoholds):
    done = whoholds("report", "out")
    assert done.returncode == 0, done.stderr
    return read_report(whoholds.out)


def assert_says_changed(report, name):
    assert quoted(report) == ""
    assert f"source lines: {name} changed" in gaps(report)


def assert_quotes_nothing_private(whoholds):
    assert report_again(whoholds)["findings"]
    assert whoholds("export", "dot", "out").returncode == 0
    assert [path.name for path in whoholds.out.iterdir() if b"readers_own" in path.read_bytes()] == []


def rewrite_recording(whoholds, change):
    (path,) = whoholds.out.glob("*.whoholds")
    content = path.read_bytes()
    body = b"".join(change(*each) for each in records_of(content))
    path.write_bytes(
        content[:16] + struct.pack("<Q", header_size(content) + len(body)) + content[24 : header_size(content)] + body
    )


def without_stamps(kind, fixed, tail):
    return b"" if kind in (PRIVACY, FILE_STAMP) else record(kind, fixed, tail)


@pytest.fixture(params=["python", "native"])
def job(request, whoholds, python):
    """A source file, the command that runs it, and the line of its copy as a report has it."""
    if request.param == "python":
        return write(whoholds, "job.py", JOB), [python, "job.py"], COPY
    source = write(whoholds, "job.c", NATIVE)
    return source, [compile_program(source, whoholds.cwd, "-fno-builtin", "-U_FORTIFY_SOURCE")], NATIVE_COPY


def test_a_report_after_an_edit_has_the_lines_that_ran(whoholds, job):
    source, program, line = job
    first = whoholds.watch(*program)
    assert quoted(first) == line
    shift(source)
    assert report_again(whoholds) == first
    source.unlink()
    assert whoholds("export", "dot", "out", "-o", "graph.dot").returncode == 0
    assert line[5:15] in (whoholds.cwd / "graph.dot").read_text()


def test_without_kept_lines_the_file_is_read_until_it_changes(whoholds, job):
    source, program, line = job
    whoholds.watch(*program)
    (whoholds.out / KEPT).unlink()
    assert quoted(report_again(whoholds)) == line
    (whoholds.out / KEPT).unlink()
    # As a copy that keeps its times would.
    times = source.stat()
    shift(source)
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert_says_changed(report_again(whoholds), source.name)


def test_native_source_that_was_edited_after_the_build(whoholds):
    source = write(whoholds, "job.c", NATIVE)
    program = compile_program(source, whoholds.cwd, "-fno-builtin", "-U_FORTIFY_SOURCE")
    shift(source)
    os.utime(source, ns=(0, program.stat().st_mtime_ns + 1))
    assert_says_changed(whoholds.watch(program), "job.c")


EDIT = "import time; time.sleep(0.05); open('job.py', 'w').write('wrong = 1\\n' * 9)\n"


def test_a_script_that_is_edited_while_it_runs(whoholds, python):
    write(whoholds, "job.py", JOB + EDIT)
    assert quoted(whoholds.watch(python, "job.py")) == quoted(report_again(whoholds)) == COPY


@pytest.mark.parametrize("text", [EDIT + JOB, JOB + EDIT], ids=["before its first stack", "after it"])
def test_a_module_that_is_edited_while_it_runs(whoholds, python, text):
    write(whoholds, "job.py", text)
    done = whoholds.run(python, "-c", "import job")
    assert "wrong" not in done.stderr and "job.py changed" in " ".join(done.stderr.split())
    assert_says_changed(read_report(whoholds.out), "job.py")


def test_a_file_that_was_edited_before_a_late_watch(whoholds, python):
    start = f"import ctypes; input(); assert ctypes.CDLL({str(whoholds.library)!r}).whoholds_start(None) == 0\n"
    source = write(whoholds, "job.py", "import time; time.sleep(0.05); print(flush=True); " + start + JOB)
    with started([python, source], env={"WHOHOLDS_OUTPUT": whoholds.out}) as program:
        program.stdout.readline()
        shift(source)
        assert program.communicate("\n", timeout=DEADLINE_S) == ("", "")
    assert_says_changed(report_again(whoholds), "job.py")


def test_each_process_has_the_lines_of_its_own_time(whoholds, python):
    write(whoholds, "job.py", JOB)
    report = whoholds.watch("sh", "-c", f"'{python}' job.py; sed -i '1i import sys' job.py; '{python}' job.py")
    sites = [finding["sites"][0] for finding in report["findings"]]
    assert {site["line"]: site["source"] for site in sites} == {3: "", 4: COPY}


@pytest.mark.parametrize(("name", "is_there"), [("netrc", False), ("netrc", True), ("settings.py", False)])
def test_code_that_only_bears_a_files_name(whoholds, python, name, is_there):
    if is_there:
        write(whoholds, name, PRIVATE)
    whoholds.watch(python, "-c", f"exec(compile({JOB!r}, {str(whoholds.cwd / name)!r}, 'exec'))")
    if not is_there:
        write(whoholds, name, PRIVATE)
    assert_quotes_nothing_private(whoholds)


@pytest.mark.parametrize("has_stamps", [True, False])
def test_a_recording_that_was_altered_to_name_a_readers_file(whoholds, python, has_stamps):
    write(whoholds, "own.py", PRIVATE)
    write(whoholds, "job.py", JOB)
    whoholds.watch(python, "job.py")
    keep = record if has_stamps else without_stamps
    rewrite_recording(whoholds, lambda kind, fixed, tail: keep(kind, fixed, tail.replace(b"job.py", b"own.py")))
    assert_quotes_nothing_private(whoholds)


def test_a_received_program_whose_debug_information_names_a_readers_file(whoholds):
    source = write(whoholds, "job.c", f'#line 1 "{whoholds.cwd}/own.c"\n{NATIVE}')
    os.utime(write(whoholds, "own.c", PRIVATE), (0, 0))
    program = compile_program(source, whoholds.cwd, "-fno-builtin", "-U_FORTIFY_SOURCE")
    whoholds.watch(program, options=["--no-source"])
    # An archive brings the program with its size and its time.
    shutil.copy2(program, whoholds.cwd / "unpacked")
    (whoholds.cwd / "unpacked").rename(program)
    (whoholds.out / "whoholds-run.json").unlink()
    assert_quotes_nothing_private(whoholds)
    assert read_report(whoholds.out)["findings"][0]["sites"][0]["file"].endswith("own.c")


def test_a_recording_without_stamps_keeps_the_lines_of_its_report(whoholds, python):
    source = write(whoholds, "job.py", JOB)
    whoholds.watch(python, source)
    rewrite_recording(whoholds, without_stamps)
    (whoholds.out / KEPT).unlink()
    shift(source)
    assert quoted(report_again(whoholds)) == quoted(report_again(whoholds)) == COPY


def test_a_plain_preload_is_quoted(whoholds, python, tmp_path_factory):
    env = {"LD_PRELOAD": shutil.copy(whoholds.library, tmp_path_factory.mktemp("library")), "WHOHOLDS_OUTPUT": "out"}
    source = write(whoholds, "job", f"#!/usr/bin/env python3\n{JOB}")
    assert execute([python, source], cwd=whoholds.cwd, env=env).returncode == 0
    assert quoted(report_again(whoholds)) == COPY


@pytest.mark.parametrize("text", ["", "[", '[{"line": "3", "source": 1}, {"line": 3, "source": [], "file": 2}]'])
def test_damaged_kept_lines_are_passed_over(whoholds, python, text):
    whoholds.watch(python, write(whoholds, "job.py", JOB))
    (whoholds.out / KEPT).write_text(text)
    assert quoted(report_again(whoholds)) == COPY


def test_no_source_removes_the_kept_lines(whoholds, python):
    whoholds.watch(python, write(whoholds, "job.py", JOB))
    assert whoholds("report", "--no-source", "out").returncode == 0
    assert [path.name for path in whoholds.out.iterdir() if COPY.encode() in path.read_bytes()] == []
