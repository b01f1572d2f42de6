"""A hidden Chow-Liu tree is a tree of hidden variables, each of which emits an observed one. Its tables stay dense."""

from dataclasses import dataclass

import numpy as np

from acir.errors import ModelError
from acir.ir.analysis.dag import find_cycle, topological_order
from acir.ir.circuit.graph import Circuit, Op
from acir.ir.models.probabilistic import TRACTABLE, ProbabilisticCircuit
from acir.ir.variable import Variable, check_distinct, continuous, state_offsets
from acir.support.arrays import Floats, Ints, frozen, starts

LEAST_PROBABILITY = 1e-12
"""No entry is smaller, so that every row is possible."""

MAX_HIDDEN = 1024
ROOT = -1


@dataclass(frozen=True, eq=False, repr=False)
class HiddenTree:
    """Each variable v has a hidden variable, whose parent is that of `parents[v]`. The root's parent is `ROOT`.

    `transitions[v, i, j]` is P(hidden state j | the parent's is i); the root's rows are all alike. `emissions` has a
    row for each state of each variable, and a column for each hidden state.
    """

    variables: tuple[Variable, ...]
    parents: Ints
    transitions: Floats
    emissions: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", tuple(self.variables))
        for name, dtype in (("parents", np.int64), ("transitions", np.float64), ("emissions", np.float64)):
            object.__setattr__(self, name, frozen(getattr(self, name), dtype))
        check_distinct(self.variables)
        count = len(self.variables)
        parents = self.parents
        offsets = state_offsets(self.variables)
        if (
            parents.shape != (count,)
            or (parents == ROOT).sum() != 1
            or not ROOT <= parents.min() <= parents.max() < count
        ):
            raise ModelError("a hidden tree needs a parent for each variable, but for one root.")
        if continuous(self.variables).any() or find_cycle(dict(enumerate(parents[:, None].tolist()))):
            raise ModelError("a hidden tree's variables must be discrete, and its parents form no cycle.")
        hidden = self.emissions.shape[-1]
        shapes = (count, hidden, hidden), (offsets[-1], hidden)
        if (self.transitions.shape, self.emissions.shape) != shapes or not 0 < hidden <= MAX_HIDDEN:
            raise ModelError(
                f"a hidden tree's tables need the shapes {shapes}, with up to {MAX_HIDDEN:,} hidden states."
            )
        sums = (self.transitions.sum(axis=2), np.add.reduceat(self.emissions, offsets[:-1]))
        prior = self.transitions[self.root]
        positive = all(table.min() >= LEAST_PROBABILITY for table in (self.transitions, self.emissions))
        if not positive or any(np.abs(each - 1).max() > 1e-12 for each in sums) or (prior != prior[0]).any():
            raise ModelError(
                f"a hidden tree's tables must hold distributions, with no entry below {LEAST_PROBABILITY}."
            )

    def __repr__(self) -> str:
        return f"<HiddenTree: {len(self.variables):,} variables, {self.hidden:,} hidden states>"

    @property
    def hidden(self) -> int:
        """Return the number of states of each hidden variable."""
        return int(self.emissions.shape[1])

    @property
    def root(self) -> int:
        """Return the position of the root."""
        return int(self.parents.argmin())

    def bottom_up(self) -> list[tuple[int, list[int]]]:
        """Return each variable with its children, in an order that has children first."""
        below: dict[int, list[int]] = {variable: [] for variable in range(ROOT, len(self.variables))}
        for variable, parent in enumerate(self.parents.tolist()):
            below[parent].append(variable)
        return [(v, below[v]) for v in topological_order(below) if v != ROOT]

    def depth_first(self) -> list[int]:
        """Return the variables in an order that finishes each subtree, top last, before it starts another."""
        below = dict(self.bottom_up())
        order = []
        waiting = [self.root]
        while waiting:
            order.append(waiting.pop())
            waiting += below[order[-1]]
        return order[::-1]

    def written_size(self) -> tuple[int, int, int]:
        """Return the nodes, edges and layers of `written_out` with its weights as constants, if they all differ."""
        hidden = self.hidden
        count = len(self.variables)
        states = len(self.emissions)
        depths = dict[int, int]()
        for variable, below in self.bottom_up():
            depths[variable] = 2 + max([2, *(1 + depths[child] for child in below)])
        inner = len(np.unique(self.parents)) - 1
        sums = hidden * (count - 1) + 1
        terms = hidden * (states + sums)
        return (
            states + 2 * terms + sums + hidden * (count + inner),
            3 * terms + hidden * (inner + count - 1),
            depths[self.root],
        )

    def written_out(self) -> ProbabilisticCircuit:
        """Return the same distribution as a circuit, with an edge for each entry of the tables."""
        hidden = self.hidden
        offsets = state_offsets(self.variables)
        messages = dict[int, Ints]()
        count = int(offsets[-1])
        ops = [np.full(count, Op.INDICATOR)]
        arities = [np.zeros(count, int)]
        children = []
        weights = []

        def layer(op: Op, below: Ints, chances: Floats) -> Ints:
            nonlocal count
            ops.append(np.full(len(chances), op))
            arities.append(np.full(len(chances), chances.shape[1]))
            children.append(np.broadcast_to(below, chances.shape).ravel())
            weights.append(np.log(chances).ravel())
            count += len(chances)
            return np.arange(count - len(chances), count)

        for variable, below in self.bottom_up():
            states = np.arange(offsets[variable], offsets[variable + 1])
            beliefs = layer(Op.ADD, states, self.emissions[states].T)
            if below:
                beliefs = layer(
                    Op.MUL, np.stack([beliefs, *map(messages.pop, below)], 1), np.ones((hidden, len(below) + 1))
                )
            messages[variable] = layer(
                Op.ADD, beliefs, self.transitions[variable, : 1 if variable == self.root else None]
            )
        payload = np.where(np.arange(count) < offsets[-1], np.arange(count), 0.0)
        graph = np.concatenate(ops), starts(np.concatenate(arities)), np.concatenate(children, dtype=np.int32)
        circuit = Circuit(self.variables, *graph, payload, np.array([count - 1], np.int32), properties=TRACTABLE)
        return ProbabilisticCircuit(circuit, np.concatenate(weights))
