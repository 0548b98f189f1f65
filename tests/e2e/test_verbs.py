"""The options of `run`, and the verbs `report` and `doctor`."""

import re
import shutil
import stat

import pytest
from harness import CHECKOUT, MIB, TESTS, blocks_seen, execute, marked_lines, read_report


def test_version(whoholds):
    assert re.fullmatch(r"whoholds \d+\.\d+\.\d+\n", whoholds("--version").stdout)


@pytest.mark.parametrize("verb", ["run", "report", "doctor"])
def test_manual_has_every_option_of_the_help(whoholds, verb):
    names = re.findall(r"--[a-z-]+|WHOHOLDS_\w+", whoholds(verb, "--help").stdout)
    manual = (CHECKOUT / "docs/command-line.md").read_text()
    assert names
    assert [name for name in names if name not in manual] == []


def test_run_prints_a_summary_and_writes_private_reports(whoholds, copier, tmp_path):
    done = whoholds("run", copier)
    assert (done.returncode, done.stdout) == (0, "equal\n")
    (folder,) = tmp_path.iterdir()
    report = read_report(folder)
    assert folder.name == f"whoholds-copier-{report['processes'][0]['pid']}"
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}

    (finding,) = report["findings"]
    assert finding["bytes"] == pytest.approx(32 * MIB, rel=0.01)
    (line,) = marked_lines(TESTS / "programs/native/copier.c", "// culprit")
    assert re.search(rf"\n   copy +copier.c:{line}  memcpy\(copy, original", done.stderr)
    assert done.stderr.endswith(f"Report: {folder.name}/report.html\n")


@pytest.mark.parametrize(
    ("options", "program_status", "status"),
    [
        (["--fail-over", "16 MiB"], 0, 23),
        (["--fail-over", "0"], 0, 23),
        (["--fail-over", "0.05GB"], 0, 0),
        (["--fail-over", "0"], 3, 3),
        (["--fail-over", "0", "--min-finding", "48M"], 0, 0),
        (["--fail-over", "0", "--verify", "full"], 0, 23),
        (["--fail-over", "1GiB", "--verify", "off"], 0, 0),
    ],
    ids=str,
)
def test_fail_over(whoholds, copier, options, program_status, status):
    done = whoholds.run(copier, str(program_status), options=["-q", *options])
    assert (done.returncode, done.stderr) == (status, "")


def test_variables_set_options_and_flags_override_them(whoholds, copier, tmp_path):
    env = {"WHOHOLDS_OUTPUT": "there", "WHOHOLDS_QUIET": 1, "WHOHOLDS_FORCE": "yes", "WHOHOLDS_FAIL_OVER": "1M"}
    done = whoholds("run", copier, env=env)
    assert (done.returncode, done.stderr) == (23, "")
    assert whoholds("run", "--fail-over=1G", copier, env=env).returncode == 0
    assert len(read_report(tmp_path / "there")["processes"]) == 1


def test_suppressions_hold_until_others_are_given(whoholds, copier, tmp_path):
    rules = tmp_path / "rules"
    rules.write_bytes(b"\xef\xbb\xbf# known\r\nsecond_copy: programs/native/copier.c\r\n")
    report = whoholds.watch(copier, options=["--suppressions", rules, "--fail-over", "0"])
    assert (report["findings"], report["suppressed"]) == ([], 1)

    rules.write_text("second_copy:other.c")
    assert whoholds("report", "out", "--fail-over", "0").returncode == 0
    assert whoholds("report", "out", "--fail-over", "0", "--suppressions", rules).returncode == 23


def test_report_reproduces_the_run(whoholds, copier, tmp_path):
    ran = whoholds.run(copier, "3", "caf\udce9", options=["--min-finding", "1M"])
    written = {path: path.read_bytes() for path in whoholds.out.glob("report.*")}
    for path in written:
        path.unlink()
    again = whoholds("report", whoholds.out)
    assert (again.returncode, again.stdout, again.stderr) == (0, "", ran.stderr)
    assert {path: path.read_bytes() for path in whoholds.out.glob("report.*")} == written


def test_report_can_lower_min_finding(whoholds, copier):
    assert whoholds.watch(copier, options=["--min-finding", "1G"])["findings"] == []
    assert whoholds("report", "out", "--min-finding", "8M").returncode == 0
    assert len(read_report(whoholds.out)["findings"]) == 1


def test_report_merges_folders(whoholds, copier, tmp_path):
    whoholds("run", "-o", "[0,a]", copier)
    whoholds("run", "-o", "rank1", copier, "3")
    assert whoholds("report", "[0,a]", "rank1", "rank1/", "-o", "all/ranks").returncode == 0
    merged = read_report(tmp_path / "all/ranks")
    assert len(merged["processes"]) == 2
    assert merged["exit"]["code"] == 3

    refused = whoholds("report", "[0,a]", "-o", "rank1")
    assert refused.returncode == 125
    assert "holds another run" in refused.stderr


@pytest.mark.parametrize("env", [{}, {"WHOHOLDS_OUTPUT": "chosen", "WHOHOLDS_MIN_FINDING": "1G"}], ids=str)
def test_plain_preload_records(whoholds, copier, tmp_path, tmp_path_factory, env):
    # The checkout's path, and so the build's, may have a space in it.
    library = shutil.copy(whoholds.library, tmp_path_factory.mktemp("library"))
    done = execute([copier], cwd=tmp_path, env={"LD_PRELOAD": library, **env})
    assert (done.returncode, done.stdout, done.stderr) == (0, "equal\n", "")
    (folder,) = tmp_path.glob("chosen" if env else "whoholds-copier-*")

    assert whoholds("report", folder).returncode == 0
    report = read_report(folder)
    assert (report["command"], report["exit"]) == ([str(copier)], {"code": None, "signal": None})
    assert blocks_seen(report)
    assert len(report["findings"]) == (0 if env else 1)


def test_doctor_tries_python_and_torch(whoholds, python, tmp_path):
    done = whoholds("doctor", "--python", python, env={"WHOHOLDS_MIN_SIZE": "1G", "TMPDIR": tmp_path})
    assert done.returncode == 0, done.stdout
    passed = re.findall(r"^ok +(\w+)", done.stdout, re.MULTILINE)
    assert passed == ["pagemap", "process_vm_writev", "library", "native", "python", "torch"]
    assert list(tmp_path.glob("whoholds-doctor-*")) == []


def test_doctor_notices_a_library_that_sees_nothing(whoholds, tmp_path):
    command = shutil.copy(whoholds.command, tmp_path)
    execute(["cc", "-shared", "-x", "c", "-", "-o", tmp_path / "libwhoholds.so"], input="int idle;")
    done = execute([command, "doctor", "--python", "./absent"], cwd=tmp_path)
    assert done.returncode == 1
    assert re.search(r"^FAIL +native .*nothing was recorded.*\n +To mend it", done.stdout, re.MULTILINE)
    assert re.search(r"^FAIL +python .*absent: No such file", done.stdout, re.MULTILINE)
