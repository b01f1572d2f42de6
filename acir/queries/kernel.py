"""A compiled model, and the queries that it answers."""

import math
import numbers
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from acir.errors import AcirError, ImpossibleEvidence, ModelError
from acir.frontends.archive import write_archive
from acir.ir import Circuit, Model, Network, Preset, Variable
from acir.lowering.numbers import PRECISIONS
from acir.lowering.program import Query, Target, build_program
from acir.passes import Pass, PassManager, default_passes
from acir.passes.layerize import layers
from acir.queries.budget import Budget
from acir.queries.circuits import source_of
from acir.queries.results import Explanation, Posterior
from acir.runtime import machine
from acir.runtime.cpu import Cpu
from acir.runtime.cuda import Cuda
from acir.runtime.device import Device
from acir.runtime.evidence import Cases, Evidence, conjoin, encode
from acir.runtime.runner import Results, Runner
from acir.runtime.schema import Names, Schema
from acir.support.arrays import Floats, namespace
from acir.support.files import PathLike
from acir.support.names import fold, listing

_DEVICES: dict[str, type[Device]] = {"cpu": Cpu, "cuda": Cuda}
_KEPT_QUERIES = 64


def compile(
    model: Model,
    *,
    device: str = "cpu",
    precision: str = "float64",
    threads: int | None = None,
    passes: Iterable[Pass] | None = None,
    max_memory: int | None = None,
    observable: Names | None = None,
    targets: Names | None = None,
) -> "Kernel":
    """Plan and optimise a model. Native code is built for each query when it is first used.

    - `device`: `cpu`, or `cuda` for the GPU that is current in cupy.
    - `precision`: `float32` halves the working memory, and gives about five digits. Results are float64 either way.
    - `threads`: how many share a batch; by default, all usable cores.
    - `passes`: what to run in place of `default_passes()`. The properties that they claim to preserve are checked.
    - `max_memory`: the budget in bytes; by default, half of the memory available to the process.
    - `observable`: the only variables that evidence may name; by default, all.
    - `targets`: the variables that `marginals` returns unless told otherwise; by default, all.

    What is neither observable, nor a target, nor an ancestor of one is pruned. A model from an `.acir` file brings
    its own defaults for `observable` and `targets`.
    """
    if not isinstance(model, Network | Circuit):
        raise AcirError(f"compile takes a model, from acir.load or NetworkBuilder.build, not {type(model).__name__}.")
    preset = (model.preset if isinstance(model, Network) else None) or Preset()
    return Kernel(
        model,
        _DEVICES[_choice("device", device, _DEVICES)](),
        _choice("precision", precision, PRECISIONS),
        PassManager(default_passes() if passes is None else passes, check=passes is not None),
        machine.usable_cores() if threads is None else _positive("threads", threads),
        machine.available_memory() // 2 if max_memory is None else _positive("max_memory", max_memory),
        preset.observable if observable is None else observable,
        preset.targets if targets is None else targets,
    )


def _choice(name: str, value: Any, choices: Iterable[str]) -> str:
    if fold(str(value)) not in choices:
        raise AcirError(f"there is no {name} {value!r}; choose one of {listing(list(choices))}.")
    return fold(str(value))


def _positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 1 <= float(value) < math.inf or value % 1:
        raise AcirError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(float(value))


@dataclass(frozen=True)
class Stats:
    """The size of the optimised circuit for P(evidence). `layers` is the longest path from a leaf to the root."""

    variables: int
    nodes: int
    edges: int
    layers: int


