"""Find which entries of a program's tensors are always zero, which are equal, and which any result depends on.

A tensor's *sketch* is its value for random evidence, with each number reduced to its mantissa so that none underflows.
No term is negative, so a zero in the sketch is a zero for all evidence. Equal entries only feed a price.

That takes a matrix product for each contraction. A large tensor is therefore taken to have no zeros, unless most of
its entries are. None stands for a sketch without zeros or repeats, and for flags that are all true.
"""

import math
from collections.abc import Mapping

import numpy as np

from acir.ir.tensor.plan import Contraction, TableLeaf
from acir.ir.tensor.program import ZERO, Region, SumRows, TensorProgram
from acir.ir.tensor.sides import Sides, grouped, ungrouped
from acir.support.arrays import Flags, Floats

Pattern = Flags | None

_SMALL_ENTRIES = 1 << 17
_SPARSE_SHARE = 0.15
_DENSE_SHARE = 0.5
"""A larger tensor is followed if few of its products or of its live entries are not zero, or if half of it may be."""
_MOST_COMPARED_ENTRIES = 1 << 19
_MOST_ENTRIES = 1 << 23
_MOST_PRODUCTS = 1 << 28
_SAMPLED_ENTRIES = 4096
_PASSING_BYTES = 48
_KEPT_BYTES = 4
"""An entry takes so many bytes while its contraction is followed or covered with blocks, and so many afterwards."""


