"""Each export, read by the program that it is for."""

import gzip
import json
import pickle
import re
import shutil
import sys
from xml.etree import ElementTree

import pytest
import trace_processor
from harness import MIB, execute, read_report
from stored_runs import FAULTS, HOSTILE, hostile_run, line_of, stored_run

FORMATS = {
    "torch-snapshot": "snapshot.pickle",
    "pprof": "profile.pb.gz",
    "perfetto": "trace.json",
    "dot": "findings.dot",
}
MEMORY_VIZ = """
import json, pickle, sys
from torch.cuda import _memory_viz as viz
snapshot = pickle.load(open(sys.argv[1], "rb"))
views = {"stats": viz.segsum(snapshot), "trace": viz.trace(snapshot), "plot": viz.trace_plot(snapshot)}
views |= {"memory": viz.memory(snapshot, str), "segments": viz.segments(snapshot, str)}
print(json.dumps(views))
"""


@pytest.fixture
def faults(command, python):
    return stored_run(command, python, FAULTS, "cycle", "ring", "copy")


@pytest.fixture
def hostile(command, python):
    return hostile_run(command, python)


def export(whoholds, name, run, *options):
    done = whoholds("export", name, run.folder, "-f", "-o", FORMATS[name], *options)
    assert done.returncode == 0, done.stderr
    return whoholds.cwd / FORMATS[name]


