"""The fix that a finding's advice describes ends the finding, and lowers the peak by what it said."""

import re
import shutil

import pytest
from harness import MIB, TESTS, detected, read_report

SOURCE = TESTS / "programs/fixes.py"
# The kind of each fault, and the words of its advice that the fix follows.
FAULTS = {
    "plain_copy": ("second_copy", "use a view"),
    "brief_copy": ("second_copy", "a view"),
    "cast_copy": ("second_copy", "create it in the final type"),
    "joined_copy": ("second_copy", "Allocate the whole first"),
    "loaded_twice": ("second_copy", "once and share"),
    "loaded_state": ("second_copy", "assign=True"),
    "object_cycle": ("cycle", "`Batch.origin`"),
    "hook_cycle": ("cycle", "handle.remove()"),
    "kept_exceptions": ("retained", "Keep the message"),
    "cache_key": ("retained", "cached_property"),
    "growing_list": ("retained", "`history`"),
    "growing_objects": ("retained", "`log`"),
    "backlog": ("retained", "`frames` is filled faster"),
    "small_views": ("oversized_view", ".copy()"),
    "loaded_by_each": ("fork_copy", "load it once, before forking"),
    "lost_in_c": ("leak", "never freed"),
    "lost_references": ("leak", "keeps a reference"),
    "dead_local": ("unused", "`raw = None`"),
    "last_round": ("unused", "`logits = None`"),
    "freed_in_heap": ("unreleased", "malloc_trim"),
}
WITH_TORCH = {"loaded_state", "hook_cycle"}
SLOW = WITH_TORCH | {"cast_copy", "loaded_twice", "cache_key", "growing_objects", "lost_references"}


def without_code(report):
    """A lower peak may come at another moment, when more or less of the libraries has been read."""
    return sum(row["bytes"] for row in report["account"] if (row["what"], row["memory"]) != ("runtime", "file"))


def parameter(name):
    marks = [pytest.mark.torch] * (name in WITH_TORCH) + [pytest.mark.slow] * (name in SLOW)
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", [parameter(name) for name in FAULTS])
def test_the_fix_saves_what_was_predicted(whoholds, python, name):
    kind, advice = FAULTS[name]
    before = whoholds.watch(python, SOURCE, name)
    assert [finding["kind"] for finding in before["findings"]] == [kind]
    (finding,) = before["findings"]
    assert advice in finding["advice"]
    after = whoholds.watch(python, SOURCE, name, "--fixed")
    assert after["findings"] == []
    assert finding["saves"] > 32 * MIB
    assert without_code(before) - without_code(after) == pytest.approx(finding["saves"], rel=0.25)


def test_leaked_objects_are_named_by_type_and_line(whoholds, python):
    (finding,) = whoholds.watch(python, SOURCE, "lost_references")["findings"]
    types = re.match(r"Python objects \((.*?)\)", finding["detail"])[1]
    assert set(types.split(", ")) == {"str", "Token"}
    assert finding["sites"][0]["function"] in ("lost_references", "Token.__init__", "__init__")


GROWS_BESIDE_TEMPORARIES = """seen = []
def handle(number):
    words = [str(number * factor) for factor in range(50)]
    seen.append(words)
    return len([word.upper() for word in " ".join(words).split()])
for number in range(25_000):
    handle(number)
"""


def test_growth_of_objects_is_shown_where_the_container_gains_them(whoholds, python):
    (whoholds.cwd / "job.py").write_text(GROWS_BESIDE_TEMPORARIES)
    done = whoholds.run(python, "job.py", options=["--fail-over", "16MiB"])
    (finding,) = read_report(whoholds.out)["findings"]
    assert [site["line"] for site in finding["sites"]] == [4]
    assert done.returncode == 0
    assert "--fail-over counts only confirmed findings" in done.stderr


def test_a_killed_process_has_its_arenas_where_the_container_gains_them(whoholds, python):
    (whoholds.cwd / "job.py").write_text(GROWS_BESIDE_TEMPORARIES + "import os; os.kill(os.getpid(), 9)")
    whoholds.run(python, "job.py")
    (process,) = read_report(whoholds.out)["unfinished"]
    assert process["live"][0]["sites"][0]["line"] == 4


