"""What whoholds must answer about torch on a GPU. The tests on the fakes and gpu/run.py both run these checks.

Each takes a machine, which has:
    watch(*program, succeeds=True, **variables)  the report, and the program's output
    alone(*program, **variables)                 the exit status and output of an unwatched run
    command, python, folder, variables           whoholds, the interpreter, a scratch folder, and what a program needs

The expected values are model-labelled. Where it can, a check takes them from torch's own figures or from a rerun.
"""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import types

from cuda_checks import MIB, PROGRAMS, line_of

ACCOUNT, FULL = PROGRAMS / "cuda_account.py", PROGRAMS / "cuda_full.py"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
ALLOCATORS = {"native": {}, "expandable": EXPANDABLE, "async": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}}
CHECKS = {}


def check(*cases):
    """Registers the function, once for each of its cases if it has any."""

    def register(function):
        name = function.__name__.replace("_", " ")
        for case in cases:
            CHECKS[f"{name} {case}"] = lambda machine, case=case: function(machine, case)
        if not cases:
            CHECKS[name] = function
        return function

    return register


def fills_the_gpu(name):
    return "out of memory" in name


def torch_says(output):
    return json.loads(output.splitlines()[-1])


def reserved_alone(machine, *program, **variables):
    status, output = machine.alone(*program, **variables)
    assert status == 0, output
    return torch_says(output)["reserved"]


def gpu_rows(report, **wanted):
    return [row for row in report["account"] if row["memory"] == "device" and wanted.items() <= row.items()]


def total(rows):
    return sum(row["bytes"] for row in rows)


def lines(item):
    return [site["line"] for site in item["sites"]]


def on_gpu(report):
    return [finding for finding in report["findings"] if finding["memory"] == "device"]


def assert_near(predicted, actual):
    assert abs(predicted - actual) <= actual / 4, (
        f"{predicted / MIB} MiB were predicted, and a rerun gave {actual / MIB}"
    )


@check(*ALLOCATORS)
def account_of_training(machine, allocator):
    report, output = machine.watch(ACCOUNT, "training", **ALLOCATORS[allocator])
    tensors, cache = gpu_rows(report, what="blocks"), gpu_rows(report, what="freed")
    assert total(tensors) == report["devices"][0]["in_tensors"] and not gpu_rows(report, what="unknown")
    assert total(tensors) + total(cache) == report["devices"][0]["peak"]
    if allocator != "async":  # The driver keeps that one's highest figures apart for tensors and graphs.
        assert total(tensors) + total(cache) == torch_says(output)["reserved"]
    size = {
        role: total(gpu_rows(report, role=role)) / MIB for role in ("weights", "optimizer state", "saved for backward")
    }
    assert (round(size["weights"]), round(size["optimizer state"])) == (32, 64) and size["saved for backward"] >= 96, (
        size
    )
    assert "local optimizer" in gpu_rows(report, role="optimizer state")[0]["holders"][0]
    assert line_of(ACCOUNT, "# the backward pass") in lines(gpu_rows(report, role="temporaries")[0])
    assert on_gpu(report) == []


@check("longer_each_round", "gaps_too_small")
def gain_of_expandable_segments(machine, name):
    report, output = machine.watch(ACCOUNT, name)
    fragmentation = report["devices"][0]["fragmentation"]
    assert torch_says(output)["reserved"] == reserved_alone(machine, ACCOUNT, name)
    assert_near(
        fragmentation["expandable_saves"],
        torch_says(output)["reserved"] - reserved_alone(machine, ACCOUNT, name, **EXPANDABLE),
    )
    marker, holder, largest = (
        ("# the pair", "local kept", 108) if "gaps" in name else ("# the summary", "summaries", 170)
    )
    pin = fragmentation["pins"][0]
    assert (pin["site"]["line"], fragmentation["largest_free"]) == (line_of(ACCOUNT, marker), largest * MIB)
    assert holder in pin["holders"][0] and pin["keeps"] == fragmentation["split_up"]


