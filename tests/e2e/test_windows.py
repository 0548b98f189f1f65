"""whoholds.exe under Wine: the launcher, the verbs, the report and the packages."""

import gzip
import json
import random
import re
import shutil
import struct
import subprocess
import zipfile

import pytest
from browser import chromium, opened
from harness import CHECKOUT, MIB, TESTS, execute, gaps, marked_lines, read_report
from wine_rig import (  # noqa: F401
    BUILD,
    COMMAND,
    LIBRARY,
    WindowsWhoholds,
    compile_for_windows,
    from_windows,
    require_windows,
    to_windows,
    windows,
    windows_python,
    wine,
)

# The fixtures are imported, and then named as parameters.
# ruff: noqa: F811

pytestmark = pytest.mark.slow
VIEW = TESTS / "windows/viewer.cpp"
SIZE = 32 * MIB
COPIER = """\
import json, os, time
original = os.urandom(32 << 20)
copy = json.loads("1", parse_int=lambda _: bytearray(original))
time.sleep(0.3)
"""


def line_of(marker):
    (line,) = marked_lines(VIEW, f"// {marker}")
    return line


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    """The program and its file."""
    require_windows()
    folder = tmp_path_factory.mktemp("viewer")
    (folder / "weights.bin").write_bytes(random.Random(1).randbytes(SIZE))
    return compile_for_windows(VIEW, folder), folder / "weights.bin"


@pytest.fixture(scope="module")
def copied(viewer, tmp_path_factory):
    """A run that copied its view, and what that printed."""
    whoholds = WindowsWhoholds(tmp_path_factory.mktemp("copied é 日本 🐍"))
    done = whoholds.run(*viewer, "copy")
    assert done.returncode == 0, done.stderr
    return whoholds, done.stderr


def moved_command(windows, *files):
    for file in files:
        shutil.copy(file, windows.cwd)
    return WindowsWhoholds(windows.cwd, windows.cwd / "whoholds.exe")


def called(windows, python, mode, tail):
    """The output and exit code that a Windows program sees of `whoholds run ... -- TAIL`."""
    line = f'"{to_windows(COMMAND)}" run -o "{to_windows(windows.out)}" -- {tail}'
    done = wine([python, TESTS / "windows/caller.py", mode, line], cwd=windows.cwd)
    assert done.returncode == 0, done.stderr
    return *json.loads(done.stdout), done.stderr


@pytest.mark.quick
def test_needs_only_the_systems_libraries():
    require_windows()
    for binary in (COMMAND, LIBRARY):
        headers = execute(["x86_64-w64-mingw32-objdump", "-p", binary]).stdout
        needed = set(re.findall(r"dll name: (\S+)\.dll", headers.lower()))
        assert "kernel32" in needed
        assert needed <= {"advapi32", "bcrypt", "dbghelp", "kernel32", "msvcrt", "ntdll", "psapi", "user32"}


def test_streams_and_arguments_pass_through(windows, windows_python):
    words = ["a b", "", 'say "hi"', "back\\", 'odd\\"', "é日本", "*", "--force"]
    code = "import sys, json; print(json.dumps([input(), sys.argv[1:]])); print('aside', file=sys.stderr)"
    done = windows.run(windows_python, "-c", code, *words, input="typed\n", options=["-q", "--no-mask"])
    assert (done.returncode, json.loads(done.stdout), done.stderr) == (0, ["typed", words], "aside\n")
    assert read_report(windows.out)["command"][3:] == words


def test_command_line_and_whole_exit_code_pass_through(windows, windows_python):
    (windows.cwd / "line.py").write_text(
        "import ctypes\nkernel = ctypes.windll.kernel32\nkernel.GetCommandLineW.restype = ctypes.c_wchar_p\n"
        "print(kernel.GetCommandLineW(), flush=True)\nkernel.ExitProcess(0xC0000005)\n"
    )
    tail = f'"{to_windows(windows_python)}" line.py   /x:"a b"  "needless" ^&'
    output, code, summary = called(windows, windows_python, "plain", tail)
    assert (output, code) == (tail + "\n", 0xC0000005)
    assert "exit status 0xC0000005 (access violation)" in summary
    assert read_report(windows.out)["exit"] == {"code": 0xC0000005, "signal": None}