def output_of(*argv):
    done = execute(argv, deadline=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def own_peak(run):
    return max(process["peak"]["total"] for process in run.report["processes"])


@pytest.mark.slow
def test_torch_reads_the_snapshot(whoholds, faults):
    views = json.loads(output_of(sys.executable, "-c", MEMORY_VIZ, export(whoholds, "torch-snapshot", faults)))
    stacks = [line.rsplit(" ", 1) for line in views["memory"].splitlines()]
    assert sum(int(size) for _, size in stacks) == own_peak(faults)
    for kind, marker in (("private", "the copy"), ("file", "the original")):
        pattern = f"{kind} memory;.*page_faults.py:{line_of(marker)}:copy"
        assert sum(int(size) for stack, size in stacks if re.search(pattern, stack)) == pytest.approx(32 * MIB, 0.01)
    assert "total_free: 0.0B" in views["stats"]
    assert len(re.findall(r"\[0:32\.0MiB\]", views["trace"])) == 2
    assert "snapshot.pickle" in views["plot"] and "seg_" in views["segments"]


@pytest.mark.slow
def test_pprof_reads_the_profile(whoholds, faults):
    pprof = ("go", "tool", "pprof", "-top", "-unit=B", "-nodefraction=0", "-lines")
    profile = export(whoholds, "pprof", faults)

    def cumulative(table, marker):
        return int(re.search(rf"(\d+)B +\S+%  .*page_faults.py:{line_of(marker)}$", table, re.M)[1])

    at_peak = output_of(*pprof, profile)
    assert "Type: peak_space" in at_peak and f"of {own_peak(faults)}B total" in at_peak
    assert cumulative(at_peak, "the copy") == pytest.approx(32 * MIB, 0.01)
    assert "page_faults.py:<module>" in at_peak
    mapped = output_of(*pprof, "-tagfocus=memory=file", profile)
    assert cumulative(mapped, "the original") == 32 * MIB and f":{line_of('the copy')}\n" not in mapped
    ever = output_of(*pprof, "-sample_index=alloc_space", profile)
    assert cumulative(ever, "the batch") == pytest.approx(48 * MIB, 0.01)


@pytest.mark.slow
def test_perfetto_reads_the_trace(whoholds, faults):
    errors, counters, slices = trace_processor.query(
        export(whoholds, "perfetto", faults),
        "select json_group_array(name) from stats where severity != 'info' and value > 0",
        """select json_group_object(name, most) from (select t.name, max(value) most from counter c
           join process_counter_track t on c.track_id = t.id join process p using (upid)
           where p.name like 'whole run%' group by t.name)""",
        "select json_group_array(json_array(name, dur)) from slice",
    )
    assert errors == []
    assert counters["private bytes"] == max(sample["private"] for sample in faults.report["timeline"])
    titles = [f"{n}. {finding['kind'].replace('_', ' ')}" for n, finding in enumerate(faults.report["findings"], 1)]
    (copy,) = (title for title in titles if "second copy" in title)
    assert counters[f"{copy}: held twice bytes"] == pytest.approx(32 * MIB, 0.01)
    assert [name for name, _ in slices].count("collection") == 4
    durations = dict(slices)
    assert len(titles) >= 3 and {"peak", *titles} <= set(durations)
    assert durations[f"{copy}: original"] > 0 and durations[f"{copy}: copy"] > 0


def drawn_texts(path):
    done = execute(["dot", "-Tsvg", path])
    assert (done.returncode, done.stderr) == (0, "")
    texts = ElementTree.fromstring(done.stdout).iter("{http://www.w3.org/2000/svg}text")
    return [text.text.replace("\xa0", " ") for text in texts]


def test_dot_draws_the_findings(whoholds, faults):
    texts = drawn_texts(export(whoholds, "dot", faults))
    assert {"2. cycle, 16.0 MiB (confirmed)", "Batch", "Loader", "cut here", "weights.bin", "mapped"} <= set(texts)


def test_hostile_names_stay_text(whoholds, hostile):
    texts = drawn_texts(export(whoholds, "dot", hostile))
    assert HOSTILE.replace("/", "|").replace("\x1b", "\\x1b") + "\\xff.bin" in texts
    assert any(text.endswith('# </script><!-- "quoted" \\N') for text in texts)
    trace = json.loads(export(whoholds, "perfetto", hostile).read_text(encoding="utf-8"))
    assert "caf\\xe9" in trace["traceEvents"][0]["args"]["name"] and "\\u001b" not in json.dumps(trace)


def test_hostile_frames_stay_text(whoholds, python):
    code = "exec(compile('kept = bytearray(b\"1\") * (32 << 20)', 'a\\x1b[2J\\udcff.py', 'exec'))"
    whoholds.watch(python, "-c", code)
    for name in ("pprof", "torch-snapshot"):
        assert whoholds("export", name, whoholds.out).returncode == 0
    snapshot = pickle.loads((whoholds.out / "snapshot.pickle").read_bytes())
    assert any("a\\x1b[2J" in frame["filename"] for each in snapshot["segments"] for frame in each["frames"])
    profile = gzip.decompress((whoholds.out / "profile.pb.gz").read_bytes())
    assert b"a\\x1b[2J" in profile and b"\x1b[2J" not in profile


def test_one_process_can_be_chosen(whoholds, command, python):
    run = stored_run(command, python, FAULTS, "workers", workers=3)
    for process in run.report["processes"][:2]:
        path = export(whoholds, "torch-snapshot", run, "--pid", str(process["pid"]))
        assert (
            sum(each["total_size"] for each in pickle.loads(path.read_bytes())["segments"]) == process["peak"]["total"]
        )


def everything_written(whoholds, *options):
    """The summary, both reports, every export and every diff, of the run in `whoholds.out`."""
    texts = {"summary": whoholds("report", whoholds.out, *options).stderr}
    for name in ("report.json", "report.html"):
        texts[name] = (whoholds.out / name).read_text(encoding="utf-8")
    for name in FORMATS:
        assert whoholds("export", name, whoholds.out, "-f", *options).returncode == 0
        content = (whoholds.out / FORMATS[name]).read_bytes()
        texts[name] = (gzip.decompress(content) if name == "pprof" else content).decode(errors="replace")
    for name in ("text", "json", "html"):
        texts[f"diff {name}"] = whoholds("diff", "--format", name, whoholds.out, whoholds.out).stdout
    assert all("page_faults.py" in text for text in texts.values())
    return {name for name, text in texts.items() if "mapping[:]" in text}


def test_no_source_covers_everything(whoholds, faults):
    shutil.copytree(faults.folder, whoholds.out)
    assert len(everything_written(whoholds)) == 8  # The two binary formats have no place for source.
    assert "mapping[:]" not in whoholds("diff", "--no-source", whoholds.out, whoholds.out).stdout
    assert everything_written(whoholds, "--no-source") == set()


def test_no_source_stays_with_the_run(whoholds, python):
    done = whoholds.run(python, FAULTS, "copy", options=["--no-source", "--minor"])
    assert f"page_faults.py:{line_of('the copy')}" in done.stderr and "mapping[:]" not in done.stderr
    assert all(b"mapping[:]" not in path.read_bytes() for path in whoholds.out.iterdir())
    assert everything_written(whoholds) == set()
    assert whoholds("report", whoholds.out, env={"WHOHOLDS_NO_SOURCE": "0"}).returncode == 0
    assert "mapping[:]" in read_report(whoholds.out)["findings"][0]["sites"][0]["source"]


def test_a_cut_recording_is_exported_with_a_warning(whoholds, faults):
    shutil.copytree(faults.folder, whoholds.out)
    largest = max(whoholds.out.glob("*.whoholds"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:6000])
    for name in FORMATS:
        done = whoholds("export", name, whoholds.out)
        assert done.returncode == 0 and largest.name in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dot"], "FORMAT DIR"),
        (["svg", "RUN"], "'svg' is not torch-snapshot, pprof, perfetto or dot"),
        (["dot", "missing"], "No such file or directory"),
        (["dot", "."], "holds no recording"),
        (["dot", "RUN", "-o", "notes.txt"], "replace it with --force"),
        (["dot", "RUN", "-f", "-o", "."], "is not a plain file"),
        (["dot", "RUN", "-o", "missing/x.dot"], "cannot write missing/x.dot"),
        (["dot", "RUN", "--pid", "1"], "covers the whole run"),
        (["pprof", "RUN", "--pid", "none", "-o", "x"], "no recording of a process 'none'"),
    ],
)
def test_bad_input_is_named(whoholds, faults, words, message):
    (whoholds.cwd / "notes.txt").write_text("mine")
    done = whoholds("export", *(faults.folder if word == "RUN" else word for word in words))
    assert done.returncode == 125 and message in done.stderr
    assert {path.name: path.read_text() for path in whoholds.cwd.iterdir()} == {"notes.txt": "mine"}
