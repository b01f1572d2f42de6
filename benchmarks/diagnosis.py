"""Noisy-or networks: the size under each encoding, and single cases on one of QMR's size."""

import json
import math
import statistics
import time
from collections.abc import Iterator, Sequence

import numpy as np

import acir
from acir.ir import Network
from benchmarks import corpus
from benchmarks.processes import empty_cache

SMALL, LARGE = ("gate-100", "realistic-30x18", "bn2o-50-10-200", "bn2o-20-30-300"), "qmr-600x4000"
CASES, NEGATIVES, ROUNDS = 20, 20, 3


def load(name: str) -> Network:
    """One of the two-layer networks."""
    return acir.load(next(corpus.root().glob(f"bn2o/{name}.xdsl*")))


def sizes(names: Sequence[str]) -> Iterator[str]:
    """A Markdown table of edges."""
    yield "| Network | `rank-one` | `positive` | `divorce` | `table` | `auto` takes |"
    yield "|---|--:|--:|--:|--:|---|"
    for name in names:
        kernel = acir.compile(load(name))
        cells = (
            "too large" if size.edges is None else f"{size.edges:,}" if size.built else f"about {size.edges:.0e}"
            for size in kernel.encodings().values()
        )
        yield f"| {name} | {' | '.join(cells)} | `{kernel.noisy_or}` |"


def draw_case(network: Network, positives: int, diseases: int, seed: int) -> dict[str, str]:
    """Findings that so many diseases cause, or with none, findings picked at random; and some absent ones."""
    generator, shown = (
        np.random.default_rng([positives, diseases, seed]),
        np.arange(len(network.gates) * (not diseases)),
    )
    while len(shown) < positives:
        ill = set(generator.choice(len(network.factors), diseases, replace=False).tolist())
        spared = [
            gate.leak[0] * math.prod(link[0, 0] for k, link in zip(gate.parents, gate.links, strict=True) if k in ill)
            for gate in network.gates
        ]
        shown = np.flatnonzero(generator.random(len(spared)) > spared)
    present = generator.choice(shown, positives, replace=False)
    absent = generator.choice(np.setdiff1d(range(len(network.gates)), shown if diseases else present), NEGATIVES, False)
    return {f"f{k}": state for chosen, state in ((present, "present"), (absent, "absent")) for k in chosen}


def seconds(kernel: acir.Kernel, evidence: dict[str, str], targets: list[str] | None) -> float:
    """The median time for one case's posteriors."""
    times = []
    for _ in range(ROUNDS if targets else 1):
        start = time.perf_counter()
        kernel.marginals(evidence, targets=targets)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def cases(names: Sequence[str]) -> Iterator[str]:
    """A Markdown table of times, after a check against the reference cases."""
    for name in names:
        with empty_cache():
            start = time.perf_counter()
            kernel = acir.compile(network := load(name))
            causes = list(network.causes())
            kernel.marginals(targets=causes)
        yield f"{name}: {time.perf_counter() - start:.1f} s from the file to the first answer, with no plan cached.\n"
        for case in json.loads((corpus.root() / "bn2o" / f"{name}.reference.json").read_text())["cases"]:
            expected = [list(map(case["marginals"][cause].get, ("present", "absent"))) for cause in causes]
            np.testing.assert_allclose(kernel.marginals(case["evidence"], causes).array, np.ravel(expected), rtol=1e-9)
        yield "| Positive findings | Drawn from | Causes: median | Causes: slowest | Every variable: median |"
        yield "|--:|---|--:|--:|--:|"
        for positives in (18, 25):
            for diseases, origin in ((0, "all findings"), (1, "one disease"), (3, "three diseases")):
                drawn = [draw_case(network, positives, diseases, seed) for seed in range(CASES)]
                times = [1000 * seconds(kernel, evidence, causes) for evidence in drawn]
                everything = statistics.median(seconds(kernel, evidence, None) for evidence in drawn[:3])
                yield (
                    f"| {positives} | {origin} | {statistics.median(times):.0f} ms | {max(times):,.0f} ms "
                    f"| {everything:.2g} s |"
                )