def waiter(windows, python):
    # What is resident is read when a block is made, unless it has just been read.
    (windows.cwd / "wait.py").write_text(
        "import os, sys, time\nkept = [time.sleep(0.2) or bytearray(1 << 24) for _ in range(3)]\n"
        "try:\n    print(os.getpid(), flush=True)\n"
        "    time.sleep(100)\nexcept KeyboardInterrupt:\n    print('interrupted')\n    sys.exit(7)\n"
    )
    return f'"{to_windows(python)}" wait.py'


def test_ctrl_c_is_the_programs_to_handle(windows, windows_python):
    output, code, _ = called(windows, windows_python, "ctrl-c", waiter(windows, windows_python))
    assert (output, code) == ("interrupted\n", 7)
    assert read_report(windows.out)["exit"]["code"] == 7


def test_terminating_the_launcher_ends_the_program_and_loses_nothing(windows, windows_python):
    called(windows, windows_python, "terminate", waiter(windows, windows_python))
    assert windows("report", windows.out).returncode == 0
    report = read_report(windows.out)
    assert "whoholds run was killed" in gaps(report)
    assert report["unfinished"][0]["live_bytes"] >= 16 * MIB


def test_batch_file_is_found_on_path_and_followed(windows, viewer):
    folder = windows.cwd / "my tools"
    folder.mkdir()
    (folder / "launch.bat").write_text(f'@echo [%~1]\r\n@"{to_windows(viewer[0])}" %2 copy\r\n@exit /b 3\r\n')
    done = windows.run("launch", "a b", viewer[1], env={"WINEPATH": folder})
    assert (done.returncode, done.stdout) == (3, "[a b]\n"), done.stderr
    report = read_report(windows.out)
    assert [process["label"] for process in report["processes"]] == ["main", "viewer.exe"]
    assert report["findings"][0]["bytes"] == pytest.approx(SIZE, rel=0.02)


def test_default_folder_is_never_an_earlier_runs(windows, viewer):
    for pid in range(4, 4096, 4):
        (windows.cwd / f"whoholds-viewer.exe-{pid}").touch()
    assert windows("run", "--", *viewer).returncode == 0
    (folder,) = (path for path in windows.cwd.iterdir() if path.is_dir())
    assert folder.name.endswith(f"-{read_report(folder)['processes'][0]['pid']}.2")


def test_earlier_run_is_kept_unless_forced(windows, viewer):
    windows.watch(*viewer, "copy")
    refused = windows.run(*viewer)
    assert (refused.returncode, "already holds a recording" in refused.stderr) == (125, True)
    assert len(read_report(windows.out)["findings"]) == 1
    assert windows.watch(*viewer)["findings"] == []
    assert len(list(windows.out.glob("*.whoholds"))) == 1


def test_ranks_share_a_folder(windows, viewer):
    for rank in (0, 1):
        done = windows.run(*viewer, env={"RANK": rank, "WORLD_SIZE": 2})
        assert done.returncode == 0, done.stderr
    assert [row["rank"] for row in read_report(windows.out)["ranks"]] == [0, 1]


def test_workers_are_measured_together(windows, windows_python):
    (windows.cwd / "pool.py").write_text(
        "import multiprocessing, time\n"
        "def work(barrier):\n    kept = b'x' * (64 << 20)\n    barrier.wait()\n    time.sleep(1)\n"
        "if __name__ == '__main__':\n    barrier = multiprocessing.Barrier(2)\n"
        "    workers = [multiprocessing.Process(target=work, args=[barrier]) for _ in range(2)]\n"
        "    [each.start() for each in workers], [each.join() for each in workers]\n"
    )
    report = windows.watch(windows_python, "pool.py")
    assert [process["label"] for process in report["processes"]] == ["main", "worker 0", "worker 1"]
    assert 128 * MIB < report["peak"]["private"] < 256 * MIB
    assert 128 * MIB < report["commit"]["peak"] <= sum(process["commit"] for process in report["processes"])
    assert "Windows has no PSS" in gaps(report)