class Kernel:
    """A compiled model, from `acir.compile`. Threads may share it, and no call affects another's answer."""

    def __init__(
        self,
        model: Model,
        device: Device,
        precision: str,
        passes: PassManager,
        threads: int,
        max_memory: int,
        observable: Names | None,
        targets: Names | None,
    ) -> None:
        self.threads, self.max_memory = threads, max_memory
        self._device, self._target = device, Target(device.parallel, precision)
        self._budget = Budget(max_memory)
        self._source = source_of(model, passes, self._budget)
        self.schema = Schema(self._source.variables, observable)
        self.variables: tuple[Variable, ...] = self.schema.variables
        self.observable = self.schema.observable
        self.targets = tuple(self.schema.names) if targets is None else self.schema.resolve(targets, "targets")
        self._declared = (None if observable is None else self.observable, None if targets is None else self.targets)
        self._kept = frozenset((*self.observable, *(self._declared[1] or ())))
        self.circuit = self._source.circuit(self._kept)
        self._prepared: dict[tuple[Query, tuple[str, ...]], tuple[Runner[Any], Schema]] = {}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<Kernel: {len(self.variables):,} variables, {self.circuit.edges:,} edges>"

    @cached_property
    def stats(self) -> Stats:
        """The size of `circuit`."""
        circuit = self.circuit
        return Stats(len(self.variables), len(circuit), circuit.edges, int(layers(circuit, len(circuit)).max()))

    def log_prob(self, evidence: Evidence = None, given: Evidence = None) -> float | Floats:
        """log P(evidence), or log P(evidence | given). It is -inf only where the probability is exactly zero.

        If one of the two is a dict and the other a table, the dict goes with every row.
        """
        with self._device.active():
            cases, (runner, _) = self._encode(evidence), self._prepare(Query.LOG_PROB)
            if given is None:
                log_prob = self._run(runner, cases).log_prob
                return float(log_prob[0]) if cases.single else log_prob
            conditions = self._encode(given)
            both, contradictory = conjoin(cases, conditions)
            denominator = runner.run(conditions).log_prob
            if conditions.single and denominator[0] == -math.inf:
                raise _impossible(given, "`given`")
            arrays = namespace(both.table)
            with np.errstate(invalid="ignore"):
                joint = arrays.where(contradictory, -math.inf, runner.run(both).log_prob)
                log_prob = joint - arrays.asarray(denominator)
            return float(log_prob[0]) if both.single else log_prob

    def marginals(self, evidence: Evidence = None, targets: Names | None = None) -> Posterior:
        """The posterior of every target. Fewer targets mean less work."""
        with self._device.active():
            cases = self._encode(evidence)
            names = self.targets if targets is None else self.schema.resolve(targets, "targets")
            runner, chosen = self._prepare(Query.MARGINALS, names)
            results = self._run(runner, cases)
        return Posterior(chosen, *_for_cases(results, cases, evidence), cases.index)

    def mpe(self, evidence: Evidence = None) -> Explanation:
        """The most probable state of all the variables together. Among equally probable states, it is one of them."""
        with self._device.active():
            cases = self._encode(evidence)
            results = self._run(self._prepare(Query.MPE)[0], cases)
        return Explanation(self.variables, *_for_cases(results, cases, evidence), cases.index)

    def save(self, path: PathLike) -> None:
        """Write the source model and the plans found so far to an `.acir` file. Passes are code, and are not saved."""
        with self._lock:
            model = self._source.stored(*self._declared)
        write_archive(path, model)

    def memory(self, query: str = "marginals") -> dict[str, int]:
        """The bytes that `log_prob`, `marginals` or `mpe` takes to run: `tables`, and `workspace` for each thread."""
        if query not in (names := [member.value for member in Query]):
            raise AcirError(f"there is no query {query!r}; the queries are {', '.join(names)}.")
        with self._device.active():
            runner, _ = self._prepare(Query(query), self.targets if query == "marginals" else ())
            return {"tables": runner.program.nbytes, "workspace": runner.workspace_bytes()}

    def _encode(self, evidence: Evidence) -> Cases:
        return encode(self.schema, self._device.adopt(evidence))

    def _run(self, runner: Runner[Any], cases: Cases) -> Results:
        results = runner.run(cases)
        if self._source.needs_dividing:
            namespace(results.log_prob).subtract(results.log_prob, self._log_total, out=results.log_prob)
        return results

    @cached_property
    def _log_total(self) -> float:
        total = float(self._prepare(Query.LOG_PROB)[0].run(encode(self.schema, None)).log_prob[0])
        if total == -math.inf:
            raise ModelError("every joint state of the network has weight zero, so it defines no distribution.")
        return total

    def _prepare(self, query: Query, targets: tuple[str, ...] = ()) -> tuple[Runner[Any], Schema]:
        """The runner for a query, and its targets. The most recent are kept, as far as the budget allows."""
        if (found := self._prepared.get((query, targets))) is not None:
            return found
        with self._lock:
            if (found := self._prepared.get((query, targets))) is not None:
                return found
            needed = self._kept.union(self.schema.names if query is Query.MPE else targets)
            circuit = self.circuit if needed == self._kept else self._source.circuit(needed)
            self._budget.check_query(query, circuit.edges)
            program = build_program(circuit, query, self._target, self.variables, targets)
            runner = self._device.runner(program, self.threads, self.max_memory)
            while self._prepared and (
                len(self._prepared) >= _KEPT_QUERIES
                or runner.nbytes + sum(kept.nbytes for kept, _ in self._prepared.values()) > self.max_memory // 2
            ):
                del self._prepared[next(iter(self._prepared))]
            found = runner, Schema([self.variables[self.schema.position(name)] for name in targets])
            self._prepared[query, targets] = found
            return found


def _for_cases(results: Results, cases: Cases, evidence: Evidence) -> tuple[Any, float | Floats]:
    if not cases.single:
        return results.out, results.log_prob
    if results.log_prob[0] == -math.inf:
        raise _impossible(evidence, "the evidence")
    return results.out[0], float(results.log_prob[0])


def _impossible(evidence: Evidence, role: str) -> ImpossibleEvidence:
    shown = repr(dict(evidence or {}))
    shown = shown if len(shown) <= 300 else shown[:300] + "...}"
    return ImpossibleEvidence(
        f"{role} {shown} is impossible: the model gives it probability zero. Remove or correct an observation."
    )