PINNED_BY_OBJECTS = """import hashlib, os
def load():
    ids, bodies = [], []
    for _ in range(30_000):
        bodies.append(os.urandom(16) * 400)
        ids.append(os.urandom(600))
    return ids
ids = load()
for _ in range(1_500_000):
    hashlib.sha1(b"").digest()
"""


def test_a_heap_of_small_pieces_has_its_pin_and_no_advice_for_large_ones(whoholds, python):
    (whoholds.cwd / "job.py").write_text(PINNED_BY_OBJECTS)
    (finding,) = whoholds.watch(python, "job.py")["findings"]
    assert [site["line"] for site in finding["sites"] if site["role"] == "pinning"] == [6]
    assert "MMAP_THRESHOLD" not in finding["advice"]


# The main thread runs only while little is alive, and the interpreter's teardown frees the pins.
ARENAS_OF_THREADS = """
import ctypes, os, sys, threading, time
if "--fixed" in sys.argv:
    ctypes.CDLL(None).mallopt(-8, 1)  # M_ARENA_MAX
class Previews(dict):
    def __del__(self, sleep=time.sleep):
        self.clear()
        sleep(0.2)
previews, turn, end_of_round = Previews(), threading.Lock(), threading.Barrier(6)
def render():
    tiles = [os.urandom(1024) * 64 for _ in range(640)]
    return b"".join(tile[:160] for tile in tiles)
def serve(worker):
    time.sleep(0.2)
    for _ in range(16):
        with turn:
            previews[worker] = render()
        end_of_round.wait()
threads = [threading.Thread(target=serve, args=(worker,)) for worker in range(6)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""


def test_arenas_that_go_back_only_in_the_teardown_are_unreleased(whoholds, python):
    (finding,) = whoholds.watch(python, "-c", ARENAS_OF_THREADS)["findings"]
    assert finding["kind"] == "unreleased"
    assert "MALLOC_ARENA_MAX=1" in finding["advice"]
    assert whoholds.watch(python, "-c", ARENAS_OF_THREADS, "--fixed")["findings"] == []


def test_ctrl_c_does_not_read_as_a_kill(whoholds, python):
    done = whoholds.run(python, "-c", "kept = bytearray(1 << 20)\nraise KeyboardInterrupt")
    assert "ended with signal 2" in done.stderr
    assert "killed" not in done.stderr


def test_the_summary_and_diff_show_the_prediction(whoholds, python):
    summary = whoholds.run(python, SOURCE, "dead_local").stderr
    assert "saves     96.0 MiB: peak " in summary
    shutil.move(whoholds.out, whoholds.cwd / "before")
    whoholds.watch(python, SOURCE, "dead_local", "--fixed")
    assert "predicted to change the peak by -96.0 MiB, and it changed by -9" in whoholds("diff", "before", "out").stdout


FEW_ROWS = """
import time
import numpy as np
table = np.random.default_rng(0).random((65536, 256), dtype="f4")
before = {copy}
table[12345, 7] += {change}
time.sleep(0.3)
"""


@pytest.mark.parametrize("copy", ["table.copy()", "table.astype('f8')", "table.T.copy()"])
@pytest.mark.parametrize("change", [0, 1])
def test_one_changed_value_makes_it_no_copy(whoholds, python, copy, change):
    report = whoholds.watch(python, "-c", FEW_ROWS.format(copy=copy, change=change))
    assert [finding["level"] for finding in detected(report)] == ([] if change else ["confirmed"])


TILES = """
import time
import numpy as np
def make_row():
    return np.random.default_rng(0).random(1 << 17)
{making}
time.sleep(0.3)
"""


@pytest.mark.parametrize(
    ("making", "kinds"),
    [
        ("tiled = np.tile(make_row(), 64)", []),
        ("for _ in range(80): np.tile(make_row(), 64).sum()", []),
        ("row = make_row()\ntiled = np.tile(row, 64)", ["second_copy"]),
    ],
)
def test_repeats_are_a_copy_only_beside_an_original_that_is_kept(whoholds, python, making, kinds):
    report = whoholds.watch(python, "-c", TILES.format(making=making))
    assert [finding["kind"] for finding in detected(report)] == kinds
