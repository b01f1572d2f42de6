"""A large table with a pattern of observed variables gets a circuit of its own."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import acir
from acir.lowering.to_tensors import program_of_plan
from acir.lowering.writeout import build_circuit
from benchmarks.corpus import csv_text
from tests import models
from tests.conformance.test_shrinking import from_size


def watched():
    return mock.patch("acir.inference.network_part.program_of_plan", side_effect=program_of_plan)


def test_known_evidence_compiles_once_for_a_large_table_only():
    network = models.grid(8)
    kernel, shares = acir.compile(network), np.resize([1, 1, 0.5, 0, 1], 64)
    rows = models.random_rows(network, 200_000, observed=shares)
    with watched() as build:
        expected = kernel.marginals(rows[:500]).array
        assert not build.called
        for _ in range(2):
            assert_allclose(kernel.marginals(rows).array[:500], expected, rtol=1e-12)
        assert build.call_count == 1
    assert build_circuit(build.call_args.args[0]).edges < kernel.stats.edges / 2


def test_the_pieces_of_a_file_count_together(cli, tmp_path):
    kernel = acir.compile(network := models.grid(3))
    rows = models.random_rows(network, 2000, observed=np.resize([1, 0.5, 1], 9))
    rows[1500, 0] = -1
    acir.save(network, "grid.bif")
    (tmp_path / "rows.csv").write_text(csv_text(network, rows, ""))
    with mock.patch("acir.cli.querying.stream._CELLS", 0), from_size(1000), watched() as build:
        printed = cli("query", "grid.bif", "--data", "rows.csv").stdout
    assert build.call_count == 2  # One circuit is for all evidence.
    assert_allclose(np.loadtxt(printed.splitlines()[1:], delimiter=",")[:, 1:], kernel.marginals(rows).array, 1e-12)


def test_a_late_row_can_break_the_pattern():
    network = models.grid(3)
    rows = models.random_rows(network, 1000, observed=np.resize([1, 0, 1], 9))
    rows[-1] = np.where(rows[-1] < 0, 1, -1)
    expected = acir.compile(network).log_prob(rows)
    with from_size(2):
        assert_allclose(acir.compile(network).log_prob(rows), expected, rtol=1e-12)


@pytest.mark.parametrize("code", [-2, 2])
def test_known_evidence_still_checks_codes(code):
    rows = np.tile([0, -1, 1, -1], (20, 1))
    rows[17, 3] = code
    with from_size(2), pytest.raises(acir.EvidenceError, match=r"row 17.*X3"):
        acir.compile(models.chain(4)).log_prob(rows)