def thirty_two_bit(program):
    image = bytearray(program.read_bytes())
    (headers,) = struct.unpack_from("<I", image, 0x3C)
    struct.pack_into("<H", image, headers + 4, 0x14C)
    struct.pack_into("<H", image, headers + 24, 0x10B)
    struct.pack_into("<II", image, headers + 24 + 96 + 14 * 8, 0, 0)
    return bytes(image)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "--", "nonesuch"], 127, "not found on PATH"),
        (["run", "--", "app.py"], 126, "name its interpreter"),
        (["run", "--", "junk.exe"], 126, "cannot run junk.exe"),
        (["run", "--", "old.exe"], 126, "it is a 32-bit program"),
        (["run", "-o", "app.py/out", "--", "cmd"], 125, "cannot create the folder"),
        (["run", "--suppressions", "é.txt", "--", "cmd"], 125, "cannot read é.txt"),
        (["run", "--native-holders", "--", "cmd"], 125, "--native-holders is not available on Windows"),
        (["run", "--cuda", "cupti", "--", "cmd"], 125, "CUPTI is not available on Windows"),
        (["attach", "4"], 125, "attach is not available on Windows"),
        (["snapshot", "4"], 125, "snapshot is not available on Windows"),
        (["report", "nowhere"], 125, "cannot read the folder nowhere"),
    ],
)
def test_refusal_names_its_cause_and_leaves_nothing(windows, viewer, words, status, message):
    files = {"app.py": b"", "junk.exe": b"MZ junk" * 20, "old.exe": thirty_two_bit(viewer[0])}
    for name, content in files.items():
        (windows.cwd / name).write_bytes(content)
    done = windows(*words)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert message in done.stderr
    assert {path.name for path in windows.cwd.iterdir()} == set(files)


def test_missing_library_is_refused_and_a_damaged_one_leaves_the_program_unwatched(windows, viewer):
    moved = moved_command(windows, COMMAND)
    done = moved.run(*viewer)
    assert (done.returncode, "whoholds.dll is missing" in done.stderr) == (125, True)
    (windows.cwd / "whoholds.dll").write_text("junk")
    done = moved.run("cmd", "/c", "exit", "5")
    assert (done.returncode, "is not watched: whoholds.dll is damaged" in done.stderr) == (5, True)
    assert "whoholds.dll is damaged" in gaps(read_report(moved.out))


@pytest.mark.quick
def test_native_lines_and_inlined_frames(copied):
    (finding,) = read_report(copied[0].out)["findings"]
    sites = {site["role"]: site for site in finding["sites"]}
    assert (from_windows(sites["copy"]["file"]), sites["copy"]["line"]) == (VIEW, line_of("copies"))
    assert sites["original"]["source"].endswith("// maps")
    own = [
        (frame["function"].rpartition(":")[2], frame["inlined"]) for frame in sites["copy"]["stack"] if frame["user"]
    ]
    assert own == [("Duplicate", True), ("Load", False), ("main", False)]


def test_functions_are_named_without_debug_information(windows, viewer):
    program = compile_for_windows(VIEW, windows.cwd, "-g0")
    (finding,) = windows.watch(program, viewer[1], "copy")["findings"]
    site = finding["sites"][0]
    assert (site["function"], site["line"]) == ("loader::Load(char const*, bool)", 0)
    assert "BaseThreadInitThunk" in [frame["function"] for frame in site["stack"]]


