"""Lower a network: choose an encoding for its gates, and the routes that answer each query."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from acir.codegen.numbers import Bounded
from acir.errors import AcirError, TooLarge
from acir.inference.budget import Budget
from acir.inference.build import Build, Request, begin
from acir.inference.encodings import (
    AUTO,
    ENCODINGS,
    PER_CASE,
    RANK_ONE,
    SUBTRACTION_FREE,
    TABLE,
    Planner,
    Size,
    split_pipeline,
)
from acir.inference.forward import sample_forward
from acir.inference.known_evidence import KnownEvidence, Pattern, repaying_rows, running_edges
from acir.inference.lowerings.base import Declared, Lowering
from acir.inference.lowerings.circuit import ALL_ROWS
from acir.inference.machine import Machine
from acir.inference.network_part import NetworkPart
from acir.inference.per_case import BY_CASE, CaseModel, PerCase
from acir.inference.pipeline import build, stages
from acir.inference.router import Compiled, Deferred, Method, Route
from acir.ir import Circuit, Network, Plan, Preset, Property
from acir.ir.analysis.depth import circuit_size
from acir.ir.models.probabilistic import TRACTABLE
from acir.lowering.to_tensors import program_of_plan
from acir.passes import CircuitPass, NetworkPass, PassManager, Prune, RecogniseNoisyOr, default_passes
from acir.passes.registry import is_default
from acir.queries.base import Coverage
from acir.queries.log_prob import LOG_PROB
from acir.queries.marginals import MARGINALS
from acir.queries.traceback import MARGINAL_MAP, MAX_PRODUCT, MPE
from acir.runtime.executable import Results
from acir.support.bounded import Once

_WIDE_TABLES = RecogniseNoisyOr(parents=5)
"""A narrower table gains too little as a gate to repay planning each encoding."""

_RATHER_SWEEP = 2 * 10**6
"""The rows that rank-one fails go to the sweep, where there is one, sooner than to a circuit with this many edges."""

_MOST_COUNTING_BYTES = 4 << 30
"""A circuit that takes more to write out is not written just to count its edges."""


class NetworkLowering(Lowering):
    """`network` is the model after the passes that come before encoding."""

    network: Network

    def __init__(self, model: Network, passes: PassManager, machine: Machine, noisy_or: str) -> None:
        budget = machine.budget
        budget.check_states(model)
        # A file may only imply a table. One that pruning drops is never written out, unless a pass looks at it first.
        self._tables_fit = budget.holds_tables(model)
        if not self._tables_fit and any(isinstance(step, NetworkPass) for step in passes.passes):
            budget.check_tables(model)
        for step in passes.passes:
            if isinstance(step, CircuitPass) and step.drops_variables:
                raise AcirError(
                    f"pass {step.name!r} removes variables, which a network must keep. Give evidence instead."
                )
        self._model = model
        self.passes = passes
        self.machine = machine
        before, self._noisy_or, after = split_pipeline(passes, noisy_or)
        self._planner = Planner(after, machine.budget, dict(model.preset.plans) if model.preset else {}, self._noisy_or)
        self._start = begin(model).through(before, PassManager.run_network)
        # Whatever a pass adds to an encoded network is a helper too.
        self._has_helpers = bool(self._start.ir.helpers) or any(isinstance(step, NetworkPass) for step in after.passes)
        # Answering case by case, or drawing samples from the tables, would leave out a pass or show a helper.
        self._needs_circuits = self._has_helpers or any(
            isinstance(step, CircuitPass) and not is_default(step) for step in passes.passes
        )
        # A user's pass gets negative constants only if the user has asked for rank-one.
        allowed = SUBTRACTION_FREE if self._needs_circuits else tuple(ENCODINGS)
        self._encodings: Sequence[str] = allowed if self._noisy_or == AUTO else [self._noisy_or]
        if self._tables_fit and self._noisy_or != TABLE and not (self._needs_circuits and self._noisy_or == AUTO):
            self._start = self._start.through(PassManager([_WIDE_TABLES], check=False), PassManager.run_network)
        self.network = self._start.ir
        self.variables = self.network.shown_variables
        self.needs_dividing = not model.normalised
        self._tiles = not passes.needs_whole_circuit
        self._whole = Once(self._write_whole)
        self._by_case = bool(self.network.gates or self._noisy_or == PER_CASE) and not self._needs_circuits

    def keep(self, variables: frozenset[str]) -> None:
        """Build `main` over these variables, or find that each case must be answered on its own."""
        self._kept = variables
        self.main = None
        if self._noisy_or != PER_CASE:
            try:
                self.main = self._build(Request(LOG_PROB), self._encodings, until="optimise")
            except TooLarge as refusal:
                if not self._by_case or self._noisy_or != AUTO:
                    raise self._explained(refusal) from None
        elif not self._by_case:
            raise TooLarge("with noisy_or='per-case' there is no circuit for all evidence, and the passes need one.")
        self.encoding = self.main.encoding if self.main else PER_CASE

    def routes(self, request: Request) -> list[Route]:
        if request.query in (MPE, MAX_PRODUCT):  # Maximising over helpers would be wrong.
            everything = tuple(variable.name for variable in self.variables)
            request = Request(MARGINAL_MAP, everything) if self._has_helpers else Request(MPE)
        query = request.query
        by_case = self._by_case and query in BY_CASE
        if self.main is not None or not by_case:
            try:
                return self._routes_by_circuit(request)
            except TooLarge:
                if not by_case:
                    raise
        return [Route("Each row on its own", PerCase(self._case_model, request))]

    def standalone(self, request: Request, machine: Machine, until: str, whole: bool = False) -> Build:
        """The circuit subtracts only if the user has asked for rank-one."""
        if request.query is MPE and self._has_helpers:
            raise AcirError("its helper variables must be summed out, and an export can only maximise over all.")
        encodings = self._encodings if self._noisy_or in ENCODINGS else SUBTRACTION_FREE
        return self._build(request, encodings, until, machine, whole)

    def whole_circuit(self) -> Circuit:
        return self._whole() if self.main and self.main.has_tiles else super().whole_circuit()

    def size(self) -> tuple[int | None, int | None, int | None]:
        """A circuit that is too large to write out is counted from its plan, before folding and coalescing."""
        if self.main is None or not self.main.has_tiles:
            return super().size()
        plan: Plan = self._planned(self.main.encoding or TABLE).ir
        budget = Budget(min(self.machine.budget.limit, _MOST_COUNTING_BYTES))
        edges, size = budget.written_size(program_of_plan(plan))
        if size > budget.limit and self._whole.if_made is None:
            return plan.written_size(edges)
        return circuit_size(self._whole.if_made or self._write_whole())

    def stored(self, observable: Declared, targets: Declared) -> Network:
        return replace(self._model, preset=Preset(observable, targets, dict(self._planner.plans), self._noisy_or))

    def completed_samples(self, draws: Any, results: Results) -> Any:
        if not self._tables_fit:
            self.machine.budget.check_tables(self.network)
        return sample_forward(self.network, draws, results)

    def encoding_sizes(self, encodings: set[str], most_built: int) -> dict[str, Size]:
        sizes: dict[str, Size] = {}
        has_gates = bool(Prune(self._kept).run(self.network).gates)
        for encoding in [name for name in ENCODINGS if name in encodings and has_gates]:
            if self.main and self.main.encoding == encoding and not self.main.has_tiles:
                sizes[encoding] = Size(self.main.circuit.edges, built=True)
            elif sizes.get(RANK_ONE) == Size(None):  # The others need tensors that are at least as wide.
                sizes[encoding] = Size(None)
            else:
                sizes[encoding] = self._measure(encoding, most_built)
        return sizes

    def _routes_by_circuit(self, request: Request) -> list[Route]:
        query = request.query
        encodings = [name for name in self._encodings if query.allows_subtraction or name != RANK_ONE]
        if self._noisy_or == PER_CASE or not encodings:
            encodings = list(SUBTRACTION_FREE)
        checked = self._build(request, encodings, until="check")
        linked = build(self._part(request, encodings), request, self.machine, checked, until="link")
        if linked.roundings and not Bounded.holds(linked.ir.schedule.scalars):
            return [Route(ALL_ROWS, self._without_subtraction(request))]
        general = Compiled(build(self._part(request, encodings), request, self.machine, linked))
        if linked.roundings:
            fallback = Deferred(partial(self._without_subtraction, request), "An answer without subtraction")
            reason = "rank-one lost too many digits, and without subtraction "
            return [
                Route("Rows that pass rank-one's error bound", general, leaves_rows=True),
                Route("Other rows", fallback, usual=False, reason=reason),
            ]
        known = self._known_evidence(request, running_edges(checked.ir), repaying_rows(checked.ir))
        if known is None:
            return [Route(ALL_ROWS, general)]
        return [Route(known.rows, known, usual=False), Route("Other rows", general)]

    def _needed(self, request: Request) -> frozenset[str]:
        """Return the variables that need indicators."""
        coverage = request.query.coverage
        if coverage is Coverage.TARGETS:
            return self._kept.union(request.targets)
        only_ancestors = coverage is Coverage.ANCESTORS and not self._needs_circuits
        variables = Prune(self._kept).run(self.network).variables if only_ancestors else self.variables
        return frozenset(variable.name for variable in variables)

    def _part(self, request: Request, encodings: Sequence[str], whole: bool = False) -> NetworkPart:
        needed = self._needed(request)
        maximised = frozenset(request.targets if request.query.sums_before_maximising else ())
        tiled = self._tiles and request.query.takes_tiles and not whole
        plan = partial(self._planner.best, indicated=needed, encodings=encodings, maximised=maximised, tiled=tiled)
        machine = self.machine if tiled else None
        return NetworkPart(self.variables, self.passes, needed, plan, gate_levels=self._gate_levels, tiled_for=machine)

    def _build(
        self,
        request: Request,
        encodings: Sequence[str],
        until: str,
        machine: Machine | None = None,
        whole: bool = False,
    ) -> Build:
        """Run the pipeline, from `main` on if that serves. Only full tables give a deterministic circuit."""
        query = request.query
        encodings = [TABLE] if Property.DETERMINISTIC in query.requires else encodings
        part = self._part(request, encodings, whole)
        main = None if self.main and self.main.has_tiles and part.tiled_for is None else self.main
        serves = main and part.needed == self._kept and main.encoding in (None, *encodings)
        start = main if main and serves and not query.sums_before_maximising else self._start
        return build(part, request, machine or self.machine, start, until)

    def _write_whole(self) -> Circuit:
        assert self.main is not None
        encodings = [self.main.encoding] if self.main.encoding else self._encodings
        try:
            return self._build(Request(LOG_PROB), encodings, until="optimise", whole=True).circuit
        except TooLarge as refusal:
            raise TooLarge(f"the kernel answers without writing its circuit out, and {refusal}") from None

    def _known_evidence(self, request: Request, edges: int, least_rows: float) -> KnownEvidence | None:
        suits = request.query in (LOG_PROB, MARGINALS) and self.machine.device.is_host
        if not suits or self._needs_circuits or self._noisy_or != AUTO or least_rows == math.inf:
            return None

        def part_for(pattern: Pattern) -> NetworkPart:
            needed = pattern[0].union(request.targets)
            planner = Planner(PassManager([]), self.machine.budget, {}, observed=pattern[1])
            plan = partial(planner.best, indicated=needed, encodings=SUBTRACTION_FREE, tiled=True)
            passes = PassManager(default_passes(), check=False)
            return NetworkPart(self.variables, passes, needed, plan, tiled_for=self.machine)

        def specialise(pattern: Pattern) -> Method | None:
            part = part_for(pattern)
            try:
                optimised = build(part, request, self.machine, self._start, until="optimise")
                if running_edges(optimised.ir) >= edges:
                    return None
                # A variable's copies make it look undecomposable, but it is right for the rows of this pattern.
                trusted = optimised.with_circuit(optimised.circuit.assuming(TRACTABLE))
                return Compiled(build(part, request, self.machine, trusted))
            except TooLarge:
                return None

        listed = stages(part_for((frozenset(), frozenset())), request, self.machine)
        return KnownEvidence(specialise, least_rows, [stage.name for stage in listed])

    def _without_subtraction(self, request: Request) -> Method:
        part = self._part(request, SUBTRACTION_FREE)
        try:
            planned = build(part, request, self.machine, self._start, until="plan")
            is_large = planned.ir.price.edges > _RATHER_SWEEP
            if not (self._by_case and is_large and self._case_model.covers(part.needed)):
                return Compiled(build(part, request, self.machine, planned))
        except TooLarge:
            if not self._by_case:
                raise
        return PerCase(self._case_model, request)

    def _planned(self, encoding: str) -> Build:
        """Return the plan for the whole circuit in one encoding, which may be over the budget."""
        plan = partial(self._planner.plan, indicated=self._kept, encoding=encoding)
        part = replace(self._part(Request(LOG_PROB), [encoding], whole=True), plan=plan)
        return build(part, Request(LOG_PROB), self.machine, self._start, until="plan")

    def _measure(self, encoding: str, most_built: int) -> Size:
        try:
            planned = self._planned(encoding)
        except TooLarge:
            return Size(None)
        if planned.ir.price.edges > most_built:
            return Size(planned.ir.price.edges)
        part = self._part(Request(LOG_PROB), [encoding], whole=True)
        return Size(build(part, Request(LOG_PROB), self.machine, planned, until="optimise").circuit.edges, built=True)

    @cached_property
    def _gate_levels(self) -> int:
        return max((len(gate.levels) for gate in self.network.gates), default=0)

    @cached_property
    def _case_model(self) -> CaseModel:
        self.machine.budget.check_tables(self.network)
        return CaseModel(self.network, self.machine.budget)

    def _explained(self, refusal: TooLarge) -> TooLarge:
        if self._by_case:
            return TooLarge(f"{refusal} With noisy_or='auto', acir tries every encoding, and then single cases.")
        if self.network.gates:
            return TooLarge(f"{refusal} With the default passes, acir would answer single cases without a circuit.")
        return refusal
