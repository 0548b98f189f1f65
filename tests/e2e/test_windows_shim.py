"""whoholds.dll under Wine: each route into its hooks, what it must not harm, its API, CPython and torch.

The marks in the programs are model-labelled, from the sizes that each allocates.
"""

import mmap
import os
import re
import stat
import struct
import subprocess
from pathlib import Path

import pytest
import test_cases
from harness import CHECKOUT, MIB, TESTS, detected, gaps, marked_lines, read_report
from marked import assert_marked, scenarios
from test_holders import PLAIN, TORCH, assert_as_marked, marks
from wine_rig import (  # noqa: F401
    CACHE,
    LIBRARY,
    WindowsWhoholds,
    compile_for_windows,
    from_windows,
    require_windows,
    windows,
    windows_python,
    wine,
)

# The fixtures are imported, and then named as parameters.
# ruff: noqa: F811

pytestmark = pytest.mark.slow
HERE = TESTS / "windows"
COPIES, HOSTS, API = HERE / "copies.cpp", HERE / "hosts.cpp", HERE / "api.cpp"
WINDOWS_TORCH = CACHE / "windows-torch/site-packages"
# Wine lacks what torch's OpenMP would call to pin its threads.
FOR_TORCH = {"PYTHONPATH": WINDOWS_TORCH, "KMP_AFFINITY": "disabled"}


def names_in(source):
    return re.findall(r"^SCENARIO\((\w+)\)", source.read_text(), re.M)


def sizes_marked(source, verb):
    lines = enumerate(source.read_text().splitlines(), 1)
    return {number: int(mark[1]) for number, line in lines if (mark := re.search(rf"// {verb} (\d+) MiB$", line))}


def with_local_paths(report):
    for finding in report["findings"] + report["minor_findings"]:
        for site in finding["sites"]:
            site["file"] = str(from_windows(site["file"]))
    return report


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the programs are built, beside the library that they load."""
    require_windows()
    folder = tmp_path_factory.mktemp("programs")
    (folder / "delayed.def").write_text("LIBRARY vcruntime140.dll\nEXPORTS\nmemmove\n")
    subprocess.run(["x86_64-w64-mingw32-dlltool", "-d", "delayed.def", "-y", "delayed.a"], cwd=folder, check=True)
    compile_for_windows(HERE / "plugin.c", folder, "-shared", "-fno-builtin", folder / "delayed.a", suffix=".dll")
    return folder


class Each:
    """One run, in which each scenario has a process of its own."""

    def __init__(self, cwd, program, names):
        self.whoholds = WindowsWhoholds(cwd)
        self.done = self.whoholds.run(program, "each", *names, options=["-q", "--no-mask"])
        assert self.whoholds.out.exists(), self.done
        self.report = with_local_paths(read_report(self.whoholds.out))

    def family(self, name):
        """The scenario's process, which must have succeeded, and then its descendants."""
        ended = {name: (int(pid), status) for name, pid, status in map(str.split, self.done.stdout.splitlines())}
        pid, status = ended[name]
        assert status == "0", self.done.stderr
        # One that only the launcher saw has no arguments.
        recorded = [process for process in self.report["processes"] if process["command"][1:]]
        family = [process for process in recorded if process["pid"] == pid]
        for parent in family:
            family += [process for process in recorded if process["parent"] == parent["pid"]]
        return family

    def findings(self, name):
        pids = {process["pid"] for process in self.family(name)}
        return [finding for finding in self.report["findings"] if pids & set(finding["pids"])]


@pytest.fixture(scope="module")
def copier(folder):
    return compile_for_windows(COPIES, folder, "-O0", "-fno-builtin")


@pytest.fixture(scope="module")
def copies(copier, tmp_path_factory):
    names = [name for name in names_in(COPIES) if name not in ("terminated", "sees_no_variables", "charges")]
    return Each(tmp_path_factory.mktemp("copies"), copier, names)


@pytest.mark.quick
@pytest.mark.parametrize("name", scenarios(COPIES))
def test_route(copies, name):
    assert copies.family(name)[0]["blocks_seen"] > 0
    assert_marked(copies.findings(name), COPIES, name)
    assert all(finding["kind"] == "second_copy" for finding in copies.findings(name))


