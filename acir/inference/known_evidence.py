"""A smaller circuit for a large table in which some columns are never observed, or always.

What only unobserved variables depend on is pruned. A variable that is always observed no longer ties its tables
together, since each can read its state for itself. The choice depends on the table alone, never on earlier calls.
"""

import math
from collections.abc import Callable

import numpy as np

from acir.evidence.cases import Cases, column_extremes
from acir.evidence.labels import UNOBSERVED
from acir.inference.router import Method
from acir.ir import TensorProgram
from acir.runtime.executable import Results
from acir.support.arrays import Flags, Ints
from acir.support.bounded import BoundedCache

Pattern = tuple[frozenset[str], frozenset[str]]
"""The variables that are ever observed in a table, and those that always are."""

_FIRST_ROWS = 256
_EDGES_A_STATE = 30
"""What remains of a row's time however small its circuit gets, for each state: evidence, results and a few sums."""


def running_edges(program: TensorProgram) -> int:
    """Return the edges of a circuit that would take about as long to run as a program."""
    return program.circuit.edges + program.tiled_products


def repaying_rows(program: TensorProgram) -> float:
    """Return how many rows could save the time of compiling again. Costs are in the time that running an edge takes."""
    edges = running_edges(program)
    saved = edges - _EDGES_A_STATE * int(program.state_offsets[-1])
    cost = min(100_000 * edges, 5 * 10**9) + 1500 * program.circuit.edges + 3 * 10**6 * len(program.variables)
    return cost / saved if saved > 0 else math.inf


def observed_columns(rows: Ints) -> Flags:
    """Return two rows: which columns are ever observed, and which always are."""
    return np.stack([column_extremes(extreme, rows) for extreme in (np.maximum, np.minimum)]) > UNOBSERVED


class KnownEvidence(Method):
    """Programs for the last two patterns of tables with `least_rows`. `specialise` gives None if that gains nothing."""

    def __init__(self, specialise: Callable[[Pattern], Method | None], least_rows: float, stages: list[str]) -> None:
        self._specialise = specialise
        self._least_rows = least_rows
        self._stages = stages
        self._kept = BoundedCache[Pattern, Method | None](2, size=lambda method: method.nbytes if method else 0)

    @property
    def rows(self) -> str:
        """The rows that it takes, in words."""
        return f"Tables of {self._least_rows:,.0f} rows or more, with columns that are never or always observed"

    @property
    def nbytes(self) -> int:
        return self._kept.nbytes

    def explain(self) -> list[str]:
        return [f"A circuit for the table's pattern, if it is smaller: {', '.join(self._stages)}"]

    def run(self, cases: Cases) -> Results | None:
        rows = cases.rows
        if rows + cases.streak < self._least_rows or not rows or cases.weights is not cases.schema.unit_weights:
            return None
        for part in (cases.table[:_FIRST_ROWS], cases.table):
            ever, always = observed_columns(part)
            if ever[cases.schema.limits > 0].all() and not always.any():
                return None
        method = self._kept.get((_names(cases, ever), _names(cases, always)), self._specialise)
        return None if method is None else method.run(cases)


def _names(cases: Cases, chosen: Flags) -> frozenset[str]:
    return frozenset(cases.schema.names[position] for position in np.flatnonzero(chosen))