@check()
def no_fragmentation(machine):
    fragmentation = machine.watch(ACCOUNT, "longer_each_round", "fixed")[0]["devices"][0]["fragmentation"]
    assert fragmentation["free"] < 32 * MIB and fragmentation["expandable_saves"] < 32 * MIB, fragmentation


@check("kept_outputs", "dead_variable", "last_round")
def finding_and_its_saving(machine, name):
    kind, holder = {"kept_outputs": ("retained", "outputs"), "dead_variable": ("unused", "raw")}.get(
        name, ("unused", "outputs")
    )
    report, _ = machine.watch(ACCOUNT, name)
    (finding,) = on_gpu(report)
    assert (finding["kind"], finding["device"]) == (kind, "cuda:0") and f"local {holder} " in finding["holders"][0]
    mended, _ = machine.watch(ACCOUNT, name, "fixed")
    assert on_gpu(mended) == []
    assert_near(finding["saves"], report["peak"]["device"] - mended["peak"]["device"])


@check()
def attention_may_keep_its_keys_and_values(machine):
    assert on_gpu(machine.watch(ACCOUNT, "decoding")[0]) == []
    (finding,) = on_gpu(machine.watch(ACCOUNT, "hooks_that_concatenate")[0])
    assert finding["kind"] == "retained" and "seen" in finding["holders"][0], finding


@check()
def inputs_may_get_longer(machine):
    assert "retained" not in [finding["kind"] for finding in on_gpu(machine.watch(ACCOUNT, "sorted_by_length")[0])]


@check()
def line_of_a_backward_pass_with_another_inside(machine):
    report, _ = machine.watch(ACCOUNT, "checkpointed")
    made = [row for row in gpu_rows(report) if lines(row) == [line_of(ACCOUNT, "# the outer pass")]]
    assert total(made) >= 128 * MIB, gpu_rows(report)


# The first advice must say this, and `fixed` does what it says.
ADVICE = {
    "kept_results": "If not all of `results` is needed",
    "dead_variable": "`raw = None`",
    "retry_in_handler": "after the except block",
    "summed_losses": ".detach()",
    "fragmented": "expandable_segments:True",
    "large_batch": "start with 1/2",
    "inference": "torch.no_grad()",
    "evaluation_after_training": "torch.no_grad()",
    "working_copies": "fused=True",
    "optimizer_state": "train fewer parameters",
    "in_backward": "start with 1/2",
    "limited": "set_per_process_memory_fraction",
    "in_a_comprehension": "before this line runs",
}


@check(*ADVICE)
def advice_after_out_of_memory(machine, name):
    report, _ = machine.watch(FULL, name, succeeds=False)
    failure = report["out_of_memory"]
    assert failure["site"]["line"] in range(*extent_of(name)), failure["site"]
    assert ADVICE[name] in failure["advice"][-1 if name == "inference" else 0], failure["advice"]
    assert total(failure["account"]) == failure["capacity"] - failure["free"]
    has_fault = name in ("kept_results", "dead_variable", "retry_in_handler", "summed_losses")
    assert bool(failure["findings"]) == bool(on_gpu(report)) == has_fault, report["findings"]
    assert machine.alone(FULL, name)[1] == ""
    assert machine.alone(FULL, name, "fixed", **(EXPANDABLE if name == "fragmented" else {}))[1] == "finished\n"


def extent_of(name):
    first = line_of(FULL, f"def {name}(")
    return first, line_of(FULL, f"# refused in {name}") + 1


@check()
def holders_at_out_of_memory(machine):
    """They are taken before the frames unwind. Afterwards the variables are held through the traceback."""
    failure = machine.watch(FULL, "large_batch", succeeds=False)[0]["out_of_memory"]
    paths = [path for row in failure["account"] for path in row["holders"]]
    assert any(path.startswith("large_batch() local batch") for path in paths), paths
    assert not any("traceback" in path for path in paths), paths
    assert total(row for row in failure["account"] if row["role"] == "saved for backward") >= 640 * MIB


