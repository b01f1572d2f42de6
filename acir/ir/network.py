"""The network level: a product of tables over discrete variables."""

import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from acir.errors import ModelError
from acir.ir.variable import Variable, check_distinct
from acir.support.arrays import Floats, Ints, frozen


@dataclass(frozen=True, eq=False)
class Factor:
    """A table of plain weights. `scope` holds the position in `Network.variables` of each axis."""

    scope: tuple[int, ...]
    table: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "scope", tuple(map(int, self.scope)))
        object.__setattr__(self, "table", frozen(np.array(self.table, np.float64), np.float64))


@dataclass(frozen=True, eq=False)
class Preset:
    """What a saved model remembers of its compilation.

    `plans` holds `Plan.steps` by `Plan` structure key, so an edited network finds no stale plan.
    """

    observable: tuple[str, ...] | None = None
    targets: tuple[str, ...] | None = None
    plans: Mapping[str, Ints] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Variables and factors; a joint state weighs the product of its entries in the factors.

    A `normalised` network is a Bayesian network: each variable is the last axis of one factor, which sums to 1 along
    that axis, and no variable is its own ancestor. Any other network is divided by its total weight when queried.
    """

    variables: tuple[Variable, ...]
    factors: tuple[Factor, ...]
    normalised: bool = False
    name: str = "network"
    preset: Preset | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", tuple(self.variables))
        object.__setattr__(self, "factors", tuple(self.factors))
        if not self.variables and not self.normalised:
            raise ModelError("a network needs at least one variable.")
        check_distinct(self.variables)
        for position, factor in enumerate(self.factors):
            self._check_factor(position, factor)
        if self.normalised:
            self._check_bayesian()

    def __repr__(self) -> str:
        return f"<Network {self.name!r}: {len(self.variables):,} variables, {len(self.factors):,} factors>"

    def parents(self) -> dict[int, tuple[int, ...]]:
        """The parents of each variable of a normalised network, by position."""
        return {factor.scope[-1]: factor.scope[:-1] for factor in self.factors}

    def _check_factor(self, position: int, factor: Factor) -> None:
        scope = factor.scope
        if len(set(scope)) != len(scope) or not all(0 <= axis < len(self.variables) for axis in scope):
            raise ModelError(f"factor {position}: its scope {scope} must hold distinct positions of variables.")
        shape = tuple(len(self.variables[axis].states) for axis in scope)
        if factor.table.shape != shape:
            raise ModelError(f"factor {position}: its scope needs a table of shape {shape}, not {factor.table.shape}.")
        if not np.isfinite(factor.table).all():
            raise ModelError(f"factor {position}: its table holds NaN or an infinity.")

    def _check_bayesian(self) -> None:
        children = sorted(factor.scope[-1] if factor.scope else -1 for factor in self.factors)
        if children != list(range(len(self.variables))):
            raise ModelError("in a normalised network each variable must be the last axis of exactly one factor.")
        for factor in self.factors:
            if np.abs(factor.table.sum(axis=-1) - 1).max() > 1e-13:
                raise ModelError(
                    f"the rows of {self.variables[factor.scope[-1]].name!r} do not sum to 1, so the network is not "
                    "normalised. Divide them by their sums, or pass normalised=False."
                )
        if cycle := find_cycle(self.parents()):
            raise ModelError(f"the network has a cycle: {' -> '.join(self.variables[v].name for v in cycle)}.")


def find_cycle(parents: Mapping[int, Iterable[int]]) -> list[int]:
    """A directed cycle, from parent to child and back to its start; empty if there is none."""
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []
