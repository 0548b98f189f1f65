"""The account: each sort of row against the kernel's count, at one peak, under every verb.

`read_report` checks that the rows of any report add up.
"""

import ctypes.util
import json
import re
import subprocess

import needs
import pytest
from harness import DEADLINE_S, MIB, TESTS, compile_program, marked_lines, read_report, started

PLANTED = TESTS / "programs/planted.py"
# The program's peak is this much shared memory on top of what it planted.
TOP = 96 * MIB
SORTS = {
    "blocks": "blocks",
    "objects": "objects",
    "small_blocks": "small_blocks",
    "freed": "freed",
    "freed_by_threads": "freed",
    "freed_objects": "freed",
    "pool": "pool",
    "file": "file",
    "runtime": "runtime",
    "unknown": "unknown",
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The environment in which planted.py finds its native library, as a part of an installed package."""
    folder = tmp_path_factory.mktemp("library") / "site-packages/quarry"
    folder.mkdir(parents=True)
    source = TESTS / "programs/native/planted_library.c"
    return {"PLANTED_LIBRARY": compile_program(source, folder, "-shared", "-fPIC")}


def plant(whoholds, python, *words, **popen):
    """The report, the summary, and the bytes that the kernel counted."""
    done = whoholds.run(python, PLANTED, *words, options=["-f"], **popen)
    assert done.returncode == (-9 if "kill" in words else 0), done.stderr
    return read_report(whoholds.out), done.stderr, int(done.stdout)


def rows(report, what):
    """Without the interpreter's own start, and without the top."""
    return [
        row
        for row in report["account"]
        if row["what"] == what and not row["imported"] and row["memory"] != "shared"
        if what != "runtime" or row["name"] == "quarry"
    ]


def bytes_of(report, what):
    return sum(row["bytes"] for row in rows(report, what))


def lines_of(row):
    return {site["line"] for site in row["sites"]}


@pytest.mark.parametrize("name", SORTS)
def test_planted_sort_has_its_bytes(whoholds, python, library, name):
    report, _, planted = plant(whoholds, python, name, env=library)
    assert planted > 55 * MIB
    assert bytes_of(report, SORTS[name]) == pytest.approx(planted, rel=0.2)
    assert name == "unknown" or report["peak"]["unattributed"] < report["peak"]["total"] / 20


@pytest.mark.parametrize("name", SORTS)
def test_twin_does_not_show_the_sort(whoholds, python, library, name):
    report, _, _ = plant(whoholds, python, name, "twin", env=library)
    assert report["peak"]["total"] > TOP
    # Of the 55 MiB or more that were planted, glibc may keep the lists' own tables. With the interpreter's
    # estimated share, those come to about 8.
    assert bytes_of(report, SORTS[name]) < (12 if name == "freed_objects" else 4) * MIB


def test_own_row_is_the_librarys_memory(whoholds, python):
    report, _, _ = plant(whoholds, python, "blocks")
    own = sum(row["bytes"] for row in rows(report, "whoholds") if row["memory"] == "private")
    assert own == pytest.approx(report["processes"][0]["shim_bytes"], abs=MIB)


@pytest.mark.parametrize(
    ("name", "kept_in", "types"),
    [
        ("objects", "dict", {"Session", "list"}),
        ("objects_without_a_block", "list", {"Session", "list"}),
        ("objects_of_malloc", "list", {"str"}),
        pytest.param("ten_million_objects", "list", {"tuple", "str"}, marks=pytest.mark.slow),
    ],
)
def test_objects_go_to_their_holder(whoholds, python, name, kept_in, types):
    report, _, planted = plant(whoholds, python, name)
    row = rows(report, "objects")[0]
    assert row["bytes"] == pytest.approx(planted, rel=0.2)
    assert row["holders"][0].endswith(f" -> {kept_in}")
    assert types <= {part["name"] for part in row["parts"]}


def test_small_blocks_have_the_line_that_ran_without_the_gil(whoholds, python):
    report, summary, _ = plant(whoholds, python, "small_blocks")
    row = rows(report, "small_blocks")[0]
    assert row["estimated"]
    assert lines_of(row) == marked_lines(PLANTED, "# allocates")
    assert re.search(r"MiB +\d+%  small blocks.*\n?.*libc.malloc\(size\)", summary)


def test_small_blocks_count_with_what_is_resident_of_them(whoholds, python):
    script = """
import ctypes
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.reallocarray.restype = ctypes.c_void_p
untouched = [libc.malloc(60_000) for _ in range(8000)]
written = [ctypes.memset(libc.malloc(20_000), 1, 20_000) for _ in range(3000)]
by_array = [ctypes.memset(libc.reallocarray(None, 200, 100), 1, 20_000) for _ in range(3000)]
"""
    by_line = {
        min(lines_of(row), default=0): row["bytes"]
        for row in rows(whoholds.watch(python, "-c", script), "small_blocks")
    }
    expected = [8000 * 4096, 3000 * 20_000, 3000 * 20_000]
    assert [by_line[line] for line in (5, 6, 7)] == pytest.approx(expected, rel=0.25)


FROM_JSON = """
import json
def main():
    rows = json.loads(str([[1.5, 2.5]] * 400_000))
    return [len(rows) for _ in range(20)]
main()
"""


@pytest.mark.parametrize(
    ("script", "holder"),
    [("import data", "global data.table -> dict"), (FROM_JSON, "main() local rows -> list")],
    ids=["in a module of the user's", "by one native call"],
)
def test_objects_have_their_holder_however_they_are_built(whoholds, python, script, holder):
    (whoholds.cwd / "data.py").write_text("table = {}\nfor i in range(200_000):\n    table[i] = [str(i), i + 0.5]\n")
    (whoholds.cwd / "job.py").write_text(script)
    assert rows(whoholds.watch(python, "job.py"), "objects")[0]["holders"] == [holder]


def test_objects_of_a_child_are_not_charged_to_what_it_inherited(whoholds, python):
    script = """
import os, time
inherited = [str(i) * 20 for i in range(300_000)]
if os.fork() == 0:
    own = []
    for i in range(300_000):
        own.append(str(i) * 20)
    time.sleep(0.3)
    os._exit(0)
os.wait()
"""
    largest = rows(whoholds.watch(python, "-c", script), "objects")[:2]
    by_holder = {(row["process"], row["holders"][0]): row["bytes"] for row in largest}
    expected = {("main", "global inherited -> list"): 50 * MIB, ("worker 0", "global own -> list"): 50 * MIB}
    assert by_holder == pytest.approx(expected, rel=0.2)


def test_pool_has_its_library_and_the_line_that_waited_for_its_thread(whoholds, python, library):
    row = rows(plant(whoholds, python, "pool", env=library)[0], "pool")[0]
    assert (row["name"], lines_of(row)) == ("quarry", marked_lines(PLANTED, "# grows"))


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal", "mimalloc"])
@pytest.mark.parametrize(
    ("name", "what"), [("small_blocks", "small_blocks"), ("freed_in_pages_of_any_malloc", "freed")]
)
def test_preloaded_allocator(whoholds, python, allocator, name, what):
    report, _, planted = plant(whoholds, python, name, env={"LD_PRELOAD": ctypes.util.find_library(allocator)})
    assert bytes_of(report, what) == pytest.approx(planted, rel=0.25)
    assert what != "freed" or allocator.startswith(rows(report, what)[0]["name"])


def test_code_that_is_read_at_exit_does_not_choose_the_peak(whoholds, python, library):
    script = f"""
import atexit, ctypes, os
atexit.register(ctypes.CDLL({str(library["PLANTED_LIBRARY"])!r}).read_code)
def work():
    table = os.urandom(32 << 20)
    return len(str(list(range(200_000))))
work()
"""
    report = whoholds.watch(python, "-c", script)
    assert report["peak"]["file"] < 24 * MIB
    assert (report["account"][0]["bytes"] // MIB, report["account"][0]["sites"][0]["function"]) == (32, "work")
    (process,) = report["processes"]
    assert process["peak"]["total"] == process["usage"]["peak"]["rss"] == report["peak"]["total"]
    assert "later code" in [row["what"] for row in report["coverage"]]


def test_holder_is_no_variable_of_a_call_that_had_returned(whoholds, python):
    script = """
import os, time
def load():
    first = os.urandom(32 << 20)
    time.sleep(0.05)
    return first
def use(second):
    return len(os.urandom(64 << 20))
use(load())
"""
    holders = [holder for row in whoholds.watch(python, "-c", script)["account"] for holder in row["holders"]]
    assert "use() local second -> bytes" in holders
    assert not [holder for holder in holders if holder.startswith("load()")]


def test_killed_process_shows_what_was_resident(whoholds, python):
    report, _, planted = plant(whoholds, python, "small_blocks", "kill")
    assert bytes_of(report, "small_blocks") == pytest.approx(planted, rel=0.2)
    assert report["peak"]["unattributed"] < report["peak"]["total"] / 10
    assert report["unfinished"][0]["live_bytes"] <= report["peak"]["total"]


def test_each_row_names_its_process(whoholds, python):
    script = """
import multiprocessing, os
def work(together):
    own = os.urandom(24 << 20)
    together.wait()
    __import__("time").sleep(0.5)
inherited = os.urandom(40 << 20)
context = multiprocessing.get_context("fork")
together = context.Barrier(2)
workers = [context.Process(target=work, args=(together,)) for _ in range(2)]
[worker.start() for worker in workers], [worker.join() for worker in workers]
"""
    report = whoholds.watch(python, "-c", script)
    by_process = {row["process"]: row["bytes"] / MIB for row in rows(report, "blocks") if row["bytes"] > 8 * MIB}
    assert by_process == pytest.approx({"main": 40, "worker (2 processes)": 48}, rel=0.1)
    assert report["peak"]["unattributed"] < report["peak"]["total"] / 10


SLEEPING_CHILD = """
import ctypes, os, select, sys, time
libc, size = ctypes.CDLL(None), 96 << 20
libc.syscall.restype = ctypes.c_void_p
data = bytearray(b"x") * size
read_end, write_end = os.pipe()
def fill_unseen():
    arguments = [{"x86_64": 9, "aarch64": 222}[os.uname().machine], 0, size, 3, 0x22, -1, 0]  # A raw mmap.
    ctypes.memset(libc.syscall(*map(ctypes.c_long, arguments)), 1, size)
if os.fork() == 0:
    if sys.argv[1] == "child maps": fill_unseen()
    if sys.argv[1] == "child maps, and runs on":  # All its own readings are from after the growth.
        fill_unseen()
        while not select.select([read_end], [], [], 0)[0]: bytearray(1 << 20)
    os.read(read_end, 1)
    os.kill(os.getpid(), 9)
time.sleep(0.3)
if sys.argv[1] == "parent maps": fill_unseen()
if sys.argv[1] == "parent writes": ctypes.memset((ctypes.c_char * size).from_buffer(data), 1, size)
time.sleep(1)
os.write(write_end, b"x")
os.wait()
"""


@pytest.mark.parametrize(
    ("case", "copied"), [("parent writes", 96), ("parent maps", 0), ("child maps", 0), ("child maps, and runs on", 0)]
)
def test_pages_that_are_copied_while_a_child_sleeps(whoholds, python, case, copied):
    report = whoholds.watch(python, "-c", SLEEPING_CHILD, case)
    copies = [row for row in rows(report, "blocks") if row["detail"] == "inherited"]
    assert sum(row["bytes"] for row in copies) / MIB == pytest.approx(copied, abs=12)
    assert report["peak"]["unattributed"] / MIB == pytest.approx(96 - copied, abs=12)
    assert all(row["title"] == "memory copied after a fork" for row in copies if row["estimated"])


def test_examining_a_child_copies_none_of_the_pages_that_it_shares(whoholds, python):
    script = """
import os, time
inherited = [os.urandom(8 << 20) for _ in range(8)]
if os.fork() == 0:
    own = os.urandom(16 << 20)
    time.sleep(0.3)
    print(open("/proc/self/smaps_rollup").read().split("Private_Dirty:")[1].split()[0], flush=True)
    os._exit(0)
os.wait()
"""
    done = whoholds.run(python, "-c", script, options=["-v"])
    assert "search for parts of blocks" in done.stderr
    assert int(done.stdout) << 10 < 32 * MIB


def size_in(text, title):
    return float(re.search(rf"([\d.]+) MiB +\d+%  {title}", text)[1]) * MIB


def test_snapshot_and_live_report(whoholds, python):
    needs.ptrace()
    with started([whoholds.command, "run", "-o", whoholds.out, "--", python, PLANTED, "objects", "wait"]) as run:
        planted, _ = int(run.stdout.readline()), run.stdout.readline()
        now = whoholds("snapshot", str(run.pid)).stdout
        live = whoholds("report", "out")
        run.communicate("", timeout=DEADLINE_S)
    assert size_in(now, "Python objects") == pytest.approx(planted, rel=0.2)
    assert "held by main() local planted -> dict" in now
    assert size_in(live.stdout + live.stderr, "Python objects") == pytest.approx(planted, rel=0.2)


@pytest.mark.parametrize("name", ["blocks", "objects", "small_blocks", "freed"])
def test_attach_accounts_for_what_was_there(whoholds, python, name):
    needs.ptrace()
    anyone_may_trace = ctypes.c_ulong(-1)
    prepare = lambda: ctypes.CDLL(None).prctl(0x59616D61, anyone_may_trace)  # noqa: E731
    with started([python, PLANTED, name, "wait"], preexec_fn=prepare, stderr=subprocess.DEVNULL) as host:
        planted, _ = int(host.stdout.readline()), host.stdout.readline()
        done = whoholds("attach", "-o", "out", "--duration", "100ms", str(host.pid))
        host.communicate("", timeout=DEADLINE_S)
    assert done.returncode == 0, done.stderr
    report = read_report(whoholds.out)
    assert bytes_of(report, name) == pytest.approx(planted, rel=0.2)
    assert report["peak"]["unattributed"] < report["peak"]["total"] / 10


def test_diff_names_the_row_that_changed(whoholds, python):
    _, _, planted = plant(whoholds, python, "freed")
    whoholds.out.rename(whoholds.cwd / "before")
    plant(whoholds, python, "freed", "twin")
    change = json.loads(whoholds("diff", "--format", "json", "before/report.json", "out").stdout)["account"][0]
    assert change["title"] == "freed, but kept by glibc's malloc"
    assert change["before"] - change["after"] == pytest.approx(planted, rel=0.2)
    assert change["title"] in whoholds("diff", "before", "out").stdout


@pytest.mark.torch
def test_activations_keep_their_role_once_they_are_freed(whoholds, python):
    script = """
import mmap, torch
x = torch.ones(1 << 20, requires_grad=True)
y = x
for _ in range(24):
    y = y.tanh()
y.sum().backward()
top = mmap.mmap(-1, 64 << 20)
for _ in range(16384):
    top.write(b"x" * 4096)
"""
    # So that glibc neither maps the tensors by themselves nor gives them back.
    env = {"OMP_NUM_THREADS": 1, "MALLOC_MMAP_THRESHOLD_": 16 * MIB, "MALLOC_TRIM_THRESHOLD_": 1024 * MIB}
    done = whoholds.run(python, "-c", script, env=env)
    (row,) = [row for row in rows(read_report(whoholds.out), "freed") if row["role"] == "saved for backward"]
    assert (row["bytes"], lines_of(row)) == (pytest.approx(88 * MIB, rel=0.25), {6})
    assert "activations saved for backward, now freed, but kept by glibc's malloc" in done.stderr


@pytest.mark.torch
def test_roles_of_a_training_step(whoholds, python):
    # With a fixed threshold, glibc keeps no freed tensor, which would move the peak.
    env = {"OMP_NUM_THREADS": 1, "MALLOC_MMAP_THRESHOLD_": 65536}
    done = whoholds.run(python, TESTS / "programs/training_roles.py", env=env)
    report = read_report(whoholds.out)
    for role, expected in json.loads(done.stdout).items():
        found = sum(row["bytes"] for row in report["account"] if row["role"] == role)
        assert found == pytest.approx(expected, rel=0.2), role
    saved = next(row for row in report["account"] if row["role"] == "saved for backward")
    assert saved["parts"][0]["name"] == "Gate"
    assert "activations saved for backward (Gate)" in done.stderr
    assert report["peak"]["unattributed"] < report["peak"]["total"] / 20


RETRIES_AN_IMPORT = """
import os
kept = []
for _ in range(400):
    data = os.urandom(100_000)
    kept.append([data[start : start + 200].hex() for start in range(0, len(data), 200)])
    try:
        import broken
    except ImportError:
        pass
"""
# Its objects are the last straw for most arenas, and are gone again at once.
BROKEN = """
def fail():
    scratch = [f"{number:400}" for number in range(2000)]
    raise ImportError(len(scratch))
fail()
"""


def test_an_import_that_fails_in_each_turn_does_not_get_the_loops_objects(whoholds, python, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "broken.py").write_text(BROKEN)
    script = tmp_path / "retries.py"
    script.write_text(f"import sys; sys.path.append({str(packages)!r})" + RETRIES_AN_IMPORT)
    report = whoholds.watch(python, script)
    assert sum(row["bytes"] for row in rows(report, "objects")) == pytest.approx(400 * 500 * 472, rel=0.15)


# A new thread's first block begins in the first page of its heap, beside the heap's header.
# The first peak has the mappings surveyed before there is such a heap.
FIRST_BLOCK_STAYS = """
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
enum { kPieces = 600, kSize = 80000 };
static char* volatile pieces[kPieces];
static void* Work(void* unused) {
  for (int i = 0; i < kPieces; ++i) pieces[i] = memset(malloc(kSize), i, kSize);
  for (int i = 1; i < kPieces - 1; ++i) free(pieces[i]);
  return unused;
}
static void Peak(size_t size) {
  pieces[1] = memset(malloc(size), 1, size);
  free(pieces[1]);
}
int main(void) {
  Peak(40 << 20);
  pthread_t thread;
  pthread_create(&thread, NULL, Work, NULL);
  pthread_join(thread, NULL);
  Peak(64 << 20);
}
"""


def test_the_heap_of_a_thread_is_found_while_its_first_block_lives(whoholds, tmp_path):
    source = tmp_path / "first_block_stays.c"
    source.write_text(FIRST_BLOCK_STAYS)
    report = whoholds.watch(compile_program(source, tmp_path, "-pthread"))
    assert bytes_of(report, "freed") == pytest.approx(598 * 80000, rel=0.1)
    assert report["peak"]["unattributed"] < 4 * MIB


IMPORTS_BESIDE_A_THREAD = """
import threading, time
def work():
    while True:
        bytearray(200_000)
        time.sleep(0.002)
threading.Thread(target=work, daemon=True).start()
import table
"""


def test_an_import_stays_one_while_another_thread_allocates(whoholds, python, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "table.py").write_text("ROWS = [(str(number), number + 0.5) for number in range(600_000)]")
    script = tmp_path / "beside.py"
    script.write_text(f"import sys; sys.path.append({str(packages)!r})" + IMPORTS_BESIDE_A_THREAD)
    report = whoholds.watch(python, script)
    assert report["findings"] == []
    assert bytes_of(report, "objects") < 4 * MIB
