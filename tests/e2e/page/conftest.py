"""The browser, and the run that most tests of the page open."""

import pytest
from browser import DEADLINE_MS, chromium
from playwright.sync_api import expect
from stored_runs import FAULTS, stored_run

expect.set_options(timeout=DEADLINE_MS)
# Later files load it as a plugin, after a test here has imported it.
pytest.register_assert_rewrite("cuda_rig")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def faults(command, python):
    return stored_run(command, python, FAULTS, "cycle", "ring", "copy")
