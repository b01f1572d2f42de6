"""Answer each case on its own, on the host: by the sweep where that serves, and otherwise by a circuit for the case."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acir.errors import RowTooLarge, TooLarge
from acir.evidence.cases import Cases
from acir.evidence.schema import Schema
from acir.inference.budget import Budget
from acir.inference.build import Build, Request, begin
from acir.inference.encodings import Encoded
from acir.inference.machine import Machine
from acir.inference.network_part import NetworkPart
from acir.inference.pipeline import build, stages
from acir.inference.router import Method
from acir.inference.sweep.diagnosis import Diagnosis
from acir.inference.sweep.two_layers import two_layers
from acir.ir import Network
from acir.ir.analysis.dag import topological_order
from acir.lowering.planning.search import Hopeless, search, tensors_of
from acir.passes import ExpandGates, PassManager, Prune, RecogniseNoisyOr, default_passes
from acir.queries.base import Query
from acir.queries.draws import Draws
from acir.queries.log_prob import LOG_PROB
from acir.queries.marginals import MARGINALS
from acir.queries.sample import SAMPLE
from acir.queries.traceback import MPE
from acir.runtime.executable import Results
from acir.support.arrays import Floats, Ints, namespace, spans, to_host
from acir.support.units import format_bytes

BY_CASE = LOG_PROB, MARGINALS, MPE, SAMPLE
"""The queries that can be answered case by case."""

_EFFORT = 0.05
"""A plan for one row repays little search."""

_SWEPT_PER_EDGE = 200
"""How many entries a sweep visits in the time that it takes to build one edge of a circuit."""

_LONG_SWEEP = 10**9
"""Beyond this many entries, a circuit for the case is worth pricing."""

_MOST_SWEPT, _BACKWARD = 10**11, 5
"""The most entries that one case may visit, which is a minute or two; going back too takes so many times as long."""

_SMALL_CIRCUIT = 10**6


class CaseModel:
    """What all cases of a network share."""

    def __init__(self, network: Network, budget: Budget) -> None:
        self.network = network
        self.budget = budget
        self.schema = Schema(network.variables)
        self.machine = Machine.chosen("cpu", "float64", 1, budget.limit)
        self.passes = PassManager(default_passes(), check=False)
        self.start = begin(network)
        self.layers = two_layers(RecogniseNoisyOr().run(network))
        self.layered = (self.layers.cause_of >= 0) | (self.layers.finding_of >= 0)
        self.owners = np.repeat(np.arange(len(network.variables)), np.diff(self.schema.offsets))
        order = topological_order(network.parents() if network.normalised else {})
        self.depth = {variable: rank for rank, variable in enumerate(order)}

    def covers(self, names: Collection[str]) -> bool:
        """Whether these variables are all causes or findings."""
        return all(self.layered[self.schema.position(name)] for name in names)


class PerCase(Method):
    """One of the queries `BY_CASE`, a row at a time."""

    def __init__(self, model: CaseModel, request: Request) -> None:
        self._model = model
        self._query = request.query
        self._targets = np.array([model.schema.position(name) for name in request.targets], np.int64)
        offsets = model.schema.offsets
        self._columns = spans(offsets[self._targets], np.diff(offsets)[self._targets])

    @property
    def nbytes(self) -> int:
        return self._columns.nbytes

    def explain(self) -> list[str]:
        model = self._model
        unobserved = _Case(model, model.schema.blank[0], model.schema.unit_weights)
        part, request = unobserved.part(self._targets[:0], self._query)
        lines = [f"A circuit for the case: {', '.join(stage.name for stage in stages(part, request, model.machine))}"]
        if self._query in (LOG_PROB, MARGINALS) and model.network.normalised and model.layered.any():
            causes = np.count_nonzero(model.layers.cause_of >= 0)
            findings = np.count_nonzero(model.layers.finding_of >= 0)
            lines.insert(0, f"The sweep over {causes:,} causes and {findings:,} findings; or where that is slower:")
        return lines

    def memory(self) -> dict[str, int]:
        """The workspace depends on the case, and is freed after it."""
        return {"tables": sum(array.nbytes for array in vars(self._model.layers).values()), "workspace": 0}

    def run(self, cases: Cases) -> Results:
        """Answer every row, or raise for the first that is out of reach."""
        if isinstance(cases, Draws):
            return self._sample(cases)
        table, mpe = to_host(cases.codes(slice(None))), self._query is MPE
        log_prob = np.empty(len(table))
        out = np.empty(table.shape, np.int32) if mpe else np.empty((len(table), len(self._columns)))
        for row, codes in enumerate(table):
            case = _Case(self._model, codes, cases.weights)
            try:
                if mpe:
                    log_prob[row], out[row] = case.mpe()
                else:
                    log_prob[row], posteriors = case.marginals(self._targets)
                    out[row] = posteriors[self._columns] if log_prob[row] > -math.inf else math.nan
            except TooLarge as refusal:
                raise RowTooLarge(row, str(refusal)) from None
        arrays = namespace(cases.table)
        return Results(arrays.asarray(log_prob), arrays.asarray(out))

    def _sample(self, draws: Draws) -> Results:
        """One circuit for each distinct row."""
        arrays, draws = namespace(draws.table), replace(draws, table=to_host(draws.table))
        distinct, groups = np.unique(draws.table[: 1 if draws.single else None], axis=0, return_inverse=True)
        log_prob, out = np.empty(draws.rows), np.empty(draws.table.shape, np.int32)
        for group, codes in enumerate(distinct):
            rows = np.flatnonzero(np.broadcast_to(groups.ravel() == group, draws.rows))
            try:
                results = _Case(self._model, codes, draws.weights).sample(draws.only(rows))
            except TooLarge as refusal:
                raise RowTooLarge(int(rows[0]), f"sampling is out of reach: {refusal}") from None
            log_prob[rows], out[rows] = results.log_prob, results.out
        return Results(arrays.asarray(log_prob), arrays.asarray(out))


@dataclass(frozen=True)
class _Planned:
    """A circuit for one case, whose `build` has come as far as its plan."""

    part: NetworkPart
    request: Request
    build: Build


class _Case:
    def __init__(self, model: CaseModel, codes: Ints, weights: Floats) -> None:
        self.model, self.codes, self.weights = model, codes, weights
        self.soft = np.unique(model.owners[weights != 1])
        self.evidence = np.union1d(np.flatnonzero(codes >= 0), self.soft)
        self.posteriors = np.full(len(weights) + 1, math.nan)  # For each state, and then for padding.

    def mpe(self) -> tuple[float, Ints]:
        everything = np.arange(len(self.codes))
        try:
            results = self._run(self._plan(everything, MPE))
        except TooLarge as refusal:
            raise TooLarge(
                "the most probable explanation is out of reach: it needs a full table for each gate that is not "
                f"observed to have no effect, and {refusal} Observe more variables, or rank the causes by their "
                "posteriors (marginals, --top)."
            ) from None
        return float(results.log_prob[0]), results.out[0]

    def sample(self, draws: Draws) -> Results:
        """Of the evidence's ancestors."""
        schema = self.model.schema
        ancestors = np.array(
            [schema.position(variable) for variable in self._pruned(self.evidence).variables], np.int64
        )
        return self._run(self._plan(ancestors, SAMPLE), draws)

    def marginals(self, targets: Ints) -> tuple[float, Floats]:
        """log P(evidence), and a posterior for at least each state of each target."""
        model, diagnosis = self.model, None
        with np.errstate(all="ignore"):
            if model.network.normalised and model.layered[self.evidence].all():
                observed = self.codes[model.owners]
                states = np.arange(len(observed)) - model.schema.offsets[model.owners]
                diagnosis = Diagnosis(model.layers, self.weights * ((observed < 0) | (observed == states)))
            if diagnosis and diagnosis.fits and self._worth_sweeping(diagnosis, len(targets) > 0):
                log_prob = self._sweep(diagnosis, targets[model.layered[targets]])
                if log_prob == -math.inf or model.layered[targets].all():
                    return log_prob, self.posteriors
                targets, diagnosis = targets[~model.layered[targets]], None
        try:
            return self._by_circuits(targets), self.posteriors
        except TooLarge as refusal:
            raise TooLarge(self._too_many(diagnosis, len(targets) > 0) + str(refusal)) from None

    def _too_many(self, diagnosis: Diagnosis | None, backward: bool) -> str:
        gates = (gate for gate in self.model.network.gates if self.codes[gate.child] not in (-1, gate.levels[0]))
        count = diagnosis.positives if diagnosis else sum(1 for _ in gates)
        need = "Here "
        if diagnosis and diagnosis.fits and (plan := diagnosis.plan):
            need = f"A sweep would take {format_bytes(plan.nbytes(backward))} and {plan.work:.0e} steps, and "
        advice = "Exact inference is exponential in their number, so leave the least telling ones unobserved. "
        if not diagnosis:
            advice += "Observing more of their ancestors also helps. "
        if count > 1:
            return f"this case has too many positive findings ({count:,}). {advice}{need}"
        return f"the network is too densely connected. Observe more variables, or ask for fewer targets. {need}"

    def _worth_sweeping(self, diagnosis: Diagnosis, backward: bool) -> bool:
        """Few causes with many findings are the sweep's worst case, and easy for a circuit."""
        if diagnosis.plan is None or diagnosis.plan.nbytes(backward) > self.model.budget.limit:
            return False
        if _LONG_SWEEP < (work := diagnosis.plan.work * (_BACKWARD if backward else 1)) <= _MOST_SWEPT:
            try:
                self._plan(self.evidence, MARGINALS, work // _SWEPT_PER_EDGE)
            except TooLarge:
                return True
        return work <= _LONG_SWEEP

    def _sweep(self, diagnosis: Diagnosis, targets: Ints) -> float:
        if not len(targets):
            return diagnosis.log_prob()
        layers = self.model.layers
        findings = layers.finding_of[targets][layers.finding_of[targets] >= 0]
        work = diagnosis.plan.work if diagnosis.plan else 0
        _check_sweeps(diagnosis, work * diagnosis.sweeps_for(findings) if len(findings) else 0)
        log_prob, causes = diagnosis.causes()
        self.posteriors[layers.cause_slots] = np.exp(causes)
        if len(findings) and log_prob > -math.inf:
            slots, levels = layers.finding_slots[findings], diagnosis.findings(findings, causes)
            self.posteriors[slots] = levels
            _check_sweeps(diagnosis, 2 * work * int(np.isnan(levels).sum()))
            for slot in slots[np.isnan(levels)]:
                self.posteriors[slot] = math.exp(self._with_state(slot) - log_prob)
        return log_prob

    def _with_state(self, slot: int) -> float:
        """log P(evidence and one more observation)."""
        codes, variable = self.codes.copy(), self.model.owners[slot]
        codes[variable] = slot - self.model.schema.offsets[variable]
        return _Case(self.model, codes, self.weights).marginals(self.evidence[:0])[0]

    def _by_circuits(self, targets: Ints) -> float:
        """A target that the evidence does not depend on brings its own ancestors, so they go in groups that stay small.

        The deepest go first, because if any is out of reach, it is likely to be one of them.
        """
        names = self.model.schema.names
        relevant = {variable.name for variable in self._pruned(self.evidence).variables}
        inner = np.array([names[target] in relevant for target in targets], bool)
        plan = self._plan(targets[inner], MARGINALS)
        log_prob = self._posteriors(plan, targets[inner])
        modest = max(2 * plan.build.ir.price.edges, _SMALL_CIRCUIT)
        outer = np.array(sorted(targets[~inner], key=self.model.depth.__getitem__, reverse=True), np.int64)
        size = len(outer)
        while len(outer) and log_prob > -math.inf:
            group = outer[:size]
            try:
                plan = self._plan(group, MARGINALS, modest if len(group) > 1 else None)
            except TooLarge as refusal:
                if len(group) == 1:
                    raise TooLarge(f"for the posterior of {names[group[0]]!r}, {refusal}") from None
                size = max(len(group) // 4, 1)
            else:
                self._posteriors(plan, group)
                outer, size = outer[len(group) :], size + size // 4 + 1
        return log_prob

    def _posteriors(self, plan: _Planned, targets: Ints) -> float:
        results = self._run(plan)
        offsets = self.model.schema.offsets
        self.posteriors[spans(offsets[targets], np.diff(offsets)[targets])] = results.out[0]
        return float(results.log_prob[0])

    def _pruned(self, variables: Ints) -> Network:
        return Prune(frozenset(self.model.schema.names[k] for k in variables)).run(self.model.network)

    def part(self, indicated: Ints, query: Query, most_edges: int | None = None) -> tuple[NetworkPart, Request]:
        """Return the part of the network that the case and some more variables depend on, and what to ask of it."""
        model = self.model
        names = model.schema.names
        observed = {names[k]: int(self.codes[k]) for k in np.flatnonzero(self.codes >= 0)}
        needed = frozenset(names[k] for k in np.union1d(self.evidence, indicated))
        limit = min(most_edges or model.budget.most_edges(query), model.budget.most_edges(query))
        plan = partial(self._search, {names[k] for k in np.union1d(self.soft, indicated)}, query, limit)
        targets = tuple(names[k] for k in indicated) if query is MARGINALS else ()
        request = Request(LOG_PROB if query is MARGINALS and not targets else query, targets)
        return NetworkPart(
            model.schema.variables, model.passes, needed, plan, observed, tiled_for=model.machine
        ), request

    def _search(self, indicated: set[str], query: Query, most_edges: int, network: Network) -> Encoded:
        budget = self.model.budget
        network = ExpandGates(budget.most_edges()).run(network) if query is MPE else network
        with suppress(Hopeless):
            plan = search(tensors_of(network, indicated), _EFFORT, 4 * most_edges, tiled=True)
            if plan.price.edges <= most_edges:
                return Encoded(plan, None)
        raise TooLarge(
            f"a circuit for this case would need more than the memory budget of {format_bytes(budget.limit)}."
        )

    def _plan(self, indicated: Ints, query: Query, most_edges: int | None = None) -> _Planned:
        part, request = self.part(indicated, query, most_edges)
        return _Planned(part, request, build(part, request, self.model.machine, self.model.start, until="plan"))

    def _run(self, planned: _Planned, draws: Draws | None = None) -> Results:
        executable = build(planned.part, planned.request, self.model.machine, planned.build).ir
        return executable.run(draws or Cases(self.model.schema, self.codes[None], self.weights))  # type: ignore[no-any-return]


def _check_sweeps(diagnosis: Diagnosis, work: int) -> None:
    if work > _MOST_SWEPT:
        raise TooLarge(
            f"this case has too many positive findings ({diagnosis.positives}) for the posteriors of so many "
            "other findings, each of which takes a sweep. Ask only for the causes (targets=, --target, --top)."
        )