@check()
def pins_at_out_of_memory(machine):
    fragmentation = machine.watch(FULL, "fragmented", succeeds=False)[0]["out_of_memory"]["fragmentation"]
    (pin,) = fragmentation["pins"]
    assert (pin["keeps"], pin["segments"], fragmentation["largest_free"]) == (864 * MIB, 8, 108 * MIB)
    assert pin["site"]["line"] == line_of(FULL, "summaries.append") and "local summaries" in pin["holders"][0]


@check()
def two_models_at_out_of_memory(machine):
    report, _ = machine.watch(FULL, "second_model", succeeds=False)
    (finding,) = on_gpu(report)
    assert finding["bytes"] == finding["at_out_of_memory"] == 640 * MIB
    summary = subprocess.run([machine.command, "report", machine.folder / "out"], capture_output=True, text=True)
    rows = [line.split() for line in (summary.stdout + summary.stderr).splitlines() if "weights: held by" in line]
    assert [(row[0], row[-1]) for row in rows] == [("640", "first"), ("320", "second")], summary


@check()
def pool_of_a_graph(machine):
    report, _ = machine.watch(ACCOUNT, "graph_pool")
    (pool,) = gpu_rows(report, detail="graphs")
    assert (pool["bytes"], lines(pool)[0]) == (64 * MIB, line_of(ACCOUNT, "# the graph's scratch"))
    assert on_gpu(report) == []


def with_allocator(machine):
    library = machine.folder / "allocator.so"
    subprocess.run(["cc", "-shared", "-fPIC", PROGRAMS / "native/cuda_allocator.c", "-ldl", "-o", library], check=True)
    return {"ALLOCATOR": str(library)}


@check()
def pool_that_sleeps(machine):
    asleep, _ = machine.watch(ACCOUNT, "sleeping_pool", **with_allocator(machine))
    assert (asleep["peak"]["device"], total(gpu_rows(asleep, what="blocks"))) == (400 * MIB, 400 * MIB)
    awake, _ = machine.watch(ACCOUNT, "sleeping_pool", "fixed", **with_allocator(machine))
    assert (total(gpu_rows(awake, what="blocks")), total(gpu_rows(awake, detail="pluggable"))) == (600 * MIB, 100 * MIB)
    assert any("local weights" in path for row in gpu_rows(awake) for path in row["holders"])
    assert on_gpu(asleep) == on_gpu(awake) == []


def assert_only_cycle(machine, name, marker, size, **variables):
    report, _ = machine.watch(ACCOUNT, name, **variables)
    found = [
        (f["kind"], f["bytes"], lines(f))
        for f in report["findings"] + report["minor_findings"]
        if f["memory"] != "private"
    ]
    assert found == [("cycle", size, [line_of(ACCOUNT, marker)])], found
    mended, _ = machine.watch(ACCOUNT, name, "fixed", **variables)
    assert mended["findings"] == []
    return report


@check()
def allocator_that_is_plugged_in(machine):
    report = assert_only_cycle(machine, "plugged_in", "# the plugged tensor", 128 * MIB, **with_allocator(machine))
    assert report["devices"][0]["in_tensors"] == 256 * MIB


@check()
def pinned_tensors_return_to_the_cache(machine):
    report = assert_only_cycle(machine, "pinned", "# the pinned tensor", 64 * MIB)
    assert (report["pinned"]["peak"], report["pinned"]["cached"]) == (256 * MIB, 128 * MIB)


@check("native", "expandable")
def routine_tensors_that_stay(machine, allocator):
    report, output = machine.watch(ACCOUNT, "steps_that_begin_to_stay", **ALLOCATORS[allocator])
    tensors = gpu_rows(report, what="blocks")
    assert total(tensors) == torch_says(output)["allocated"] == 98 * MIB
    for marker, mib, holder in (("# the last", 2, "local last"), ("# begins to stay", 32, "local kept")):
        (row,) = [row for row in tensors if line_of(ACCOUNT, marker) in lines(row)]
        assert row["bytes"] == mib * MIB and holder in row["holders"][0], row
    assert sum(process["blocks_seen"] for process in report["processes"]) > 24_064


