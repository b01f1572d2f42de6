"""Conditional probability tables as people write them, for the BIF reader and the builder alike.

Typed tables are rounded, so a row that nearly sums to 1 is divided by its sum. A row further off is a mistake.
"""

import math
from collections.abc import Sequence

import numpy as np

from acir.errors import ModelError, TooLarge
from acir.ir import Variable
from acir.support.arrays import Floats
from acir.support.names import NameIndex, first_repeat

TOLERANCE = 0.02
MAX_PARENTS = 60
MAX_ENTRIES = 1 << 27
"""The most entries in all the tables of one network."""


class RowError(ModelError):
    """A fault in one row of a table."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class ConditionalTable:
    """The rows of P(child | parents), collected in any order. The last parent's state changes fastest."""

    def __init__(self, child: Variable, parents: Sequence[Variable], entries_so_far: int) -> None:
        self.child, self.parents = child, parents
        self.shape = tuple(len(variable.states) for variable in (*parents, child))
        if (repeat := first_repeat([variable.name for variable in (child, *parents)])) is not None:
            fault = (
                "is its own parent, which is a cycle" if repeat == child.name else f"has the parent {repeat!r} twice"
            )
            raise ModelError(f"{child.name!r} {fault}.")
        if len(parents) > MAX_PARENTS or entries_so_far + math.prod(self.shape) > MAX_ENTRIES:
            raise TooLarge(
                f"the table of {child.name!r}, with {len(parents)} parents, is too large. A variable may have "
                f"{MAX_PARENTS} parents, and a network's tables {MAX_ENTRIES:,} entries in all."
            )
        self.rows = np.zeros((math.prod(self.shape[:-1]), self.shape[-1]))
        self.given = np.zeros(len(self.rows), bool)
        self._labels = [NameIndex(parent.states) for parent in parents]

    def set_row(self, labels: Sequence[str], values: Floats) -> int:
        """Fill the row for these states of the parents, and return its number."""
        if len(labels) != len(self.parents):
            raise ModelError(
                f"a row of {self.child.name!r} names {len(labels)} states, but it has {len(self.parents)} parents."
            )
        row = 0
        for label, parent, index in zip(labels, self.parents, self._labels, strict=True):
            if len(found := index.matches(label)) != 1:
                raise ModelError(f"{parent.name!r} has no state {label!r}. {index.advice(label, 'states')}")
            row = row * len(parent.states) + found[0]
        if self.given[row]:
            raise ModelError(f"{self.describe(row)} is given twice.")
        self.rows[row], self.given[row] = self.one_row(values), True
        return row

    def set_all(self, rows: Floats) -> None:
        """Fill every row."""
        if self.given.any():
            raise ModelError(f"{self.describe(int(self.given.argmax()))} is given twice.")
        self.rows[:], self.given[:] = rows, True

    def one_row(self, values: Floats) -> Floats:
        """The values, if there is one for each state of the child."""
        if values.shape != self.shape[-1:]:
            raise ModelError(
                f"{self.child.name!r} has {self.shape[-1]} states, so a row needs as many numbers, not {values.size}."
            )
        return values

    def finish(self) -> Floats:
        """The table, with an axis for each parent and then the child, and each row summing to 1."""
        if not self.given.all():
            row = int(self.given.argmin())
            raise RowError(f"{self.describe(row)} is missing.", row)
        with np.errstate(all="ignore"):
            sums = self.rows.sum(axis=1)
        for faulty, fault in (
            (~np.isfinite(self.rows).all(axis=1), "holds NaN or an infinity"),
            ((self.rows < 0).any(axis=1), "holds a negative probability"),
            (np.abs(sums - 1) > TOLERANCE + 1e-12, "sums to {:.6g}; a row must be within 0.02 of 1"),
        ):
            if faulty.any():
                row = int(faulty.argmax())
                raise RowError(f"{self.describe(row)} {fault.format(sums[row])}.", row)
        return np.reshape(np.abs(self.rows) / sums[:, None], self.shape)

    def describe(self, row: int) -> str:
        """A row, for a message."""
        states = np.unravel_index(row, self.shape[:-1]) if self.parents else ()
        given = ", ".join(f"{p.name}={p.states[state]}" for p, state in zip(self.parents, states, strict=True))
        return f"the row P({self.child.name}{' | ' + given if given else ''})"
