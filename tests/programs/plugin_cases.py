"""A suite for the pytest plugin. A test's name says how it must end."""

import logging
import sys
import unittest
import warnings

import numpy as np
import pytest

generator = np.random.default_rng(0)
kept = []
setting = None


def noise(mib=16):
    return generator.random((mib << 20) // 8)


def strict(test):
    return pytest.mark.no_second_copy(pytest.mark.no_cycle(pytest.mark.no_leftovers(test)))


class Config:
    """It has the name of one of pytest's classes."""


@pytest.fixture(scope="module")
def twins():
    original = noise()
    return original, original.copy()


@pytest.fixture(scope="module")
def config():
    return Config()


@pytest.fixture(scope="module")
def lazy():
    return noise()


@pytest.fixture
def cleared():
    yield kept
    kept.clear()


@pytest.fixture
def breaks_at_teardown():
    yield
    raise KeyError("the fixture's own failure")


@pytest.mark.no_second_copy
@pytest.mark.parametrize("repeat", range(2))
def test_fails_brief_copy(repeat):
    original = noise()
    assert original.copy().shape == original.shape


@pytest.mark.no_second_copy(min_finding="1MiB")
def test_fails_small_copy_of_a_fixture(lazy):
    assert lazy[: 1 << 18].copy().any()


@pytest.mark.no_cycle
def test_fails_cycle():
    ring = Config()
    ring.rows, ring.next = noise(), ring


@pytest.mark.no_leftovers
def test_fails_global():
    kept.append(noise(1))


@pytest.mark.no_leftovers
def test_fails_logged_and_in_a_wider_fixture(config, caplog):
    config.rows = noise(1)
    logging.getLogger().warning("%s", config.rows)


@strict
def test_fails_by_itself():
    rows = noise()
    assert rows.copy() is None, "its own failure"


@pytest.mark.no_leftovers
def test_fails_in_its_fixture(breaks_at_teardown):
    pass


@pytest.mark.no_cycle(limit=3)
def test_fails_bad_keyword():
    pass


@pytest.mark.no_cycle(min_finding="lots")
def test_fails_bad_size():
    pass


@strict
def test_passes_after_failures(twins):
    assert twins[0].sum() == twins[1].sum() + noise().sum() * 0


@strict
def test_passes_with_raises():
    rows = noise()
    with pytest.raises(ValueError) as caught:
        rows.reshape(3, 5)
    assert "reshape" in str(caught.value)


@strict
def test_passes_with_what_pytest_keeps(caplog, recwarn, request, capsys, tmp_path):
    logging.getLogger().warning("%s", noise())
    warnings.warn(UserWarning(noise()), stacklevel=1)
    request.node.stash[pytest.StashKey()] = noise()
    assert request.getfixturevalue("lazy") is not None


@strict
def test_passes_with_a_warning():
    warnings.warn("open", ResourceWarning, source=noise(), stacklevel=1)
    warnings.warn(UserWarning(noise()), stacklevel=1)


@strict
def test_passes_once_fixtures_clean_up(cleared, monkeypatch):
    cleared.append(noise())
    monkeypatch.setattr(sys.modules[__name__], "setting", noise())


@pytest.mark.no_leftovers(allowed=1 << 20)
def test_passes_within_its_allowance():
    kept.append(noise(1))


@pytest.mark.no_cycle
def test_passes_noted_as_another_kind():
    kept.append(noise())
    kept.append(kept[-1].copy())


def test_passes_noted_without_a_marker():
    ring = [noise()]
    ring.append(ring)


@strict
class TestInstance:
    def test_passes_with_an_attribute(self):
        self.rows = noise()


@strict
class TestOfUnittest(unittest.TestCase):
    def setUp(self):
        self.rows = noise()

    def test_passes_as_unittest(self):
        self.assertTrue(self.rows.any())

    def test_fails_as_unittest(self):
        kept.append(self.rows)
