"""Seccomp filters, gVisor, old kernels and many groups: the program is unharmed, and the report is true."""

import re

import needs
import pytest
from harness import MIB, TESTS, compile_program, execute, gaps, marked_lines, read_report

FILTERS = TESTS / "programs/native/filters.c"
GVISOR = ("runsc", "--network=none", "--ignore-cgroups", "do", "--force-overlay=false")
# On x86-64.
CALLS = {"clone": 56, "getrusage": 98, "mincore": 27, "openat": 257, "prctl": 157, "process_vm_writev": 311}
WATCHES_ITSELF = """
import os, threading, time, whoholds
threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
with whoholds.watch() as watch:
    original = os.urandom(32 << 20)
    copy = bytearray(original)
    time.sleep(0.2)
print([finding.kind for finding in watch.findings])
"""


@pytest.fixture(scope="module")
def filters(tmp_path_factory):
    needs.seccomp()
    return compile_program(FILTERS, tmp_path_factory.mktemp("filters"))


def run_inside(whoholds, outside, *program, options=(), status=0, **popen):
    command = [whoholds.command, "run", "-q", "-o", whoholds.out, *options, "--"]
    done = execute([*outside, *command, *program], cwd=whoholds.cwd, **popen)
    assert done.returncode == status, done.stderr
    return done.stdout, read_report(whoholds.out)


def assert_full_results(report):
    (finding,) = report["findings"]
    assert (finding["kind"], finding["level"], finding["at_peak"]) == ("second_copy", "confirmed", True)
    assert {finding["sites"][0]["line"]} == marked_lines(FILTERS, "// culprit")
    assert 64 * MIB <= report["peak"]["total"] < 96 * MIB
    assert report["peak"]["total"] - report["peak"]["unattributed"] >= 64 * MIB
    assert not re.search("^(seccomp|recording|residency|bytes):", gaps(report), re.MULTILINE)


def assert_stopped(stdout, report):
    assert (stdout, report["findings"]) == ("equal\n", [])
    assert re.search("seccomp: .* set a", gaps(report))


@pytest.mark.parametrize("action", ["kill", "trap"])
@pytest.mark.parametrize(
    ("way", "call"),
    [
        *(("raw", call) for call in CALLS),
        *(("all_raw", call) for call in CALLS if call != "prctl"),
        ("raw_threads", "clone"),
        ("all_raw_threads", "clone"),
    ],
)
def test_raw_filter_in_the_middle_of_a_run(whoholds, filters, way, action, call):
    assert_stopped(*run_inside(whoholds, [], filters, way, f"{action}:{CALLS[call]}"))


@pytest.mark.parametrize("way", ["libc", "raw", "raw_threads"])
def test_filter_that_allows_only_what_the_program_needs(whoholds, filters, way):
    assert_stopped(*run_inside(whoholds, [], filters, way, "few"))


@pytest.mark.parametrize("way", ["raw", "all_raw", "raw_child", "all_raw_child"])
@pytest.mark.parametrize("name", [f"kill:{CALLS['process_vm_writev']}", f"kill:{CALLS['clone']}"])
def test_raw_filter_before_exec(whoholds, filters, way, name):
    stdout, report = run_inside(whoholds, [], filters, way, name, filters)
    assert (stdout, report["findings"]) == ("equal\n", [])
    assert "_child" in way or re.search("seccomp: .* set a", gaps(report))


@pytest.mark.parametrize("way", ["libc", "raw"])
@pytest.mark.parametrize(
    "call", [17, 21, 102, 107, 137, 191], ids=["pread", "access", "getuid", "geteuid", "statfs", "getxattr"]
)
def test_filter_that_kills_for_reading_the_next_program(whoholds, filters, way, call):
    (whoholds.cwd / "quiet.c").write_text("int main() { return 0; }")
    static = compile_program(whoholds.cwd / "quiet.c", whoholds.cwd, "-static")
    run_inside(whoholds, [], filters, way, f"kill:{call}", static)


@pytest.mark.parametrize("name", ["few_and_exec", f"kill:{CALLS['prctl']}"])
def test_filter_of_a_static_launcher(whoholds, filters, name):
    static = compile_program(FILTERS, whoholds.cwd, "-static")
    stdout, report = run_inside(whoholds, [], "env", static, "all_raw", name, filters)
    assert (stdout, report["findings"]) == ("equal\n", [])


@pytest.mark.parametrize("then_exec", [False, True])
@pytest.mark.parametrize("way", ["raw", "all_raw", "all_raw_threads"])
def test_raw_filter_on_top_of_dockers(whoholds, filters, way, then_exec):
    needs.seccomp_count()
    program = [filters, way, f"kill:{CALLS['process_vm_writev']}", *([filters] if then_exec else [])]
    assert_stopped(*run_inside(whoholds, [filters, "raw", "old_docker"], *program))


def test_giving_up_privileges_before_exec_changes_nothing(whoholds, filters):
    assert_full_results(run_inside(whoholds, [], "setpriv", "--no-new-privs", filters)[1])