@pytest.mark.quick
def test_commit_charge_of_a_view_and_its_copy(copied):
    whoholds, summary = copied
    report = read_report(whoholds.out)
    commit = report["commit"]
    assert (commit["copy_on_write"], commit["from_system"]) == (SIZE, False)
    assert commit["peak"] == report["processes"][0]["commit"] == pytest.approx(2 * SIZE, rel=0.03)
    assert report["peak"]["total"] >= 2 * SIZE
    assert report["findings"][0]["view_commit"] == report["files"][0]["view_commit"] == SIZE
    lines = {row["memory"]: row["sites"][0]["line"] for row in commit["lines"][:2]}
    assert lines == {"file": line_of("maps"), "private": line_of("allocates")}
    assert re.search(r"Commit charge: at least 6[45]\.\d MiB, with 32.0 MiB for copy-on-write views", summary)
    assert "the copy-on-write view is charged 32.0 MiB" in summary


def test_page_shows_commit_charge(copied):
    with chromium() as browser, opened(browser, copied[0].out / "report.html") as page:
        assert "Copy-on-write views 32.0 MiB" in page.locator("#peak").text_content()
        assert "is charged 32.0 MiB" in page.locator("#finding-1").text_content()
        assert f"viewer.cpp:{line_of('maps')}" in page.locator("#commit").text_content()


@pytest.mark.quick
def test_report_diff_and_export(windows, viewer, copied):
    before = copied[0].out
    (windows.cwd / "rules").write_text("second_copy:windows\\v[a-z]*.cpp\r\n")
    assert windows("report", "-o", "again", "--fail-over", "1M", before).returncode == 23
    assert read_report(windows.cwd / "again") == read_report(before)
    assert windows("report", "-o", "again", "--suppressions", "rules", before).returncode == 0
    assert read_report(windows.cwd / "again")["suppressed"] == 1

    windows.watch(*viewer)
    changes = json.loads(windows("diff", "--format", "json", before, windows.out).stdout)
    assert [change["status"] for change in changes["changes"]] == ["fixed"]

    with open(windows.cwd / "profile", "wb") as file:
        assert windows("export", "pprof", "-o", "-", before, stdout=file).returncode == 0
    assert b"loader::Load" in gzip.decompress((windows.cwd / "profile").read_bytes())


def essentials(report):
    findings = [(each["kind"], each["bytes"], each["files"], each["view_commit"]) for each in report["findings"]]
    return findings, report["peak"], report["exit"], report["commit"] and report["commit"]["peak"]


@pytest.mark.quick
def test_windows_recording_opens_on_linux(whoholds, windows, windows_python, copied):
    assert whoholds("report", "-o", "native", copied[0].out).returncode == 0
    assert essentials(read_report(whoholds.cwd / "native")) == essentials(read_report(copied[0].out))

    (windows.cwd / "app.py").write_text(COPIER)
    there = windows.watch(windows_python, "app.py")
    assert whoholds("report", "-o", "python", windows.out).returncode == 0
    for report in (there, read_report(whoholds.cwd / "python")):
        (finding,) = report["findings"]
        site = finding["sites"][0]
        assert (site["file"], site["line"]) == (f"Z:{windows.cwd}/app.py", 3)
        files = {frame["file"].rpartition("/")[2]: frame["user"] for frame in site["stack"] if frame["python"]}
        assert files == {"app.py": True, "decoder.py": False, "__init__.py": False}
        assert any("copy" in path for path in finding["holders"])


def test_linux_recording_opens_on_windows(whoholds, windows, python):
    script = whoholds.cwd / "caf\udce9.py"
    script.write_text(COPIER + "del copy\nos.kill(os.getpid(), 15)\n")
    whoholds.run(python, script)
    done = windows("report", "-o", "there", whoholds.out)
    assert "signal 15 (Terminated)" in done.stderr
    here, there = read_report(whoholds.out), read_report(windows.cwd / "there")
    assert essentials(there) == essentials(here)
    assert there["commit"] is None
    assert [there["findings"][0]["sites"][0][key] for key in ("file", "line")] == [f"{whoholds.cwd}/caf\\xe9.py", 3]


