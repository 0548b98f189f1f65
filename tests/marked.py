"""Holds findings against programs whose faulty lines end in "N MiB twice".

The marks are model-labelled, from the sizes that each program allocates.
"""

import ast
import re
from pathlib import Path

import pytest
from harness import MIB, TESTS, Whoholds, detected, read_report

PROGRAMS = TESTS / "programs"


def scenarios(source):
    """For each function that has a mark or is called clean, the MiB on each marked line."""
    text = source.read_text()
    if source.suffix == ".py":
        starts = {node.lineno: node.name for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)}
    else:
        starts = {text.count("\n", 0, m.start()) + 1: m[1] for m in re.finditer(r"^SCENARIO\((\w+)", text, re.M)}
    found, name = {}, None
    for number, line in enumerate(text.splitlines(), 1):
        name = starts.get(number, name)
        if mark := re.search(r"(\d+) MiB twice$", line):
            found.setdefault(name, {})[number] = int(mark[1])
        elif name and name.startswith("clean_"):
            found[name] = {}
    return found


def assert_marked(findings, source, name, level="confirmed"):
    """The second copies are those that the scenario marks, and no others."""
    blamed = {}
    for finding in findings:
        if finding["kind"] == "second_copy":
            site = finding["sites"][0]
            # Gathered rows are never compared whole.
            expected = "suspected" if "gathered" in finding["detail"] else level
            assert (finding["level"], site["role"], Path(site["file"])) == (expected, "copy", source)
            blamed[site["line"]] = blamed.get(site["line"], 0) + finding["bytes"] / MIB
    marked = scenarios(source)[name]
    assert blamed == pytest.approx(marked, rel=0.04), f"MiB by line: found {blamed}, marked {marked}"


class SharedRun:
    """One run for all the selected cases of a test, since importing torch takes longer than any."""

    def __init__(self, request, test, source):
        items = [item for item in request.session.items if getattr(item, "function", None) is test]
        folder = request.getfixturevalue("tmp_path_factory").mktemp(source.stem)
        whoholds = Whoholds(request.getfixturevalue("command"), folder)
        names = [item.callspec.params["name"] for item in items]
        self.done = whoholds.run(request.getfixturevalue("python"), source, *names, options=["-q"], deadline=600)
        self.report = read_report(whoholds.out)

    def findings(self, name):
        pids = dict(line.split() for line in self.done.stdout.splitlines())
        assert name in pids, self.done.stderr
        family = {p["pid"] for p in self.report["processes"] if int(pids[name]) in (p["pid"], p["parent"])}
        return [finding for finding in detected(self.report) if family & set(finding["pids"])]
