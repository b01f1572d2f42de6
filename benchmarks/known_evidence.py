"""What a table gains from columns that are always observed, and others that never are."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.testing import assert_allclose

import acir
from acir.queries.known_evidence import repaying_rows
from benchmarks import corpus
from benchmarks.timing import median_rates


def report(names: Sequence[str]) -> Iterator[str]:
    """The other side is the same table, but for one full row and one empty one."""
    yield "| Network | Rows | First call | Later calls |\n|---|--:|--:|--:|"
    for name in names:
        kernel = acir.compile(network := acir.load(corpus.path(name)), threads=1)
        columns = len(network.variables)
        full = corpus.sample_rows(network, int(2 * repaying_rows(kernel.circuit)), seed=1, observed=1)
        known = np.where(np.random.default_rng(0).permutation(columns) < round(0.2 * columns), full, -1)
        mixed = np.concatenate([full[:1], np.full((1, columns), -1), known[2:]])
        expected = kernel.marginals(mixed).array[2:1000].copy()
        start, found, stop = time.perf_counter(), kernel.marginals(known).array[2:1000].copy(), time.perf_counter()
        assert_allclose(found, expected, rtol=1e-9, atol=1e-300)
        ours, other = median_rates(
            {"known": (kernel.marginals, known), "mixed": (kernel.marginals, mixed)}, 1, 0
        ).values()
        yield f"| {name} | {len(known):,} | {len(known) / (stop - start) / other:.2f}x | {ours / other:.2f}x |"
