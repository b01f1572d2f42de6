"""Where a kernel gets its circuits: planned from a network, or as given."""

from collections.abc import Collection
from dataclasses import replace
from typing import Protocol

from acir.ir import Circuit, Model, Network, Preset, Variable
from acir.lowering.planning import Hopeless, find_plan, tensors_of
from acir.lowering.writeout import write_out
from acir.passes import PassManager, Prune
from acir.queries.budget import Budget


class CircuitSource(Protocol):
    """A model on its way to circuits."""

    variables: tuple[Variable, ...]
    needs_dividing: bool
    """Whether a circuit's value must be divided by its value without evidence to be a probability."""

    def circuit(self, variables: Collection[str]) -> Circuit:
        """The optimised circuit for P(evidence), with indicators for at least these variables."""

    def stored(self, observable: tuple[str, ...] | None, targets: tuple[str, ...] | None) -> Model:
        """The model as a file should hold it."""


def source_of(model: Model, passes: PassManager, budget: Budget) -> CircuitSource:
    """The source for either kind of model."""
    return _Planned(model, passes, budget) if isinstance(model, Network) else _Given(model, passes)


class _Planned:
    def __init__(self, model: Network, passes: PassManager, budget: Budget) -> None:
        self._model, self._passes, self._budget = model, passes, budget
        self._network = passes.run_network(model)
        self._plans = dict(model.preset.plans) if model.preset else {}
        self.variables = self._network.variables
        self.needs_dividing = not model.normalised

    def circuit(self, variables: Collection[str]) -> Circuit:
        return self._passes.run(self._written_out(frozenset(variables)))

    def stored(self, observable: tuple[str, ...] | None, targets: tuple[str, ...] | None) -> Model:
        return replace(self._model, preset=Preset(observable, targets, dict(self._plans)))

    def _written_out(self, keep: frozenset[str]) -> Circuit:
        tensors = tensors_of(Prune(keep).run(self._network), keep)
        try:
            plan = find_plan(tensors, self._plans)
        except Hopeless as hopeless:
            raise self._budget.beyond_reach(3 * hopeless.products) from None
        self._budget.check_plan(plan)
        self._plans[tensors.key] = plan.steps
        return write_out(plan)


class _Given:
    needs_dividing = False

    def __init__(self, model: Circuit, passes: PassManager) -> None:
        self._model, self._circuit = model, passes.run(model)
        self.variables = model.variables

    def circuit(self, variables: Collection[str]) -> Circuit:
        return self._circuit

    def stored(self, observable: tuple[str, ...] | None, targets: tuple[str, ...] | None) -> Model:
        return self._model
