"""Uses the Python API, well and badly. Prints, as JSON, the failure of each named scenario or null."""

import gc
import json
import mmap
import os
import sys
import tempfile
import threading
import traceback
from pathlib import Path

import numpy as np

import whoholds

MIB = 1 << 20
LAUNCHED = bool(os.environ.get("LAUNCHED"))
generator = np.random.default_rng(0)
kept = []


def noise(mib=16):
    return generator.random(int(mib * MIB) // 8)


def kinds(findings):
    return sorted((finding.kind, round(finding.bytes / MIB)) for finding in findings)


def raised(kind, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


class Node:
    def __init__(self):
        self.rows = noise()
        self.me = self


def scenario_second_copy():
    original = noise()
    with whoholds.watch() as run, whoholds.scope("load"):
        assert run.findings == []
        copy = original.copy()
        whoholds.label(copy, "the copy")
        assert kinds(run.findings) == [("second_copy", 16)]
    (finding,) = run.findings
    assert (finding.level, finding.sites[0].source) == ("confirmed", "copy = original.copy()")
    assert finding.sites[0].scopes[-1] == "load" and "the copy" in finding.raw["tensors"]
    assert any("local copy" in path for path in finding.holders), finding
    assert "copy = original.copy()" in str(finding) and "1 finding" in str(run) and "Report:" not in str(run)


def scenario_each_watch_has_its_own_findings():
    original = noise()
    for is_faulty in (True, False, True):
        with whoholds.watch() as run:
            other = original.copy() if is_faulty else original[:]
        assert len(run.findings) == is_faulty, run
        del other


def scenario_nested_watches():
    with whoholds.watch() as outer:
        first = noise(32)
        second = first.copy()
        with whoholds.watch(min_finding="1MiB") as inner:
            third = noise(4)
            fourth = third.copy()
    assert kinds(inner.findings) == [("second_copy", 4)]
    assert kinds(outer.findings) == [("second_copy", 32)]
    assert inner.report["unfinished"] == [], inner
    # Under the launcher, the outer watch is a scope too.
    assert "by scope" not in str(inner) or "LAUNCHED" in os.environ, inner
    del second, fourth


def scenario_overlapping_watches():
    first, second = whoholds.watch().start(), whoholds.watch().start()
    assert first.stop().findings == []
    pair = [noise()]
    pair.append(pair[0].copy())
    assert kinds(second.stop().findings) == [("second_copy", 16)]


def scenario_intended_and_brief_copies():
    original = noise()
    with whoholds.watch(brief_copies=True) as run:
        with whoholds.intended_copies():
            backup = original.copy()
        assert run.findings == []
        original[: len(original) // 2].copy()
    assert kinds(run.findings) == [("second_copy", 8)]
    del backup


def scenario_cycles_as_they_are_collected():
    heard, callbacks = [], list(gc.callbacks)
    with whoholds.watch(on_finding=heard.append) as run:
        for _ in range(4):
            Node()
            gc.collect()
            assert kinds(heard) == [("cycle", 16)]
        pair = [noise()]
        pair.append(pair[0].copy())
    assert heard[0].holders[0] == "Node -> .me -> Node"
    assert [finding.kind for finding in heard] == ["cycle", "second_copy"]
    assert kinds(run.findings) == [("cycle", 16), ("second_copy", 16)] and gc.callbacks == callbacks


def scenario_a_callback_that_raises():
    def body():
        with whoholds.watch(on_finding=lambda finding: 1 / 0):
            Node()
            gc.collect()

    raised(ZeroDivisionError, body)


def scenario_expect_freed():
    def outliving(action, **keywords):
        try:
            with whoholds.expect_freed(**keywords):
                action()
        except whoholds.OutlivedError as error:
            assert isinstance(error, AssertionError) and error.findings[0].holders[0] in str(error)
            return [(finding.bytes // MIB, finding.holders[0]) for finding in error.findings]
        finally:
            kept.clear()
        return []

    def keep():
        kept.append(noise(1))

    def keep_in_thread():
        thread = threading.Thread(target=keep)
        thread.start()
        thread.join()

    path = "global kept -> [0] -> ndarray f64[131072]"
    assert outliving(noise) == []
    assert outliving(keep) == [(1, path)]
    assert outliving(keep, allowed=MIB) == []
    assert outliving(keep_in_thread) == []
    assert outliving(keep_in_thread, all_threads=True) == [(1, path)]
    assert outliving(lambda: kept.extend(range(50_000))) == []
    assert outliving(lambda: __import__("pydoc_data.topics")) == []
    assert outliving(lambda: noise(2).reshape(512, 512) @ noise(2).reshape(512, 512)) == []
    gc.disable()
    assert outliving(Node) == [(16, "Node -> .me -> Node")]
    gc.enable()
    raised(ZeroDivisionError, outliving, lambda: (keep(), 1 / 0))


def scenario_who():
    kept.append({"rows": noise(1)})
    view = kept[0]["rows"][5:]
    assert sorted(whoholds.who(view)) == [
        "global kept -> [0] -> ['rows'] -> ndarray f64[131072]",
        "scenario_who() local view -> .base -> ndarray f64[131072]",
    ], whoholds.who(view)
    assert whoholds.who(noise(1)) == []
    tiny = np.zeros(3)
    assert whoholds.who(tiny) == ["scenario_who() local tiny -> ndarray f64[3]"]
    assert "is followed at" in raised(ValueError, whoholds.who, tiny.ctypes.data)
    if not LAUNCHED:
        small = bytearray(10_000)
        assert whoholds.who(small) == ["scenario_who() local small -> bytearray"]


def scenario_where():
    np.save("rows.npy", noise())
    view = np.load("rows.npy", mmap_mode="r")
    for _ in range(2):
        place = whoholds.where(view[MIB:][::-1])
        assert (place.memory, Path(place.file).name, place.offset) == ("file", "rows.npy", 128 + 8 * MIB)
        assert (place.bytes, place.resident) == (8 * MIB, 0)
    with whoholds.watch():
        place = whoholds.where(np.array(view[MIB:]))
        assert (place.memory, place.file, place.resident) == ("private", None, 8 * MIB)
        assert (Path(place.source_file).name, place.source_offset) == ("rows.npy", 128 + 8 * MIB)
        assert place.source == view[MIB:].ctypes.data
    with mmap.mmap(-1, MIB) as shared:
        assert whoholds.where(shared).memory == "shared"
    assert whoholds.where(memoryview(b"0123456789")[2::2]).bytes == 7
    assert whoholds.where(view.ctypes.data).offset == 128


def scenario_torch_imported_before():
    import torch
    from safetensors.torch import load_file, save_file

    save_file({"a": torch.randn(4 * MIB), "b": torch.randn(4 * MIB)}, "model.safetensors")
    view = load_file("model.safetensors")["b"]
    offset = os.path.getsize("model.safetensors") - 16 * MIB
    with whoholds.watch() as run:
        clone = view.clone()
        of_view, of_clone, of_cast = map(whoholds.where, (view, clone, view[:MIB].half()))
    assert (of_view.memory, Path(of_view.file).name, of_view.offset) == ("file", "model.safetensors", offset)
    assert (of_clone.memory, of_clone.file, of_clone.converted) == ("private", None, False)
    assert (of_clone.source, of_clone.source_file, of_clone.source_offset) == (view.data_ptr(), of_view.file, offset)
    assert of_cast.converted and of_cast.source_file == of_view.file
    assert kinds(run.findings) == [("second_copy", 16)], run
    assert whoholds.who(clone) == ["scenario_torch_imported_before() local clone -> Tensor f32[4194304]"]
    assert whoholds.where(clone).memory == "private" and whoholds.where(clone.untyped_storage()).bytes == 16 * MIB
    assert whoholds.where(torch.ones(MIB).share_memory_()).memory == "shared"
    for hollow in (torch.empty(0), torch.empty(3, device="meta"), torch.eye(3).to_sparse()):
        raised(ValueError, whoholds.where, hollow)
    with whoholds.expect_freed():
        layer = torch.nn.Sequential(torch.nn.Conv2d(16, 64, 3), torch.nn.Linear(126, 1024))
        layer(torch.randn(4, 16, 128, 128)).sum().backward()
        del layer


def scenario_reports():
    with whoholds.watch(output="written") as run:
        whoholds.phase("first")
        rows = noise()
        whoholds.snapshot()
        whoholds.phase(None)
    assert json.loads(Path("written/report.json").read_text()) == run.report
    assert {"name": "first", "allocated": rows.nbytes}.items() <= next(
        row for row in run.report["scopes"] if row["name"] == "first"
    ).items()
    assert run.html == Path("written/report.html").read_text()


def scenario_suppressions():
    Path("rules").write_text("second_copy:*python_api.py*\n")
    with whoholds.watch(suppressions="rules") as run:
        pair = [noise()]
        pair.append(pair[0].copy())
    assert (run.findings, run.report["suppressed"]) == ([], 1)


def scenario_bad_use():
    run = whoholds.watch()
    assert "not started" in raised(whoholds.Error, run.stop)
    assert "not started" in raised(whoholds.Error, lambda: run.findings)
    with run:
        assert "started already" in raised(whoholds.Error, run.start)
    assert "stopped already" in raised(whoholds.Error, run.stop)
    assert "min-size" in raised(ValueError, whoholds.watch(min_size="lots").start)
    assert "verify" in raised(ValueError, whoholds.watch(verify="maybe").start)
    assert "absent" in raised(ValueError, whoholds.watch(suppressions="absent").start)
    assert "/dev/null" in raised(whoholds.Error, lambda: whoholds.watch(output="/dev/null/x").start().stop())
    raised(TypeError, whoholds.watch, on_finding=3)
    raised(ValueError, whoholds.expect_freed(allowed=-1).__enter__)
    for name in ("", "a\0b"):
        raised(ValueError, whoholds.scope(name).__enter__)
    raised(TypeError, whoholds.phase, 3)
    for question in (whoholds.where, whoholds.who):
        for value in (0, 4096, -1, 2**64, 2**64 - 1):
            raised(ValueError, question, value)
    raised(ValueError, whoholds.where, b"")
    for value in ("text", None, [1], True):
        raised(TypeError, whoholds.where, value)


def scenario_after_fork():
    child = -1
    try:
        with whoholds.watch() as run, whoholds.expect_freed():
            if (child := os.fork()) == 0:
                assert "forked" in raised(whoholds.Error, lambda: run.findings)
                with whoholds.watch() as own:
                    pair = [noise()]
                    pair.append(pair[0].copy())
                assert kinds(own.findings) == [("second_copy", 16)]
            else:
                assert os.waitpid(child, 0)[1] == 0
    except BaseException:
        if child == 0:
            traceback.print_exc()
            os._exit(1)
        raise
    if child == 0:
        os._exit(0)
    assert kinds(run.findings) == [("second_copy", 16)] or LAUNCHED, run


def main():
    failures = {}
    tempfile.tempdir = tempfile.mkdtemp(dir=os.getcwd())
    for name in sys.argv[1:]:
        try:
            globals()[f"scenario_{name}"]()
            assert os.listdir(tempfile.tempdir) == [] or name == "torch_imported_before"
            failures[name] = None
        except Exception:
            failures[name] = traceback.format_exc()
        kept.clear()
        gc.collect()
    print(json.dumps(failures))


if __name__ == "__main__":
    main()
