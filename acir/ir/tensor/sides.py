"""Any contraction is a batch of matrix products, C[b, m, n] = sum over k of A[b, m, k] * B[b, n, k].

Each of the four *sides* b, m, n and k stands for a group of axes, which may be empty.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acir.ir.tensor.plan import Axes


class Sides(NamedTuple):
    """These are the axes of each side. The left operand does not vary along `columns`, nor the right along `rows`."""

    batch: Axes
    rows: Axes
    columns: Axes
    summed: Axes

    @classmethod
    def of(cls, left: Axes, right: Axes, kept: Axes, summed: Axes) -> "Sides":
        """Group the axes of a contraction."""
        batch = tuple(axis for axis in kept if axis in left and axis in right)
        rows = tuple(axis for axis in kept if axis not in right)
        columns = tuple(axis for axis in kept if axis in right and axis not in left)
        return cls(batch, rows, columns, summed)

    @property
    def left(self) -> tuple[Axes, Axes, Axes]:
        """Return the sides of the left operand."""
        return self.batch, self.rows, self.summed

    @property
    def right(self) -> tuple[Axes, Axes, Axes]:
        """Return the sides of the right operand."""
        return self.batch, self.columns, self.summed

    @property
    def result(self) -> tuple[Axes, Axes, Axes]:
        """Return the sides of the result."""
        return self.batch, self.rows, self.columns

    def lengths(self, sizes: Sequence[int]) -> list[int]:
        """Return the length of each side."""
        return [math.prod(sizes[axis] for axis in side) for side in self]


def grouped(tensor: NDArray[Any], axes: Axes, sides: Sequence[Axes], sizes: Sequence[int]) -> NDArray[Any]:
    """Return a tensor with one dimension for each side. It is repeated along any axis that it lacks."""
    order = [axis for side in sides for axis in side]
    view = tensor.transpose([axes.index(axis) for axis in order if axis in axes])
    if len(order) > len(axes):
        view = view[(..., *(slice(None) if axis in axes else None for axis in order))]
        view = np.broadcast_to(view, [sizes[axis] for axis in order])
    return view.reshape([math.prod(sizes[axis] for axis in side) for side in sides])


def ungrouped(tensor: NDArray[Any], axes: Axes, sides: Sequence[Axes], sizes: Sequence[int]) -> NDArray[Any]:
    """Undo `grouped`. Flags are joined by `any` along each axis that is not among the `axes`."""
    order = [axis for side in sides for axis in side]
    view = tensor.reshape([sizes[axis] for axis in order])
    if len(order) > len(axes):
        view = np.asarray(view.any(axis=tuple(position for position, axis in enumerate(order) if axis not in axes)))
        order = [axis for axis in order if axis in axes]
    return view.transpose([order.index(axis) for axis in axes])