@pytest.mark.quick
@pytest.mark.parametrize("name", [name for name in scenarios(COPIES) if re.match(r"(?!clean).*(view|read)", name)])
def test_copy_names_its_file(copies, name):
    (finding,) = copies.findings(name)
    assert finding["files"] == [f"Z:{copies.whoholds.cwd}/däta.bin"]


@pytest.mark.quick
def test_delay_loaded_import_in_a_late_library(copies):
    (finding,) = copies.findings("delay_loaded_copy")
    site = finding["sites"][0]
    assert (finding["bytes"], Path(site["file"]).name) == (16 * MIB, "plugin.c")
    assert {site["line"]} == marked_lines(HERE / "plugin.c", "/* the delayed copy */")


@pytest.mark.quick
def test_terminated_process_leaves_a_readable_recording(copies):
    _, child = copies.family("terminates_its_child")
    (finding,) = copies.findings("terminates_its_child")
    assert child["ending"] == "unknown"
    assert (finding["kind"], finding["bytes"]) == ("second_copy", 16 * MIB)
    assert {finding["sites"][0]["line"]} == marked_lines(COPIES, "// the last copy")


@pytest.mark.quick
@pytest.mark.parametrize(("name", "count"), [("child_with_its_own_variables", 2), ("grandchild_through_the_shell", 3)])
def test_children_are_followed(copies, name, count):
    family = copies.family(name)
    assert [process["ending"] for process in family] == ["exit"] * count
    assert family[-1]["command"][1:] == ["sees_no_variables"]
    assert family[-1]["blocks_seen"] >= 2


@pytest.mark.quick
def test_recordings_are_for_their_owner_only(copies):
    # Wine gives the group whatever it gives the owner.
    assert {stat.S_IMODE(path.stat().st_mode) & 0o007 for path in copies.whoholds.out.glob("*.whoholds")} == {0}


def test_commit_counts_each_byte_once(windows, copier):
    commit = windows.watch(copier, "charges")["commit"]
    marked = sizes_marked(COPIES, "charges")
    assert {row["sites"][0]["line"]: row["bytes"] / MIB for row in commit["lines"]} == marked
    assert (commit["peak"], commit["copy_on_write"]) == pytest.approx((sum(marked.values()) * MIB, 16 * MIB), rel=0.01)
    assert not commit["from_system"]


@pytest.fixture(scope="module")
def hosts(folder, tmp_path_factory):
    program = compile_for_windows(HOSTS, folder, "-O0", "-fno-builtin")
    return Each(tmp_path_factory.mktemp("hosts"), program, names_in(HOSTS))


@pytest.mark.quick
@pytest.mark.parametrize("name", names_in(HOSTS))
def test_host_is_unharmed(hosts, name):
    (process,) = hosts.family(name)
    assert process["ending"] == "exit"
    assert process["blocks_seen"] >= {"recording_grows": 6000, "threads_and_libraries": 240}.get(name, 2)
    assert "stopped" not in gaps(hosts.report)


@pytest.fixture(scope="module")
def linked(folder):
    libraries = [LIBRARY, LIBRARY.with_name("whoholds_allocators.dll")]
    return compile_for_windows(API, folder, "-O0", f"-I{CHECKOUT / 'include'}", *libraries)


@pytest.mark.parametrize("name", [name for name in names_in(API) if name != "launched"])
def test_api_without_the_launcher(linked, name, tmp_path):
    done = wine([linked, name], cwd=tmp_path, env={"WINEPATH": LIBRARY.parent})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.quick
def test_a_library_that_is_bound_after_the_loader_told_of_it(folder, tmp_path):
    program = compile_for_windows(HERE / "late_binding.cpp", folder, f"-I{CHECKOUT / 'include'}")
    done = wine([program], cwd=tmp_path, env={"WINEPATH": LIBRARY.parent})
    assert (done.returncode, done.stderr) == (0, "")


def test_api_under_the_launcher(linked, windows):
    report = windows.watch(linked, "launched", env={"WINEPATH": LIBRARY.parent})
    assert len(report["processes"]) == 1, "the command that answers is not watched"


