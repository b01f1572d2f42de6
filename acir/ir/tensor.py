"""The tensor level: a network as a tree of pairwise contractions, which can be priced without building it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acir.errors import ModelError
from acir.ir.variable import Variable
from acir.support.arrays import Floats, Ints, frozen

Axes = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Table:
    """A tensor of numbers."""

    axes: Axes
    values: Floats


@dataclass(frozen=True)
class Indicators:
    """The vector of one variable's indicators. `variable` is a position in `Plan.variables`."""

    axes: Axes
    variable: int


Leaf = Table | Indicators


@dataclass(frozen=True)
class Contraction:
    """Multiply two tensors entry by entry, and sum over the axes that no other tensor has."""

    left: int
    right: int
    kept: Axes
    summed: Axes


@dataclass(frozen=True)
class Price:
    """The size of a plan written out densely: an upper bound on its circuit.

    `entries` counts those of the intermediate tensors, and `largest` the products of the largest step.
    """

    products: int
    entries: int
    edges: int
    largest: int


@dataclass(frozen=True, eq=False)
class Plan:
    """Leaves, and the order in which to contract them into one number.

    Tensors are numbered: the leaves first, then the result of each step. A step is a pair of earlier tensors, and
    every tensor but the last is used once. `sizes` holds the length of each axis.
    """

    variables: tuple[Variable, ...]
    sizes: tuple[int, ...]
    leaves: tuple[Leaf, ...]
    steps: Ints

    def __post_init__(self) -> None:
        steps, count = np.asarray(self.steps), len(self.leaves)
        if (
            steps.shape != (count - 1, 2)
            or not np.array_equal(np.sort(steps, axis=None), np.arange(2 * count - 2))
            or (steps.max(axis=1) >= np.arange(count, 2 * count - 1)).any()
        ):
            raise ModelError("the steps of a plan must join its leaves into one tree.")
        object.__setattr__(self, "steps", frozen(steps, np.int32))

    @cached_property
    def contractions(self) -> tuple[Contraction, ...]:
        """Each step with its axes."""
        return tuple(_contractions([leaf.axes for leaf in self.leaves], self.steps.tolist()))

    @cached_property
    def price(self) -> Price:
        """What the plan costs if no entry is zero and none is shared."""
        products = entries = edges = largest = 0
        for contraction in self.contractions:
            kept = self.size(contraction.kept)
            terms = kept * self.size(contraction.summed)
            products += terms
            entries += kept
            edges += terms * (3 if contraction.summed else 2)
            largest = max(largest, terms)
        return Price(products, entries, edges, largest)

    def shape(self, axes: Axes) -> tuple[int, ...]:
        """The shape of a tensor with these axes."""
        return tuple(self.sizes[axis] for axis in axes)

    def size(self, axes: Axes) -> int:
        """The number of entries in a tensor with these axes."""
        return math.prod(self.shape(axes))


class OpenAxes:
    """Follows contractions, to tell which axes each result still shares with other tensors."""

    def __init__(self, leaves: Sequence[Axes]) -> None:
        self.axes: list[Axes] = list(leaves)
        self._holders = Counter(axis for axes in leaves for axis in axes)

    def contract(self, left: int, right: int) -> Contraction:
        """Record a step, whose result is tensor `len(self.axes) - 1`."""
        holders = self._holders
        both = self.axes[left] + self.axes[right]
        for axis in both:
            holders[axis] -= 1
        kept: list[int] = []
        summed: list[int] = []
        for axis in dict.fromkeys(both):
            if holders[axis]:
                holders[axis] += 1
                kept.append(axis)
            else:
                summed.append(axis)
        self.axes.append(tuple(kept))
        return Contraction(left, right, self.axes[-1], tuple(summed))


def _contractions(leaves: Sequence[Axes], steps: Sequence[Sequence[int]]) -> Iterator[Contraction]:
    tracker = OpenAxes(leaves)
    for left, right in steps:
        yield tracker.contract(left, right)
