"""The memory that a query runs within."""

import numpy as np
import pytest

import acir
from acir.support import resources as machine
from tests import models


def test_a_query_over_the_budget_leaves_the_others_usable():
    network = models.grid(8)
    kernel = acir.compile(network, passes="default, layerize", max_memory=60 * acir.compile(network).stats.edges)
    with pytest.raises(acir.TooLarge, match=r"marginals is too large.*raise max_memory"):
        kernel.marginals()
    assert kernel.log_prob() == pytest.approx(0, abs=1e-12)


def test_answers_that_the_machine_cannot_hold_are_refused(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 1 << 28)
    kernel = acir.compile(models.single([str(state) for state in range(1000)]))
    with pytest.raises(acir.TooLarge, match=r"100,000 rows would take 801 MB.*Ask in parts"):
        kernel.marginals(np.full((100_000, 1), -1))