def test_nvml_is_polled(windows, viewer):
    fake = compile_for_windows(TESTS / "windows/nvml.c", windows.cwd, "-shared", suffix=".dll")
    fake.rename(windows.cwd / "nvml.dll")
    moved_command(windows, COMMAND, LIBRARY).watch(*viewer)
    (readings,) = windows.out.glob("*.nvml")
    device = json.loads(readings.read_text())["devices"]["GPU-1"]
    assert (device["capacity"], device["peak"]) == (8 << 30, 1 << 30)


def test_doctor(windows, windows_python):
    done = windows("doctor", "--python", windows_python, env={"WHOHOLDS_MIN_SIZE": "1G"})
    assert done.returncode == 0, done.stdout
    assert re.findall(r"^ok +(\w+)", done.stdout, re.M) == ["working", "code", "library", "native", "python"]
    assert "this is Wine" in done.stdout


def package(pattern):
    require_windows()
    found = list(BUILD.glob(f"dist/{pattern}"))
    assert found, "there are no packages: run scripts/windows"
    return found[0]


def test_zip_runs_anywhere_and_is_a_cmake_package(viewer, tmp_path):
    with zipfile.ZipFile(package("whoholds-*-win_amd64.zip")) as archive:
        archive.extractall(tmp_path / "Zoë's tools")
    (prefix,) = (tmp_path / "Zoë's tools").iterdir()
    unpacked = WindowsWhoholds(tmp_path, prefix / "bin/whoholds.exe")
    assert len(unpacked.watch(*viewer, "copy")["findings"]) == 1

    (tmp_path / "user.c").write_text(
        "#include <whoholds/whoholds.h>\nint main(void) { return 40 + whoholds_is_watching(); }"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(user C)\nfind_package(whoholds REQUIRED)\n"
        "add_executable(user user.c)\ntarget_link_libraries(user whoholds::whoholds)\n"
    )
    folder = from_windows(unpacked("--cmake-dir").stdout.strip())
    options = ["-GNinja", "--toolchain", CHECKOUT / "cmake/mingw.cmake", f"-Dwhoholds_DIR={folder}"]
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", *options], check=True)
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)
    done = unpacked.run(tmp_path / "build/user.exe", options=["--force"], env={"WINEPATH": prefix / "bin"})
    assert done.returncode == 41, done.stderr


def test_wheel_in_a_venv(windows_python, tmp_path):
    wheel = package("whoholds-*-py3-none-win_amd64.whl")
    python = tmp_path / "env/Scripts/python.exe"
    for words in (
        # Wine 8 lacks that function, and shutil can do without.
        ["-c", "import _winapi, sys, venv; del _winapi.CopyFile2; venv.create(sys.argv[1])", tmp_path / "env"],
        ["-m", "pip", "--python", python, "install", "--no-index", "--disable-pip-version-check", wheel],
    ):
        done = wine([windows_python, *words])
        assert done.returncode == 0, done.stdout + done.stderr
    (tmp_path / "app.py").write_text(COPIER + "raise SystemExit(4)\n")

    done = wine([python, "-m", "whoholds", "run", "-o", "out", "--", "app.py"], cwd=tmp_path)
    assert done.returncode == 4, done.stderr
    report = read_report(tmp_path / "out")
    redirector, interpreter = report["processes"]
    assert interpreter["parent"] == redirector["pid"]
    assert [(each["pids"], each["sites"][0]["line"]) for each in report["findings"]] == [([interpreter["pid"]], 3)]

    watched = "".join(f"    {line}\n" for line in COPIER.splitlines())
    (tmp_path / "own.py").write_text(
        f"import whoholds\nwith whoholds.watch() as run:\n{watched}"
        "print([(each.kind, each.bytes >> 20) for each in run.findings])"
    )
    # By itself, and with the library that the launcher brought.
    for launcher in ([], [python.with_name("whoholds.exe"), "run", "-q", "--"]):
        done = wine([*launcher, python, "own.py"], cwd=tmp_path)
        assert done.stdout == "[('second_copy', 32)]\n", done.stderr
