"""What float32 gains in speed and loses in digits, on the CPU."""

from collections.abc import Iterator, Sequence

import numpy as np

import acir
from benchmarks import corpus
from benchmarks.timing import median_rates

ROUNDS, SECONDS = 5, 0.2


def report(names: Sequence[str]) -> Iterator[str]:
    """A Markdown table."""
    yield "| Network | Speed beside float64 | Largest relative error |"
    yield "|---|--:|--:|"
    for name in names:
        network = acir.load(corpus.path(name))
        double, single = (acir.compile(network, threads=1, precision=p) for p in ("float64", "float32"))
        rows = corpus.batch(double, network)
        exact, found = double.marginals(rows).array, single.marginals(rows).array
        if not np.array_equal(exact == 0, found == 0):
            raise SystemExit(f"{name}: float32 has other zeros than float64")
        error = np.abs(found[exact > 0] / exact[exact > 0] - 1).max()
        rates = median_rates({"double": (double.marginals, rows), "single": (single.marginals, rows)}, ROUNDS, SECONDS)
        yield f"| {name} | {rates['single'] / rates['double']:.2f}x | {error:.0e} |"
