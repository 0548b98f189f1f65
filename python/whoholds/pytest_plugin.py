"""pytest's --whoholds, and the markers that fail a test on what it does with memory."""

import contextlib
import gc
import json
import sys
import types
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from whoholds import _library
from whoholds._blind_spots import check_sight
from whoholds._findings import Finding, describe, findings_of
from whoholds._library import ALL_THREADS, BRIEF_COPIES, Error
from whoholds._rise import Rise, parse_size, return_freed_memory
from whoholds._scopes import Scope, check_allowed, unique_name
from whoholds._session import Share

MARKERS = {
    "no_second_copy": "fail if the test holds the same bytes twice, however briefly",
    "no_cycle": "fail if only a reference cycle holds memory that the test allocated",
    "no_leftovers": "fail if memory that the test allocated outlives it and its fixtures",
    "limit_memory": "fail if the test raises the memory of its process by more than that at any time",
}
KINDS = {"no_second_copy": "second_copy", "no_cycle": "cycle"}
# What must have been seen for a test to be free of each kind of finding.
EVIDENCE = {"second_copy": "copies", "cycle": "holders"}
FIXTURES = "<fixture>"
# Findings that failed nothing. They ride on the test's report, which xdist sends home.
NOTED = pytest.StashKey[list[str]]()
REPORT_FIELD = "whoholds_findings"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("whoholds")
    group.addoption("--whoholds", action="store_true", help="watch every test, and list the findings at the end")
    parser.addini("whoholds_min_finding", "leave out smaller second copies and cycles (default: 8MiB)")
    parser.addini("whoholds_suppressions", "a file of findings to leave out, relative to the rootdir")


def pytest_configure(config: pytest.Config) -> None:
    for name, purpose in MARKERS.items():
        argument = "min_finding=None" if name in KINDS else "size" if name == "limit_memory" else "allowed=0"
        config.addinivalue_line("markers", f"{name}({argument}): {purpose}")


@dataclass
class Wishes:
    """What a test's markers ask for."""

    min_findings: dict[str, int | str | None]  # By the kind of finding that fails it.
    allowed: int | None  # None unless leftovers fail it.
    limit: int | None = None


def markers_of(item: pytest.Item) -> dict[str, pytest.Mark]:
    markers = {name: marker for name in MARKERS if (marker := item.get_closest_marker(name))}
    # pytest-memray has a marker of that name, with a measure and keywords of its own.
    if item.config.pluginmanager.has_plugin("memray") and not item.config.getoption("whoholds"):
        markers.pop("limit_memory", None)
    return markers


def wishes_of(item: pytest.Item) -> Wishes:
    wishes = Wishes({}, None)
    for name, marker in markers_of(item).items():
        if name == "limit_memory":
            if len(marker.args) != 1 or marker.kwargs:
                raise ValueError('limit_memory takes one size, such as "200MiB"')
            wishes.limit = parse_size(marker.args[0])
            continue
        keyword = "min_finding" if name in KINDS else "allowed"
        if marker.args or set(marker.kwargs) - {keyword}:
            raise ValueError(f"{name} takes only the keyword {keyword}")
        if name in KINDS:
            wishes.min_findings[KINDS[name]] = marker.kwargs.get(keyword)
        else:
            check_allowed(allowed := marker.kwargs.get(keyword, 0))
            wishes.allowed = allowed
    return wishes


@contextlib.contextmanager
def fixtures_as_roots(values: dict[str, object]) -> Iterator[None]:
    """A wider fixture is the user's object, though only pytest holds it. As a global, it can be blamed."""
    module = sys.modules[FIXTURES] = types.ModuleType(FIXTURES)
    vars(module).update(values)
    try:
        yield
    finally:
        del sys.modules[FIXTURES]
        vars(module).clear()


def wider_fixtures(item: pytest.Item) -> dict[str, object]:
    definitions = getattr(getattr(item, "_request", None), "_fixture_defs", {})
    values = getattr(item, "funcargs", {})
    return {name: values[name] for name, made in definitions.items() if made.scope != "function" and name in values}


def leftovers(item: pytest.Item, scope: Scope, allowed: int) -> list[Finding]:
    # A fixture may be what cleans up. pytest would end them a moment later, but a failure then would
    # be an error beside a test that passed.
    item.session._setupstate.teardown_exact(item.parent)  # type: ignore[arg-type]
    gc.collect()
    with fixtures_as_roots(wider_fixtures(item)):
        return scope.survivors(allowed)


def is_of_pytest(finding: Finding) -> bool:
    """`pytest.raises(...) as caught` puts the test's frame in a cycle, for instance."""
    names = (node["name"] for node in finding.raw["graph"]["nodes"])
    return finding.kind != "second_copy" and any(name.startswith("pytest.") for name in names)


