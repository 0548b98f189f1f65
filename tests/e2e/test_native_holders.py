"""--native-holders: leaks, cycles of counted pointers, and paths from globals and stacks."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import MIB, TESTS, compile_program, execute, gaps, marked_lines, read_report

pytest_plugins = ["cuda_rig"]
SOURCE = TESTS / "programs/native/native_holders.cpp"
NATIVE = ["--native-holders"]


def marks(source):
    """For each scenario, the MiB of each kind on each line."""
    found, name = {}, "main"
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if start := re.match(r"SCENARIO\((\w+)", line):
            name = start[1]
            found[name] = {}
        elif mark := re.search(r"// (leak|cycle) (\d+)$", line):
            found.setdefault(name, {})[mark[1], number] = int(mark[2])
    return found


def blamed(report, source):
    found = {}
    for finding in report["findings"]:
        site = finding["sites"][0]
        assert (finding["level"], Path(site["file"])) == ("confirmed", source), finding
        found[finding["kind"], site["line"]] = finding["bytes"] / MIB
    return found


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(SOURCE, tmp_path_factory.mktemp("native"), "-O2")


@pytest.mark.parametrize("name", marks(SOURCE))
def test_finds_what_is_marked_and_nothing_else(whoholds, program, name):
    done = whoholds.run(program, name, options=NATIVE)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    report = read_report(whoholds.out)
    assert blamed(report, SOURCE) == pytest.approx(marks(SOURCE)[name], rel=0.02)
    assert "native holders" not in gaps(report)


@pytest.mark.parametrize(
    ("name", "loop", "cut"),
    [
        ("two_stages", "app::Stage.next -> app::Stage.next -> app::Stage", "app::Stage.next"),
        ("callback_holds_its_owner", "app::Stage.on_done -> ", "app::Stage.on_done"),
        ("strong_parents", "app::Tree.children -> ", "app::Tree.parent"),
    ],
)
def test_a_cycle_names_its_members(whoholds, program, name, loop, cut):
    (finding,) = whoholds.watch(program, name, options=NATIVE)["findings"]
    assert loop in finding["holders"][0]
    assert finding["cut"] == cut


def test_paths_start_at_named_globals_and_frames(whoholds, program):
    report = whoholds.watch(program, "clean_named_holders", options=NATIVE)
    assert [(row["bytes"] / MIB, row["holders"]) for row in report["holders"]] == [
        (24, ["global app::loaded -> app::Model.weights -> buffer"]),
        (10, ["stack of clean_named_holders() -> buffer"]),
    ]


def test_without_the_option_the_report_points_to_it(whoholds, program):
    report = whoholds.watch(program, "two_stages")
    assert report["findings"] == []
    assert "--native-holders" in gaps(report)


def test_a_stripped_program_still_gets_its_cycle(whoholds, program):
    subprocess.run(["strip", "-o", whoholds.cwd / "stripped", program], check=True)
    (finding,) = whoholds.watch(whoholds.cwd / "stripped", "two_stages", options=NATIVE)["findings"]
    assert (finding["kind"], finding["bytes"] // MIB) == ("cycle", 16)
    assert finding["cut"].startswith("app::Stage[+")


@pytest.mark.slow
def test_tensors_in_intrusive_and_shared_loops(whoholds, python):
    ask = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    torch = Path(execute([python, "-c", ask]).stdout.strip())
    symbols = execute(["nm", "-D", torch / "lib/libc10.so"]).stdout
    source = TESTS / "programs/native/native_tensors.cpp"
    flags = ["-std=c++20", f"-D_GLIBCXX_USE_CXX11_ABI={int('__cxx11' in symbols)}", "-isystem", torch / "include"]
    program = compile_program(source, whoholds.cwd, *flags, f"-L{torch}/lib", "-lc10", f"-Wl,-rpath,{torch}/lib")
    report = whoholds.watch(program, options=NATIVE)
    assert blamed(report, source) == pytest.approx(marks(source)["main"], rel=0.01)
    assert {finding["cut"] for finding in report["findings"]} == {"Layer.peer", "Session.self", ""}
    assert whoholds.watch(program, "mended", options=NATIVE)["findings"] == []


def test_device_memory_in_a_cycle_is_reported_once(whoholds, rig):
    source = TESTS / "programs/native/native_device.cpp"
    program = compile_program(source, whoholds.cwd, *rig.link_flags)
    report = whoholds.watch(program, options=NATIVE, env=rig.environment)
    assert blamed(report, source) == marks(source)["main"]
    assert [(finding["memory"], finding["cut"]) for finding in report["findings"]] == [("device", "Engine.self")]
    assert whoholds.watch(program, "mended", options=NATIVE, env=rig.environment)["findings"] == []


def test_in_python_it_finds_a_lost_malloc_and_keeps_the_interpreters_paths(whoholds, python):
    source = TESTS / "programs/lost_malloc.py"
    report = whoholds.watch(python, source, options=NATIVE, env={"MALLOC_MMAP_THRESHOLD_": 65536})
    (line,) = marked_lines(source)
    assert blamed(report, source) == {("leak", line): 20}
    assert report["holders"][0]["holders"][0].startswith("global kept")


@pytest.mark.parametrize("host", ["allocator_edges.cpp", "fork_while_allocating.c", "own_malloc.c", "tiny_stacks.c"])
def test_awkward_programs_behave_the_same(whoholds, host):
    program = compile_program(TESTS / "hosts" / host, whoholds.cwd)
    plain, watched = execute([program], cwd=whoholds.cwd), whoholds.run(program, options=[*NATIVE, "-q"])
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout)
