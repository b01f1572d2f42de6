"""Say how many entries each tensor of a program stores for a row, and for how long.

Neighbouring contractions that are `sliced` along the same axes form a *loop*, which runs them all for one joint index
of those axes after another. A tensor that is read only within its loop is *inner*, and stores just one slice.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from acir.ir.tensor.plan import Axes, Contraction, Indicators, TableLeaf
from acir.ir.tensor.program import Region, SumRows, TensorOp, TensorProgram
from acir.support.arrays import Ints

_BEYOND_REACH = 1 << 50


class Storage:
    """`loop_of` has each op's loop as a range of ops, which is just the op if it is not sliced."""

    def __init__(self, program: TensorProgram) -> None:
        self._program = program
        self.loop_of = [loop for loop in _loops(program.ops) for _ in loop]
        self.inner = {number for number, op in program.contractions() if op.sliced and _keeps_slices(op)}
        self.inner -= set(program.ports)
        for number, op in enumerate(program.ops if self.inner else ()):
            self.inner.difference_update(each for each in op.operands if each not in self.loop_of[number])

    def axes(self, tensor: int) -> Axes:
        """Return the axes along which a tensor is stored."""
        op = self._program.ops[tensor]
        return tuple(axis for axis in op.axes if axis not in sliced_axes(op)) if tensor in self.inner else op.axes

    def entries(self) -> Ints:
        """Return the entries that each op stores for a row."""
        program = self._program
        entries = [
            0
            if isinstance(op, TableLeaf | Indicators | SumRows)
            else min(program.size(self.axes(number)), _BEYOND_REACH)
            for number, op in enumerate(program.ops)
        ]
        return np.array(entries, np.int64)

    def lifetimes(self, with_regions: bool) -> tuple[Ints, Ints]:
        """Return the first and the last op at which each tensor is held. What regions read may be left out."""
        ops = self._program.ops
        first = [number if number in self.inner else loop.start for number, loop in enumerate(self.loop_of)]
        last = [number if number in self.inner else loop[-1] for number, loop in enumerate(self.loop_of)]
        for number, op in enumerate(ops):
            for operand in op.operands if with_regions or not isinstance(op, Region) else ():
                last[operand] = number if operand in self.inner else self.loop_of[number][-1]
        return np.array(first), np.array(last)


def peak_entries(program: TensorProgram) -> int:
    """Return the most entries that are held at once, if each tensor is dropped after the last op that reads it."""
    storage = Storage(program)
    entries = storage.entries()
    first, last = storage.lifetimes(with_regions=True)
    changes = np.bincount(first, entries, len(entries) + 1) - np.bincount(last + 1, entries, len(entries) + 1)
    return int(np.cumsum(changes).max())


def sliced_axes(op: TensorOp) -> Axes:
    """Return the axes that an op's loop runs over, if it is in one."""
    return op.sliced if isinstance(op, Contraction | SumRows) else ()


def _keeps_slices(op: Contraction) -> bool:
    return set(op.sliced) <= set(op.kept)


def _loops(ops: tuple[TensorOp, ...]) -> Iterator[range]:
    first = 0
    for axes, members in itertools.groupby(ops, sliced_axes):
        last = first + sum(1 for _ in members)
        yield from [range(first, last)] if axes else (range(each, each + 1) for each in range(first, last))
        first = last
