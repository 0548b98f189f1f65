"""pytest examples/pytest_suite: each test fails when faulty, and passes when fixed."""

import pytest
import torch
from scoring import Batch, Model, Scorer

pytestmark = pytest.mark.parametrize("fixed", [False, True], ids=["faulty", "fixed"])


@pytest.fixture(scope="module")
def scorer() -> Scorer:
    return Scorer()


@pytest.mark.no_second_copy
def test_model(fixed: bool) -> None:
    model = Model(torch.randn(2048, 2048), fixed=fixed)
    assert torch.equal(model.weight, model.checkpoint)


@pytest.mark.no_cycle
def test_batch(fixed: bool) -> None:
    assert len(Batch(fixed=fixed).rows) == 1024


@pytest.mark.no_leftovers
def test_scorer(scorer: Scorer, fixed: bool) -> None:
    assert 0 < scorer.score(torch.randn(1024, 2048), fixed=fixed) < 1