def test_cuda_by_import_by_look_up_and_by_the_drivers_resolver(windows):
    driver = compile_for_windows(HERE / "nvcuda.c", windows.cwd, "-shared", "-s", suffix=".dll")
    report = windows.watch(compile_for_windows(HERE / "cuda_user.cpp", windows.cwd, "-O0", driver))
    leaks = {f["sites"][0]["line"]: f["bytes"] / MIB for f in report["findings"] if f["kind"] == "leak"}
    assert leaks == sizes_marked(HERE / "cuda_user.cpp", "leaks")
    assert report["peak"]["device"] == 160 * MIB


class OnWindows:
    """What the tests of the other modules take for `whoholds`."""

    def __init__(self, windows, env=None):
        self.windows, self.env = windows, env

    def watch(self, *program):
        self.report = with_local_paths(self.windows.watch(*program, env=self.env))
        return self.report


def cases_that_need(*packages):
    return [name for name, case in test_cases.EXPECTED.items() if case["needs"] == list(packages)]


@pytest.mark.parametrize("name", cases_that_need("numpy"))
def test_numpy_case(windows, windows_python, name):
    test_cases.check_case(OnWindows(windows), windows_python, TESTS / f"cases/{name}.py")


def sample(names, *chosen):
    """Every start of Python under Wine takes seconds."""
    assert set(chosen) <= set(names)
    return list(names) if os.environ.get("WHOHOLDS_ALL_CASES") else list(chosen)


@pytest.mark.parametrize(
    "name",
    sample(marks(PLAIN), "cycle_in_a_thread", "idle_thread_on_a_simple_queue", "exception_kept_until_teardown"),
)
def test_python_holder(windows, windows_python, name):
    assert_as_marked(OnWindows(windows).watch(windows_python, PLAIN, name)["findings"], PLAIN, name)


@pytest.fixture
def with_torch(windows, windows_python):
    assert (WINDOWS_TORCH / "torch").exists(), "there is no torch for Windows: run scripts/windows"
    return OnWindows(windows, FOR_TORCH)


def exports_of(library):
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        (header,) = struct.unpack_from("<I", image, 60)
        count, optional_size = struct.unpack_from("<H12xH", image, header + 6)
        sections = [struct.unpack_from("<8x4I", image, header + 24 + optional_size + 40 * i) for i in range(count)]

        def place(address):
            return next(address - start + at for size, start, _, at in sections if start <= address < start + size)

        total, names = struct.unpack_from("<24xI4xI", image, place(*struct.unpack_from("<I", image, header + 136)))
        starts = map(place, struct.unpack_from(f"<{total}I", image, place(names)))
        return {image[at : image.find(b"\0", at)].decode() for at in starts}


@pytest.mark.torch
@pytest.mark.usefixtures("with_torch")
def test_torch_has_one_form_of_each_hooked_name():
    hooked = set(re.findall(r'Hook\{"(\?[^"]+)"', (CHECKOUT / "hooks/win32/torch.cc").read_text()))
    libraries = WINDOWS_TORCH / "torch/lib"
    found = hooked & (exports_of(libraries / "c10.dll") | exports_of(libraries / "torch_cpu.dll"))
    assert sorted(name.split("@")[0] for name in found) == sorted({name.split("@")[0] for name in hooked})
    (backward,) = (name for name in found if name.startswith("?execute@"))
    assert backward.encode() + b"\0" in (libraries / "torch_python.dll").read_bytes(), "it is hooked as an import"


@pytest.mark.torch
@pytest.mark.parametrize(
    "name",
    sample(
        [name for name in cases_that_need("torch") if "workers" not in name],
        "dtype_cast_with_original_kept",
        "losses_list_holds_graphs",
        "clean_unrolled_then_backward",
    ),
)
def test_torch_case(with_torch, windows_python, name):
    # Under Wine the import of torch is most of the run, so that little counts as held for long.
    is_clean = test_cases.EXPECTED[name]["kind"] == "clean"
    test_cases.check_case(with_torch, windows_python, TESTS / f"cases/{name}.py", with_minor=not is_clean)
    assert "torch" not in gaps(with_torch.report)


@pytest.mark.torch
@pytest.mark.parametrize("name", sample(marks(TORCH), "tensor_hook_collects_gradients"))
def test_torch_holder(with_torch, windows_python, name):
    assert_as_marked(detected(with_torch.watch(windows_python, TORCH, name)), TORCH, name)