class Patterns:
    """This has each tensor's `possible` entries, which are those that are not always zero.

    It follows no more contractions than fit in `memory_budget` bytes. With `count_repeats`, it finds the `new_shares`:
    how many of each tensor's possible entries differ from each other and from those of its operands.
    """

    def __init__(self, program: TensorProgram, memory_budget: float = math.inf, count_repeats: bool = False) -> None:
        self._program = program
        self._random = np.random.default_rng(0)
        self._spare_bytes = memory_budget
        self._sketches = dict[int, Floats | None]()
        self._densities: list[float] = []
        self.possible: list[Pattern] = []
        self.is_followed: list[bool] = []
        self.new_shares = [1.0] * len(program.ops)
        last_reader = {operand: number for number, op in enumerate(program.ops) for operand in op.operands}
        for number, op in enumerate(program.ops):
            self.is_followed.append(isinstance(op, Contraction | SumRows) and self._follow(op))
            sketch = self._sketches[number] = self._sketch(number)
            density = 1.0 if sketch is None else np.count_nonzero(sketch) / sketch.size
            self._densities.append(density)
            self.possible.append(None if sketch is None or density == 1 else np.asarray(sketch != 0))
            if (
                count_repeats
                and sketch is not None
                and op.operands
                and 0 < density * sketch.size <= _MOST_COMPARED_ENTRIES
            ):
                self.new_shares[number] = self._new_values(sketch, op.operands) / (density * sketch.size)
            for operand in op.operands:
                if last_reader[operand] == number:
                    self._sketches[operand] = None

    def sides(self, op: Contraction | SumRows) -> Sides:
        """Return the sides of a contraction."""
        left, right = (self._program.ops[operand].axes for operand in op.operands[:2])
        return Sides.of(left, right, op.axes, op.summed)

    def flags(self, pattern: Pattern, tensor: int, sides: tuple[tuple[int, ...], ...]) -> Flags:
        """Return a tensor's pattern with a dimension for each of these sides."""
        program = self._program
        if pattern is None:
            return np.ones([program.size(side) for side in sides], bool)
        return grouped(pattern, program.ops[tensor].axes, sides, program.sizes)

    def live(self, read: Mapping[int, Pattern]) -> list[Pattern]:
        """Return the possible entries that matter, given those that are `read` otherwise than by a contraction."""
        program = self._program
        wanted = dict(read)
        live: list[Pattern] = [None] * len(program.ops)
        for number in reversed(range(len(program.ops))):
            op = program.ops[number]
            if isinstance(op, SumRows):
                live[number] = self.possible[op.operands[2]]
            else:
                live[number] = both(self.possible[number], wanted.pop(number, None))
            if isinstance(op, Contraction | SumRows):
                for operand, pattern in zip(op.operands, self._wanted(number, op, live[number]), strict=False):
                    wanted[operand] = either(wanted[operand], pattern) if operand in wanted else pattern
        return live

    def _wanted(self, number: int, op: Contraction | SumRows, result: Pattern) -> list[Pattern]:
        """Return the entries of each operand that meet a possible entry of the other, in a live entry of the result."""
        program = self._program
        left, right = op.operands[:2]
        has_zeros = result is not None or self.possible[left] is not None or self.possible[right] is not None
        if result is not None and not self.is_followed[number] and result.mean() < _SPARSE_SHARE:
            self.is_followed[number] = self._follow(op, is_sparse=True)
        if not has_zeros or not self.is_followed[number]:
            return [None, None]
        sides = self.sides(op)
        needed = self.flags(result, number, sides.result).astype(np.float32)
        first = needed @ self.flags(self.possible[right], right, sides.right).astype(np.float32)
        second = needed.transpose(0, 2, 1) @ self.flags(self.possible[left], left, sides.left).astype(np.float32)
        return [
            None if met.all() else ungrouped(met > 0, program.ops[operand].axes, own, program.sizes)
            for met, operand, own in ((first, left, sides.left), (second, right, sides.right))
        ]

    def _new_values(self, sketch: Floats, operands: tuple[int, ...]) -> int:
        values = np.unique(sketch[sketch != 0])
        for operand in operands:
            own = self._sketches[operand]
            if own is not None and len(values) and own.size <= 4 * sketch.size:
                found = np.searchsorted(values, own.ravel()).clip(max=len(values) - 1)
                values = np.delete(values, found[values[found] == own.ravel()])
        return len(values)

    def _follow(self, op: Contraction | SumRows, is_sparse: bool = False) -> bool:
        """Tell whether a contraction's zeros are worth the time and the memory to find them, and if so, take that."""
        program = self._program
        if isinstance(op, Contraction) and op.merged:
            return False
        left, right = op.operands[:2]
        largest = max(program.size(op.axes), program.entries(left), program.entries(right))
        density = self._densities[left] * self._densities[right]
        is_sparse = is_sparse or density < _SPARSE_SHARE or density * program.size(op.summed) < _DENSE_SHARE
        limit = _MOST_ENTRIES if is_sparse else _SMALL_ENTRIES
        if isinstance(program.ops[left], TableLeaf) or isinstance(program.ops[right], TableLeaf):
            limit = max(limit, min(program.entries(min(op.operands[:2], key=self._is_computed)), _MOST_ENTRIES))
        products = program.size(op.axes + op.summed)
        if largest > limit or products > _MOST_PRODUCTS or _PASSING_BYTES * largest + products // 2 > self._spare_bytes:
            return False
        self._spare_bytes -= _KEPT_BYTES * program.size(op.axes)
        return True

    def _is_computed(self, tensor: int) -> bool:
        return not isinstance(self._program.ops[tensor], TableLeaf)

    def _sketch(self, number: int) -> Floats | None:
        program = self._program
        op = program.ops[number]
        if isinstance(op, TableLeaf):
            return self._table_sketch(number, op)
        if isinstance(op, Region):
            is_zero = op.outputs == ZERO
            return np.where(is_zero, 0.0, self._unrelated(number)) if is_zero.any() else None
        if not isinstance(op, Contraction):
            return None
        if (self._sketches[op.left] is None and self._sketches[op.right] is None) or not self.is_followed[number]:
            return None
        sides = self.sides(op)
        left = self._matrices(op.left, sides.left)
        right = self._matrices(op.right, sides.right)
        sketch = _mantissas(left @ right.transpose(0, 2, 1))
        return ungrouped(sketch, op.axes, sides.result, program.sizes) if _has_pattern(sketch) else None

    def _table_sketch(self, number: int, table: TableLeaf) -> Floats | None:
        if table.parameters is None:
            return _mantissas(table.values) if _has_pattern(table.values) else None
        is_zero = (table.parameters < 0) & (table.values == 0)
        return np.where(is_zero, 0.0, self._unrelated(number)) if is_zero.any() else None

    def _matrices(self, tensor: int, sides: tuple[tuple[int, ...], ...]) -> Floats:
        sketch = self._sketches[tensor]
        if sketch is None:
            sketch = self._unrelated(tensor)
        return grouped(sketch, self._program.ops[tensor].axes, sides, self._program.sizes)

    def _unrelated(self, tensor: int) -> Floats:
        return np.asarray(1 + self._random.random(self._program.shape(self._program.ops[tensor].axes)))


def both(first: Pattern, second: Pattern) -> Pattern:
    """Return the entries that are in two patterns."""
    return first if second is None else second if first is None else np.asarray(first & second)


def either(first: Pattern, second: Pattern) -> Pattern:
    """Return the entries that are in any of two patterns."""
    return None if first is None or second is None else np.asarray(first | second)


def _has_pattern(values: Floats) -> bool:
    """Tell whether some values hold a zero or a repeat. Repeats are sought only in a sample."""
    sample = np.sort(values.ravel()[:_SAMPLED_ENTRIES])
    return bool((sample[1:] == sample[:-1]).any() or not values.all())


def _mantissas(values: Floats) -> Floats:
    """Return zero or a number from 1 up to 2 for each value, so that 1 stays 1."""
    return np.asarray(2 * np.frexp(values)[0])
