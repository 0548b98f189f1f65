"""The pytest plugin: alone, under xdist, and in a pytest that the launcher watches."""

import re
import shutil
import xml.etree.ElementTree as xml

import pytest
from harness import TESTS, Whoholds, execute
from tiers import slow_except

PLUGIN = ["-m", "pytest", "-p", "no:whoholds", "-p", "whoholds.pytest_plugin", "--strict-markers"]
CASES = TESTS / "programs/plugin_cases.py"
MESSAGES = {
    "test_fails_brief_copy[0]": r"second copy  16.0 MiB.*\n.*test_cases.py:\d+  assert original.copy\(\)",
    "test_fails_brief_copy[1]": "second copy  16.0 MiB",
    "test_fails_small_copy_of_a_fixture": "second copy  2.0 MiB",
    "test_fails_cycle": r"held by   Config -> \.next -> Config",
    "test_fails_global": r"held by   global test_cases.kept -> \[\d\] -> ndarray",
    "test_fails_logged_and_in_a_wider_fixture": r"held by   fixture config -> \.rows -> ndarray",
    "test_fails_by_itself": "its own failure",
    "test_fails_in_its_fixture": "the fixture's own failure",
    "test_fails_bad_keyword": "no_cycle takes only the keyword min_finding",
    "test_fails_bad_size": "min-finding: .*lots",
    "test_fails_as_unittest": r"held by   global test_cases.kept",
}


@pytest.fixture(scope="module", params=slow_except(["alone", "xdist", "launched"], "alone"))
def session(request, python, prefix, with_package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copy(CASES, folder / "test_cases.py")
    program = [python, *PLUGIN, "--whoholds", "--junitxml=results.xml", *(["-n", "2"] * (request.param == "xdist"))]
    if request.param == "launched":
        done = Whoholds(prefix / "bin/whoholds", folder).run(*program, env=with_package, deadline=600)
    else:
        done = execute(program, cwd=folder, env=with_package, deadline=600)
    assert done.returncode == 1, done.stdout + done.stderr
    cases = xml.parse(folder / "results.xml").iter("testcase")
    return done.stdout, {case.get("name"): [(part.tag, part.text) for part in case] for case in cases}


def test_failures(session):
    _, results = session
    for name, pattern in MESSAGES.items():
        ((tag, text),) = results[name]
        assert tag == "failure" and re.search(pattern, text), f"{name}: {text}"


def test_nothing_of_pytest_is_blamed(session):
    _, results = session
    passing = {name: parts for name, parts in results.items() if name not in MESSAGES}
    assert passing == {name: [] for name in re.findall(r"def (test_passes\w+)", CASES.read_text())}


def test_summary_lists_what_no_marker_forbids(session):
    output, _ = session
    summary = output.split("= whoholds =")[1].split("short test summary")[0]
    assert re.findall(r"^test_cases.py::(\w+)\n1\. (\w+)", summary, re.M) == [
        ("test_passes_noted_as_another_kind", "second"),
        ("test_passes_noted_without_a_marker", "cycle"),
    ], summary


def test_an_unmarked_suite_is_left_alone(python, with_package, tmp_path):
    (tmp_path / "test_plain.py").write_text(
        "def test():\n    assert 'libwhoholds' not in open('/proc/self/maps').read()"
    )
    done = execute([python, *PLUGIN], cwd=tmp_path, env=with_package)
    assert done.returncode == 0 and "= whoholds =" not in done.stdout, done.stdout


def test_settings(python, with_package, tmp_path):
    shutil.copy(CASES, tmp_path / "test_cases.py")
    (tmp_path / "rules").write_text("retained:*test_cases.py*\n")
    (tmp_path / "pytest.ini").write_text("[pytest]\nwhoholds_min_finding = 1GiB\nwhoholds_suppressions = rules\n")
    done = execute([python, *PLUGIN, "-k", "fails_cycle or fails_global"], cwd=tmp_path, env=with_package)
    assert done.returncode == 0 and "2 passed" in done.stdout, done.stdout
