"""Records the runs that pin what analysis concludes, and writes down what a build finds in them.

    cd tests && python -m replay.make BUILD

Each group below is one archive in runs/. A group without an archive is recorded: to add runs, add a
group, or add to one and delete its archive. Then every group's findings are written again, so a change
to a rule or a sentence shows in `git diff`. Read that before you commit it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from cuda_checks import scenarios
from harness import TESTS
from kept.neutral import PYTHON, WITH_DRIVER, compile_here, furnished, pack, record
from kept.runs import expected_of, unpack
from replay.pins import RUNS, pinned

CASES = sorted((TESTS / "cases").glob("*.py"))
PROGRAMS = TESTS / "programs"


def record_each(program, names, options=()):
    for name in names.split():
        record(name, ["-q", *options, "--", *program, name])


def cases():
    for case in CASES:
        record(case.stem, ["-q", "--", *PYTHON, case.name])


def holders():
    record_each(
        [*PYTHON, "python_holders.py"],
        """cycle_through_slots cycle_repeated_a_thousand_times cycle_never_collected cycle_in_a_thread
        exception_kept_in_a_busy_program exception_held_twice method_cache_keeps_instances
        idle_thread_on_a_simple_queue memoryview_of_a_header one_view_and_then_only_computing
        clean_resurrected_cycle clean_script_run_by_runpy clean_traceback_beside_an_owner
        clean_cached_results_and_weak_keys clean_producer_waiting_to_hand_over""",
    )
    in_torch = """running_total_of_losses losses_kept_in_a_busy_program tensor_hook_collects_gradients
        cycle_through_a_module_hook clean_hook_that_keeps_the_latest clean_graph_kept_for_a_second_backward"""
    record("torch_holders", ["-q", "--", *PYTHON, "torch_holders.py", *in_torch.split()])
    record("outlived_scope", ["-q", "--", *PYTHON, "host.py", "holders"])
    record("copy_in_a_scope", ["-q", "--", *PYTHON, "host.py", "copies"])


def growth():
    record_each([*PYTHON, "growing.py"], "small_objects one_buffer large_blocks clean_bounded clean_loaded_then_used")
    record_each([*PYTHON, "fixes.py"], "dead_local freed_in_heap lost_in_c")


def workers():
    record_each(
        [*PYTHON, "fork_copies.py"],
        """list_of_strings parsed_json new_workers_every_epoch bytes_in_forked_workers pickled_arrays
        gzipped_pickle compressed_npz overlapping_ranges argument_of_spawned_workers
        clean_list_that_workers_leave_alone clean_one_shard_each clean_changed_in_each clean_same_seed""",
    )
    job = 'for rank in 0 1 2; do RANK=$rank WORLD_SIZE=3 "$@" & done; wait'
    record("one_rank", ["-q", "--", "sh", "-c", job, "sh", *PYTHON, "ranks.py"])
    record("all_ranks", ["-q", "--", "sh", "-c", job, "sh", *PYTHON, "ranks.py", "all"])


def device():
    faults = [*PYTHON, "cuda_faults.py", *scenarios(PROGRAMS / "cuda_faults.py")]
    record("faults", ["-q", "--", *faults], with_driver=True)
    record("faults_verified", ["-q", "--verify-device", "--", *faults], with_driver=True)
    compile_here("cuda_native.c", *WITH_DRIVER)
    for ending in ("leak", "reset", "fixed"):
        record(f"native_{ending}", ["-q", "--", "./cuda_native", ending], with_driver=True)


def out_of_memory():
    for name in ("kept_results", "fragmented"):
        record(name, ["-q", "--", *PYTHON, "cuda_full.py", name], with_runtime=True, status=1)


def native():
    compile_here("native_holders.cpp", "-O2")
    record_each(
        ["./native_holders"],
        """lost_buffers lost_owner lost_small_blocks two_stages callback_holds_its_owner strong_parents
        clean_two_stages clean_ring_that_a_local_owns""",
        options=["--native-holders"],
    )


GROUPS = [holders, native, device, out_of_memory, growth, workers, cases]


def main():
    build = Path(sys.argv[1]).resolve()
    sources = [*CASES, *PROGRAMS.rglob("*.[pc]*"), TESTS / "kept/host.py"]
    for group in GROUPS:
        archive = RUNS / f"{group.__name__}.tar.xz"
        if not archive.exists():
            with furnished(build, sources):
                group()
                archive.write_bytes(pack())
        # Only now, since the test has neither the programs nor their sources.
        with tempfile.TemporaryDirectory() as scratch:
            expected = {}
            for folder in unpack(archive, Path(scratch)):
                subprocess.run([build / "bin/whoholds", "report", "--quiet", folder], check=True)
                expected[folder.name] = pinned(json.loads((folder / "report.json").read_text(encoding="utf-8")))
        expected_of(archive).write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