@pytest.mark.parametrize("call", ["mincore", "getrusage"])
def test_inherited_filter_that_kills_without_the_launcher(whoholds, filters, call):
    preloaded = ["env", f"LD_PRELOAD={whoholds.library}", filters]
    done = execute([filters, "raw", f"kill:{CALLS[call]}", *preloaded], cwd=whoholds.cwd)
    assert (done.returncode, done.stdout, "runs unwatched" in done.stderr) == (0, "equal\n", True)


@pytest.mark.parametrize("is_inside", [False, True])
def test_old_docker_gives_full_results_with_threads(whoholds, filters, is_inside):
    docker = [filters, "libc", "old_docker"]
    program = [filters, "libc_threads", "none"]
    outside, inside = ([], docker) if is_inside else (docker, [])
    assert_full_results(run_inside(whoholds, outside, *inside, *program)[1])


def watch_itself(whoholds, outside, python, with_package):
    return execute([*outside, python, "-B", "-c", WATCHES_ITSELF], cwd=whoholds.cwd, env=with_package)


def test_a_program_watches_itself_unless_the_filter_kills(whoholds, filters, python, with_package):
    done = watch_itself(whoholds, [filters, "raw", "old_docker"], python, with_package)
    assert done.stdout == "['second_copy']\n", done.stderr
    done = watch_itself(whoholds, [filters, "raw", f"kill:{CALLS['mincore']}"], python, with_package)
    assert (done.returncode, "a seccomp filter kills" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("name", "failed"),
    [("old_docker", []), (f"kill:{CALLS['mincore']}", ["seccomp", "native"]), ("no_tasks", ["native"])],
)
def test_doctor_under_a_filter(whoholds, filters, name, failed):
    done = execute([filters, "raw", name, whoholds.command, "doctor", "--python", "./absent"])
    assert re.findall(r"^FAIL +(\w+)", done.stdout, re.MULTILINE) == [*failed, "python"]


@pytest.mark.parametrize("count", [800, 65536])
def test_many_groups(whoholds, filters, count):
    needs.root()
    groups = list(range(1_000_000_000, 1_000_000_000 + count))
    _, report = run_inside(whoholds, [], filters, "libc_child", "none", extra_groups=groups)
    assert "process tree" not in gaps(report)
    (finding,) = report["findings"]
    assert (finding["level"], finding["at_peak"]) == ("confirmed", True)
    assert report["peak"]["total"] - report["peak"]["unattributed"] >= 64 * MIB


FORKS = """
import os, time
shared = os.urandom(64 << 20)
for _ in range(3):
    if os.fork() == 0:
        time.sleep(1)
        os._exit(0)
for _ in range(3):
    os.wait()
"""


def test_kernel_without_sums_of_pss(whoholds, python):
    library = compile_program(TESTS / "programs/native/without_rollup.c", whoholds.cwd, "-shared", "-fPIC", "-w")
    _, report = run_inside(whoholds, ["env", f"LD_PRELOAD={library}"], python, "-c", FORKS)
    assert [row["observed"] for row in report["coverage"] if row["what"] == "process tree"] == [True]
    assert 64 * MIB < report["peak"]["total"] < 100 * MIB


@pytest.fixture
def gvisor():
    needs.root()
    needs.gvisor(*GVISOR)
    return GVISOR


@pytest.mark.slow
def test_gvisor_native(whoholds, filters, gvisor):
    stdout, report = run_inside(whoholds, gvisor, filters)
    assert stdout == "equal\n"
    assert_full_results(report)
    assert "pages: this system, like gVisor" in gaps(report)


@pytest.mark.slow
def test_gvisor_untouched_memory_stays_out(whoholds, python, gvisor):
    script = "import numpy, time; a = numpy.empty(1 << 30, 'u1'); b = numpy.ones(64 << 20, 'u1'); time.sleep(0.3)"
    _, report = run_inside(whoholds, gvisor, python, "-c", script)
    assert report["findings"] == []
    assert 64 * MIB <= report["peak"]["private"] < 200 * MIB


@pytest.mark.slow
def test_gvisor_forks_are_not_blamed(whoholds, python, gvisor):
    _, report = run_inside(whoholds, gvisor, python, "-c", FORKS)
    assert (report["findings"], "process tree" in gaps(report)) == ([], True)
    assert 64 * MIB < report["peak"]["total"] < 128 * MIB


@pytest.mark.slow
def test_gvisor_program_watches_itself(whoholds, python, gvisor, with_package):
    done = watch_itself(whoholds, gvisor, python, with_package)
    assert done.stdout == "['second_copy']\n", done.stderr


@pytest.mark.slow
def test_gvisor_doctor(whoholds, python, gvisor):
    done = execute([*gvisor, whoholds.command, "doctor", "--python", python])
    assert re.findall(r"^ok +(\w+)", done.stdout, re.MULTILINE)[-3:] == ["native", "python", "torch"], done.stdout
