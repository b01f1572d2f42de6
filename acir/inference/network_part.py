"""The stages from a network to a tensor program: for all evidence, for a table's pattern, or for a single case."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from acir.inference.build import Build, Request, Stage, size_of
from acir.inference.encodings import RANK_ONE, Encoded
from acir.inference.machine import Machine
from acir.inference.pipeline import Source
from acir.inference.tensor_stages import tensor_stages
from acir.ir import Network, Variable
from acir.lowering.roundings import most_roundings
from acir.lowering.to_tensors import program_of_plan
from acir.passes import Absorb, PassManager, Prune


@dataclass(eq=False)
class NetworkPart(Source):
    """The `needed` variables of a network with their ancestors, which `plan` finds a contraction tree for.

    A `case` has the states of observed variables, which are absorbed into the tables first. `gate_levels` is the most
    states that the child of any gate has. Contractions may be tiled for the machine that it is `tiled_for`, if any.
    """

    variables: tuple[Variable, ...]
    passes: PassManager
    needed: frozenset[str]
    plan: Callable[[Network], Encoded]
    case: Mapping[str, int] | None = None
    gate_levels: int = 0
    tiled_for: Machine | None = None

    def lowering_stages(self, request: Request) -> list[Stage]:
        absorb = [] if self.case is None else [Stage.of("absorb the case", Absorb(self.case).run)]
        return [
            Stage.of("prune", Prune(self.needed).run),
            *absorb,
            Stage("plan", self._plan),
            Stage("to tensors", lambda build: replace(build, ir=program_of_plan(build.ir))),
            *tensor_stages(self.tiled_for),
            Stage("count roundings", self._count_roundings),
        ]

    def _plan(self, build: Build) -> Build:
        encoded = self.plan(build.ir)
        gates = "" if encoded.encoding is None else f", with the gates as {encoded.encoding!r}"
        return replace(build.then("plan", encoded.plan, size_of(encoded.plan) + gates), encoding=encoded.encoding)

    def _count_roundings(self, build: Build) -> Build:
        """A constant of rank-one comes from a cumulative sum over the levels, and from its division by the total."""
        if build.encoding != RANK_ONE or build.has_tiles:
            return build
        return replace(build, roundings=most_roundings(build.circuit, 2 * self.gate_levels))
