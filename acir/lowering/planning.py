"""From a network to a plan: search for a cheap order in which to contract its tensors.

The search is seeded, and its effort is counted in steps, so a structure always gets the same plan. Effort grows with
the cost of the best plan so far, up to a cap that keeps the search to seconds.
"""

import inspect
import itertools
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from acir.ir import Network, Plan, Variable
from acir.ir.tensor import Indicators, Leaf, Table
from acir.lowering import annealing, ordering
from acir.lowering.ordering import HOPELESS, Heuristic, Order
from acir.support import cache as disk
from acir.support.arrays import Ints


class Hopeless(Exception):
    """Every order tried needs at least `products` products, far more than any machine holds."""

    def __init__(self, products: float) -> None:
        super().__init__(products)
        self.products = products


@dataclass(frozen=True)
class Tensors:
    """A network's tensors, before any order is chosen."""

    variables: tuple[Variable, ...]
    sizes: tuple[int, ...]
    leaves: tuple[Leaf, ...]

    @cached_property
    def key(self) -> str:
        """Identifies all that a plan depends on. `.acir` files store it."""
        return disk.fingerprint(self.sizes, [leaf.axes for leaf in self.leaves])

    def plan(self, steps: Ints) -> Plan:
        """These tensors contracted in this order."""
        return Plan(self.variables, self.sizes, self.leaves, steps)


def tensors_of(network: Network, indicated: Collection[str]) -> Tensors:
    """A table for each factor, and indicators for the named variables; the others are summed out.

    A variable with one state is no axis at all.
    """
    sizes = tuple(len(variable.states) for variable in network.variables)
    leaves: list[Leaf] = [
        Table(tuple(axis for axis in factor.scope if sizes[axis] > 1), factor.table.squeeze())
        for factor in network.factors
    ]
    mentioned = {axis for leaf in leaves for axis in leaf.axes}
    variables: list[Variable] = []
    for axis, variable in enumerate(network.variables):
        if variable.name in indicated:
            leaves.append(Indicators((axis,) if sizes[axis] > 1 else (), len(variables)))
            variables.append(variable)
        elif axis not in mentioned and sizes[axis] > 1:
            leaves.append(Table((axis,), np.ones(sizes[axis])))
    while len(leaves) < 2:  # Only a contraction sums over axes.
        leaves.append(Table((), np.ones(())))
    return Tensors(tuple(variables), sizes, tuple(leaves))


def find_plan(tensors: Tensors, known: Mapping[str, Ints]) -> Plan:
    """The plan in `known`, or in the disk cache, or else a new one."""
    if tensors.key in known:
        return tensors.plan(known[tensors.key])
    key = disk.fingerprint(tensors.key, _search_source())
    if (entry := disk.load("plans", key)) is not None:
        return tensors.plan(np.frombuffer(entry, "<i4").reshape(-1, 2))
    plan = search(tensors)
    disk.store("plans", key, plan.steps.astype("<i4").tobytes())
    return plan


@cache
def _search_source() -> str:
    return disk.fingerprint(*map(inspect.getsource, (sys.modules[__name__], annealing, ordering)))


# Effort: steps for each unit of a plan's cost, and the most steps. An ordering step takes about 3 µs, a move 50 ns.
_ORDERING_STEPS, _MAX_ORDERING_STEPS = 0.1, 200_000
_MOVES, _MAX_MOVES = 100, 30_000_000
_MIN_SWEEPS, _MAX_SWEEPS = 20, 4000
_FINALISTS = 8
_HEATS = (0.5, 0.15, 1.0)
_NOT_WORTH_ANNEALING = 1e12


def search(tensors: Tensors) -> Plan:
    """Try greedy orders, then anneal the best of them."""
    orders = _orders(tensors)
    if orders[0].cost >= HOPELESS:
        raise Hopeless(HOPELESS)
    axes = [leaf.axes for leaf in tensors.leaves]

    def plan_of(order: Order) -> Plan:
        return tensors.plan(np.array(ordering.contraction_steps(tensors.sizes, axes, order.axes)))

    best = plan_of(orders[0])
    if orders[0].cost >= _NOT_WORTH_ANNEALING:
        return best
    sweeps = max(int(min(_MOVES * annealing.cost(best), _MAX_MOVES)) // len(axes), _MIN_SWEEPS)
    runs = min(-(-sweeps // _MAX_SWEEPS), _FINALISTS)
    starts = itertools.cycle([best, *(plan_of(order) for order in orders[1:runs] if order.cost < 10 * orders[0].cost)])
    results = (annealing.anneal(next(starts), sweeps // runs, _HEATS[run % len(_HEATS)], run) for run in range(runs))
    return min(results, key=annealing.cost)


def _orders(tensors: Tensors) -> list[Order]:
    """Greedy orders, cheapest first: each heuristic as it is, then with noise for as long as that may pay."""
    axes = [leaf.axes for leaf in tensors.leaves]
    orders: list[Order] = []
    for seed, heuristic in enumerate(itertools.cycle(Heuristic)):
        noise = 0.0 if seed < len(Heuristic) else 0.5
        orders.append(ordering.greedy_order(tensors.sizes, axes, heuristic, noise, seed))
        allowed = min(_ORDERING_STEPS * min(order.cost for order in orders), _MAX_ORDERING_STEPS)
        if len(orders) >= len(Heuristic) and sum(order.work + 10 for order in orders) >= allowed:
            break
    return sorted(orders, key=lambda order: order.cost)
