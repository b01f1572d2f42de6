"""Refuse a job that would not fit, before anything large is allocated.

Compiling takes more memory than running, because a pass holds its input, its output and its own tables at once. The
rates here are the highest measured on the networks of `benchmarks/compile_time.py`, rounded up.
"""

from dataclasses import dataclass

from acir.errors import TooLarge
from acir.lowering.program import Query
from acir.support.units import format_bytes, format_count

_BYTES_PER_PLANNED_EDGE = 36
_BYTES_PER_EDGE = {Query.LOG_PROB: 40, Query.MPE: 40, Query.MARGINALS: 100}


@dataclass(frozen=True)
class Budget:
    """The bytes that compiling or running one query may take."""

    limit: int

    def check_plan(self, edges: float, at_least: bool = False) -> None:
        """Before writing out a circuit of up to so many edges."""
        self._check("the circuit", edges, _BYTES_PER_PLANNED_EDGE, at_least)

    def check_query(self, query: Query, edges: int) -> None:
        """Before turning a circuit into a program."""
        self._check(f"{query.value} on the circuit", edges, _BYTES_PER_EDGE[query], False)

    def _check(self, job: str, edges: float, rate: int, at_least: bool) -> None:
        if edges * rate <= self.limit and not at_least:
            return
        roughly = "at least" if at_least else "about"
        more = "" if at_least else " If the machine has the memory, raise max_memory (--max-memory)."
        raise TooLarge(
            f"{job} is too large: an estimated {format_count(edges)} edges{' or more' * at_least}, which would take "
            f"{roughly} {format_bytes(edges * rate)} to compile, and the memory budget is {format_bytes(self.limit)}. "
            "Declare which variables can be observed (observable=, --observable) and which you ask about (targets=, "
            f"--target), so that the rest can be pruned.{more}"
        )