@check()
def timeline_for_torchs_viewer(machine):
    machine.watch(ACCOUNT, "many_steps")
    path = machine.folder / "snapshot.pickle"
    subprocess.run([machine.command, "export", "torch-snapshot", machine.folder / "out", "-qf", "-o", path], check=True)
    snapshot = pickle.loads(path.read_bytes())
    live, step = {}, line_of(ACCOUNT, "# the step")
    for event in snapshot["device_traces"][0]:
        if event["action"] == "alloc":
            assert live.setdefault(event["addr"], event) is event
        elif event["action"] == "free_completed":
            assert any(frame["line"] == step for frame in live.pop(event["addr"])["frames"])
    assert 10_000 < sum(event["action"] == "free_completed" for event in snapshot["device_traces"][0]) < 20_000
    blocks = [block for segment in snapshot["segments"] if segment["device"] == 0 for block in segment["blocks"]]
    assert {block["address"] for block in blocks if block["state"] != "inactive"} == set(live)
    assert sum(block["size"] for block in blocks) == 84 * MIB
    viewer = "import pickle, sys; from torch.cuda import _memory_viz as v; s = pickle.load(open(sys.argv[1], 'rb'))"
    assert "16.0MiB" in machine.alone("-c", f"{viewer}; v.trace_plot(s), v.trace(s); print(v.segsum(s))", path)[1]


@contextlib.contextmanager
def attached(machine, name):
    """Attaches once the program is ready, and detaches when it has obeyed one line and the body has run."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = {**os.environ, **machine.variables}
    with subprocess.Popen([machine.python, ACCOUNT, name], env=variables, **streams) as host:
        assert host.stdout.readline() == "ready\n"
        attach = [machine.command, "attach", "-f", "-o", machine.folder / "out", str(host.pid)]
        with subprocess.Popen(
            attach, env={**variables, "LD_PRELOAD": ""}, stderr=subprocess.PIPE, text=True
        ) as command:
            assert "Ctrl-C detaches" in command.stderr.readline()
            print("grow", file=host.stdin, flush=True)
            assert host.stdout.readline() == "done\n"
            watch = types.SimpleNamespace(pid=host.pid)
            try:
                yield watch
            finally:
                command.send_signal(signal.SIGINT)
            watch.summary = command.stderr.read()
        assert command.returncode == 0, watch.summary
        watch.output = host.communicate("grow\n")[0]
    watch.report = json.loads((machine.folder / "out/report.json").read_text())


@check()
def attach_and_the_cache_from_before(machine):
    """Before it gives up, torch frees one old segment and keeps the other."""
    with attached(machine, "serving_too_much") as watch:
        pass
    failure = watch.report["out_of_memory"]
    assert (failure["in_use"], failure["cached"]) == (16 * MIB, 48 * MIB), watch.summary


@check()
def attach_while_the_runtime_is_in_use(machine):
    with attached(machine, "serving") as watch:
        present = subprocess.run([machine.command, "snapshot", str(watch.pid)], capture_output=True, text=True)
    assert torch_says(watch.output)["reserved"] == (96 + 64 + 128 + 128) * MIB
    report, summary = watch.report, watch.summary
    rows = {row["bytes"] // MIB: row for row in gpu_rows(report) if row["what"] != "runtime"}
    assert sorted(rows) == [48, 64, 96, 128], summary
    assert "local weights" in rows[96]["holders"][0] and rows[64]["what"] == "freed" and rows[48]["detail"] == "driver"
    assert "local cache" in rows[128]["holders"][0] and lines(rows[128]) == [line_of(ACCOUNT, "# the entry")]
    assert "On cuda:0 it has 336 MiB" in present.stdout
    assert report["findings"] == [] and "cuda calls" not in summary