class WatchedTest:
    def __init__(self, item: pytest.Item, wishes: Wishes) -> None:
        self.item, self.wishes = item, wishes
        self.min_finding = item.config.getini("whoholds_min_finding") or None
        rules = item.config.getini("whoholds_suppressions")
        self.suppressions = item.config.rootpath / rules if rules else None
        # The library passes over what cannot reach the size of a finding, so it needs the least.
        sizes = [size for size in wishes.min_findings.values() if size is not None]
        least = "64KiB" if len(set(sizes)) > 1 else sizes[0] if sizes else self.min_finding
        if wishes.limit is not None:
            return_freed_memory()
        self.share = Share({"min-finding": least, "suppressions": self.suppressions})
        try:
            self.rise = None if wishes.limit is None else Rise(wishes.limit)
        except Error:
            self.share.release()
            raise
        self.name = unique_name(item.nodeid)
        self.blocks_before = _library.stats().blocks_seen
        self.scope = Scope(self.name, ALL_THREADS | (BRIEF_COPIES if "second_copy" in wishes.min_findings else 0))

    def report(self, min_finding: int | str | None) -> Any:
        options = {"scope": self.name, "min-finding": min_finding, "suppressions": self.suppressions}
        return json.loads(_library.ask("report", _library.option_list({**options, "findings-only": True})).json)

    def judge(self) -> tuple[list[Finding], list[Finding]]:
        """The findings that fail the test, and the others."""
        sizes = {kind: self.min_finding if size is None else size for kind, size in self.wishes.min_findings.items()}
        notes = self.item.config.getoption("whoholds") and _library.stats().blocks_seen > self.blocks_before
        asked = {*sizes.values(), *([self.min_finding] if notes else [])}
        reports = {size: self.report(size) for size in asked}
        by_size = {size: [each for each in findings_of(reports[size]) if not is_of_pytest(each)] for size in asked}
        failing = [
            finding
            for kind, size in sizes.items()
            for finding in by_size[size]
            if finding.kind == kind and finding.level == "confirmed"
        ]
        noted = [finding for finding in by_size[self.min_finding] if finding.kind not in sizes] if notes else []
        if self.wishes.allowed is not None:
            failing += leftovers(self.item, self.scope, self.wishes.allowed)
        if not failing:
            for kind, size in sizes.items():
                check_sight(reports[size], EVIDENCE[kind])
        return failing, noted


def text_of(findings: list[Finding]) -> str:
    return describe(findings).replace(f"global {FIXTURES}.", "fixture ")


def failure(message: str) -> BaseException:
    return pytest.fail.Exception(message, pytrace=False)


def give_up(item: pytest.Item, outcome: Any, message: str) -> None:
    """Only a marker makes a promise, so only a marked test fails because it could not be checked."""
    if markers_of(item):
        outcome.force_exception(outcome.exception or failure(message))
    else:
        item.stash[NOTED] = [message]


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    if not item.config.getoption("whoholds") and not markers_of(item):
        yield
        return
    try:
        test = WatchedTest(item, wishes_of(item))
    except (Error, ValueError) as error:
        message = f"whoholds cannot watch this test: {error}"
        outcome = yield
        give_up(item, outcome, message)
        return
    outcome = yield
    try:
        test.scope.end()
        # A failure keeps the test's frames, and is the news anyway. unittest stores its own.
        if outcome.excinfo or getattr(item, "_excinfo", None) or test.share.is_inherited:
            return
        excess = test.rise.excess() if test.rise else ""
        failing, noted = test.judge()
        item.stash[NOTED] = [text_of(noted)] if noted else []
        if failing or excess:
            outcome.force_exception(failure("whoholds:\n" + excess + text_of(failing)))
    except (Error, ValueError) as error:
        give_up(item, outcome, f"whoholds cannot judge this test: {error}")
    except BaseException as error:  # From a fixture's teardown.
        outcome.force_exception(error)
    finally:
        test.share.release()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: "pytest.CallInfo[None]") -> Generator[None, Any, None]:
    outcome = yield
    if call.when == "call" and item.stash.get(NOTED, None):
        setattr(outcome.get_result(), REPORT_FIELD, item.stash[NOTED].pop())


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not config.getoption("whoholds"):
        return
    reports = [report for group in terminalreporter.stats.values() for report in group if hasattr(report, REPORT_FIELD)]
    terminalreporter.section("whoholds")
    for report in sorted(reports, key=lambda report: report.nodeid):
        terminalreporter.line(report.nodeid, bold=True)
        terminalreporter.line(getattr(report, REPORT_FIELD) + "\n")
    count = f"{len(reports)} test{'' if len(reports) == 1 else 's'}"
    terminalreporter.line(f"{count} with findings that no marker forbids")
