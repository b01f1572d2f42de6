"""Conditional distributions as people write them, for the readers and the builder alike.

Typed tables are rounded, so a row that nearly sums to 1 is divided by its sum. A row further off is a mistake.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from acir.errors import ModelError, TooLarge
from acir.ir import Gate, Variable
from acir.ir.network import MAX_ENTRIES, MAX_PARENTS
from acir.support.arrays import Floats, starts
from acir.support.names import NameIndex, first_repeat, listing

TOLERANCE = 0.02
_VANISHING = re.compile(r"[eE]-0*+\d{3}|0{300}")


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
        _check_family(child, parents)
        if len(parents) > MAX_PARENTS or entries_so_far + math.prod(self.shape) > MAX_ENTRIES:
            raise TooLarge(
                f"the table of {child.name!r}, with {len(parents)} parents, is too large. A variable may have "
                f"{MAX_PARENTS} parents, and a network's tables {MAX_ENTRIES:,} entries in all."
            )
        self.rows = np.zeros((math.prod(self.shape[:-1]), self.shape[-1]))
        self.given = np.zeros(len(self.rows), bool)

    def set_row(self, labels: Sequence[str], values: Floats) -> int:
        """Fill the row for these states of the parents, and return its number."""
        if len(labels) != len(self.parents):
            raise ModelError(
                f"a row of {self.child.name!r} names {len(labels)} states, but it has {len(self.parents)} parents."
            )
        row = 0
        for label, parent in zip(labels, self.parents, strict=True):
            if len(found := (index := parent.index).matches(label)) != 1:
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

    def set_flat(self, values: Floats, child_fastest: bool = True) -> None:
        """Fill every row from one list of numbers. Otherwise the child's state changes slowest."""
        if values.size != self.rows.size:
            raise ModelError(f"the table of {self.child.name!r} needs {self.rows.size:,} numbers, not {values.size:,}.")
        self.set_all(values.reshape(self.rows.shape) if child_fastest else values.reshape(self.shape[-1], -1).T)

    def set_states(self, states: Sequence[int]) -> None:
        """Fill every row with one certain state."""
        if len(states) != len(self.rows):
            raise ModelError(f"{self.child.name!r} needs {len(self.rows):,} resulting states, not {len(states):,}.")
        self.set_all((np.array(states)[:, None] == np.arange(self.shape[-1])).astype(np.float64))

    def set_rest(self, row: Floats | None) -> None:
        """Fill the rows that are still empty, if there is a default."""
        if row is not None:
            self.rows[~self.given], self.given[:] = row, True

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
        return _normalised(self.rows, self.describe).reshape(self.shape)

    def describe(self, row: int) -> str:
        """A row, for a message."""
        states = np.unravel_index(row, self.shape[:-1]) if self.parents else ()
        given = ", ".join(f"{p.name}={p.states[state]}" for p, state in zip(self.parents, states, strict=True))
        return f"the row P({self.child.name}{' | ' + given if given else ''})"


def noisy_gate(scope: tuple[int, ...], variables: Sequence[Variable], rows: Floats, levels: Sequence[int]) -> Gate:
    """A gate from distributions over its levels: one for each state of each parent in turn, and then the leak."""
    *parents, child = (variables[position] for position in scope)
    _check_family(child, parents)

    def describe(row: int) -> str:
        links = [f"the link from {parent.name}={state} to" for parent in parents for state in parent.states]
        return f"{[*links, 'the leak of'][row]} {child.name!r}"

    rows, first = _normalised(rows, describe), starts([len(parent.states) for parent in parents]).tolist()
    return Gate(scope, tuple(rows[start:stop] for start, stop in itertools.pairwise(first)), rows[-1], tuple(levels))


def parse_numbers(text: str, hint: str = "") -> Floats:
    """Numbers with blanks or commas between. `hint` ends the message for a word that is none."""
    words = text.replace(",", " ").split()
    try:
        values = np.array(words, np.float64)
    except ValueError as error:
        raise ModelError(f"{str(error).rpartition(': ')[2][:40]} is not a number.{hint}") from None
    if _VANISHING.search(text):
        for word, value in zip(words, values, strict=True):
            if value < 1e-313 and word.lower().partition("e")[0].strip("+0.") and not word.startswith("-"):
                raise ModelError(f"{word[:40]} is too small for float64 to hold.")
    return values


def row_texts(table: Floats, separator: str = " ") -> Iterator[str]:
    """A table's rows, with numbers that read back exactly."""
    return (separator.join(map(repr, row.tolist())) for row in table.reshape(-1, table.shape[-1] if table.ndim else 1))


def in_order(variable: Variable, labels: list[Any] | None, values: Any) -> Floats:
    """Numbers whose last axis may have labels, with that axis in the order of the variable's states."""
    numbers = np.array(values, np.float64)
    if labels is None:
        return numbers
    index = NameIndex(variable.states)
    found = [index.matches(str(label)) for label in labels]
    if sorted(found) != [[state] for state in range(len(variable.states))]:
        raise ModelError(
            f"a row of {variable.name!r} is labelled {listing(list(map(str, labels)))}, but needs one number for each "
            f"of the states {listing(variable.states)}."
        )
    return numbers[..., np.argsort(np.ravel(found))]


def _check_family(child: Variable, parents: Sequence[Variable]) -> None:
    if (repeat := first_repeat([variable.name for variable in (child, *parents)])) is not None:
        fault = "is its own parent, which is a cycle" if repeat == child.name else f"has the parent {repeat!r} twice"
        raise ModelError(f"{child.name!r} {fault}.")


def _normalised(rows: Floats, describe: Callable[[int], str]) -> Floats:
    with np.errstate(all="ignore"):
        sums = rows.sum(axis=1)
    for faulty, fault in (
        (~np.isfinite(rows).all(axis=1), "holds NaN or an infinity"),
        ((rows < 0).any(axis=1), "holds a negative probability"),
        (sums == 0, "sums to 0, so that no state is possible"),
        (np.abs(sums - 1) > TOLERANCE + 1e-12, "sums to {:.6g}; a row must be within 0.02 of 1"),
    ):
        if faulty.any():
            row = int(faulty.argmax())
            raise RowError(f"{describe(row)} {fault.format(sums[row])}.", row)
    return np.asarray(np.abs(rows) / sums[:, None])
