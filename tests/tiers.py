"""A pytest plugin: with --quick, which scripts/test passes unless it is given --all, slow tests are left out."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests that are marked slow")


def is_slow(item):
    """The nearest marker decides, so that one test of a slow file can be quick."""
    return next((mark.name == "slow" for mark in item.iter_markers() if mark.name in ("slow", "quick")), False)


def slow_except(names, *quick):
    """Parameters for a long list of scenarios, of which the quick tests take a sample."""
    assert set(quick) <= set(names)
    return [pytest.param(name, marks=[] if name in quick else [pytest.mark.slow]) for name in names]


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]
