"""Lower a model that is a circuit already."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from acir.errors import AcirError
from acir.inference.build import Build, Request, begin
from acir.inference.lowerings.base import Declared, Lowering, refuse_network_passes
from acir.inference.machine import Machine
from acir.inference.pipeline import build
from acir.inference.router import Compiled, Route
from acir.ir import Circuit, Property, require
from acir.ir.models.probabilistic import TRACTABLE
from acir.passes import PassManager
from acir.queries.base import Query
from acir.queries.log_prob import LOG_PROB

ALL_ROWS = "All rows"


class CircuitLowering(Lowering):
    """The base for every model that has one circuit for all queries. The passes run on it once."""

    main: Build

    def __init__(self, model: Any, passes: PassManager, machine: Machine) -> None:
        refuse_network_passes(passes)
        self.model = model
        self.passes = passes
        self.machine = machine
        self.variables = model.variables
        self._optimise()

    def routes(self, request: Request) -> list[Route]:
        return [Route(ALL_ROWS, self.compiled(request))]

    def compiled(self, request: Request) -> Compiled:
        """Return the program for a request that takes any row."""
        return Compiled(self.standalone(request, self.machine, "load"))

    def standalone(self, request: Request, machine: Machine, until: str, whole: bool = False) -> Build:
        refuse_marginal_map(request.query)
        start = self.deterministic if Property.DETERMINISTIC in request.query.requires else self.tractable
        return build(self, request, machine, start, until)

    def stored(self, observable: Declared, targets: Declared) -> Any:
        return self.model

    @cached_property
    def tractable(self) -> Build:
        """`main`, with the properties that every query needs. They are checked once."""
        return replace(self.main, ir=require(self.main.ir, TRACTABLE, "a query"))

    @cached_property
    def deterministic(self) -> Build:
        """The same, with determinism too."""
        return replace(self.tractable, ir=self._require_determinism(self.tractable.ir))

    def _require_determinism(self, circuit: Circuit) -> Circuit:
        return require(circuit, Property.DETERMINISTIC, "mpe")

    def _optimise(self) -> None:
        self.main = build(self, Request(LOG_PROB), self.machine, begin(self.model), until="optimise")
        self.variables = self.main.ir.variables


def refuse_marginal_map(query: Query) -> None:
    """Refuse a query that needs a plan of its own, for a model that is no network."""
    if query.sums_before_maximising:
        raise AcirError("marginal MAP needs a network, to plan an order for. For all the variables, ask for MPE.")
