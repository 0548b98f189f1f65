"""The C and C++ APIs of the installed package, and the promise that its symbols stay."""

import re
import shutil

import pytest
from example_checks import pkg_config, succeed
from harness import CHECKOUT, TESTS, Whoholds, execute, read_report

SOURCE = TESTS / "programs/native/api_calls.cpp"
SCENARIOS = re.findall(r"^SCENARIO\((\w+)\)", SOURCE.read_text(), re.M)
HEADERS = {"libwhoholds.so": "whoholds.h", "libwhoholds_allocators.so": "heap.h"}


@pytest.fixture(scope="module")
def api_calls(prefix, tmp_path_factory):
    program = tmp_path_factory.mktemp("api") / "api_calls"
    flags = ["-std=c++17", "-g", "-pthread", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    succeed("c++", *flags, SOURCE, *pkg_config(prefix, "whoholds-allocators"), "-o", program)
    return program


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in ("launched", "print_report")])
def test_linked(api_calls, name, tmp_path):
    done = execute([api_calls, name], cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["launched", "intended_and_brief_copies", "what_outlives_a_scope", "after_fork"])
def test_under_the_launcher(api_calls, prefix, name, tmp_path):
    report = Whoholds(prefix / "bin/whoholds", tmp_path).watch(api_calls, name)
    # The command that answers is not watched.
    assert {process["command"][0] for process in report["processes"] if process["blocks_seen"]} == {str(api_calls)}


def test_tags_are_exact(api_calls, tmp_path):
    succeed(api_calls, "tagged_resources", cwd=tmp_path)
    scopes = {row["name"]: (row["blocks"], row["allocated"]) for row in read_report(tmp_path / "tagged")["scopes"]}
    assert (scopes["index"], scopes["cache"]) == ((1, 16 << 20), (1, 16 << 20))


def test_a_linked_library_waits_to_be_started(api_calls, tmp_path):
    succeed(api_calls, "nothing_is_watching", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_without_the_command(api_calls, prefix, tmp_path):
    for library in HEADERS:
        shutil.copy(prefix / "lib" / library, tmp_path)
    done = execute([api_calls, "print_report"], cwd=tmp_path, env={"LD_LIBRARY_PATH": tmp_path, "PATH": tmp_path})
    assert (done.returncode, done.stdout) == (0, "cannot run whoholds: No such file or directory")


@pytest.mark.parametrize("library", HEADERS)
def test_exported_symbols(prefix, library):
    rows = [line.split() for line in (TESTS / "exported_symbols.txt").read_text().splitlines()]
    promised = {row[1] for row in rows if row[0] == library}
    exported = set(succeed("nm", "-D", "--defined-only", "--format=just-symbols", prefix / "lib" / library).split())
    header = (prefix / "include/whoholds" / HEADERS[library]).read_text()
    declared = set(re.findall(r"^WHOHOLDS_\w*API [^(]*?(\w+)\(", header, re.M))
    assert promised - exported == set(), "programs that were linked against these would no longer start"
    assert declared == promised, "list each new function in tests/exported_symbols.txt"
    manual = (CHECKOUT / "docs/c-api.md").read_text()
    assert [name for name in sorted(promised) if f"{name}(" not in manual] == []
    assert [name for name in exported if name.startswith(("mi_", "_mi_"))] == []


def test_who_holds_a_block_under_native_holders(prefix, tmp_path):
    source = tmp_path / "who.c"
    source.write_text("""
#include <stdio.h>
#include <stdlib.h>
#include <whoholds/whoholds.h>
void* volatile table;
int main(void) {
  whoholds_answer* answer;
  table = calloc(1, 1 << 20);
  return whoholds_who(table, &answer) != WHOHOLDS_OK || puts(answer->text) < 0;
}
""")
    succeed("cc", "-g", source, *pkg_config(prefix, "whoholds"), "-o", tmp_path / "who")
    done = Whoholds(prefix / "bin/whoholds", tmp_path).run(tmp_path / "who", options=["--native-holders"])
    assert (done.returncode, "table" in done.stdout) == (0, True), done
