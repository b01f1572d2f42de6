"""Marginal MAP."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acir
from acir.ir import Factor, Network, Variable
from tests import models, oracle


def test_map_is_not_a_part_of_mpe(compiled):
    builder = acir.NetworkBuilder().add("a", ["0", "1"], [0.45, 0.55])
    kernel = compiled(builder.add("b", ["0", "1"], [[1 / 9, 8 / 9], [6 / 11, 5 / 11]], ["a"]).build())
    best = kernel.map(targets="a")
    assert (kernel.mpe().to_dict(), best.to_dict()) == ({"a": "0", "b": "1"}, {"a": "1"})
    assert np.exp(best.log_prob) == pytest.approx(0.55)


def test_an_overflow_does_not_hide_the_best_state(compiled):
    """The total weight is beyond float64, and an infinity times an indicator's zero makes a sum NaN."""
    generator = np.random.default_rng(0)
    variables = [Variable(f"V{k}", ("a", "b")) for k in range(400)]
    kernel = compiled(Network(variables, [Factor((k, k + 1), 8 + 3 * generator.random((2, 2))) for k in range(399)]))
    for observed in ("V3", "V200", "V399"):
        scores = [kernel.log_prob({"V0": state, observed: "a"}) for state in "ab"]
        best = kernel.map({observed: "a"}, "V0")
        assert (best.codes[0], best.log_prob) == (np.argmax(scores), pytest.approx(max(scores), abs=1e-9))


@settings(max_examples=40)
@given(st.one_of(models.bayesian_networks(extreme=True), models.gate_networks(), models.markov_networks()), st.data())
def test_against_enumeration(compiled, network, data):
    chosen = data.draw(st.lists(st.integers(0, len(network.variables) - 1), unique=True))
    rows, joint = models.random_rows(network, 5, observed=0.25), oracle.joint(network)
    best = compiled(network).map(rows, [network.variables[k] for k in chosen])
    for row, codes, log_prob in zip(rows, best.codes, best.log_prob, strict=True):
        totals = Counter()
        for state, p in oracle.agreeing(joint, row).items():
            totals[tuple(state[k] for k in chosen)] += p
        assert log_prob == pytest.approx(oracle.log(top := max(totals.values())), abs=1e-9)
        assert oracle.log(totals[tuple(codes)]) == pytest.approx(log_prob, abs=1e-9) if top else (codes == -1).all()


def test_a_hard_order_is_refused(compiled):
    kernel = compiled(models.star(80, [[0.9, 0.1], [0.2, 0.8]]))
    assert kernel.map({"L0": "1"}, ["H", "L1"]).to_dict() == {"H": "1", "L1": "1"}
    with pytest.raises(acir.TooLarge, match="must sum before it maximises"):
        kernel.map(targets=[f"L{k}" for k in range(80)])
    with pytest.raises(acir.AcirError, match="needs a network"):
        compiled(acir.formula("a | b")).map(targets="a")
