"""Contract tables of constants with each other at compile time, so that no row repeats that work.

Two tables stay apart if their result would be large, or if one of its products could underflow or overflow.
"""

import math

import numpy as np

from acir.ir.tensor.plan import Contraction, TableLeaf
from acir.ir.tensor.program import Rewriter, TensorOp, TensorProgram
from acir.ir.tensor.sides import Sides, grouped, ungrouped

_MOST_ENTRIES = 1 << 23
_MOST_PRODUCTS = 1 << 28

_MOST_BITS = 400
"""No product may be further from 1 than this power of two, which float64's range check lets pass."""


def fold_tables(program: TensorProgram, most_entries: float = _MOST_ENTRIES) -> TensorProgram:
    """Return the program with a table in place of each contraction of constants. They may grow by so many entries."""
    spare = min(most_entries, _MOST_ENTRIES)
    ops = list(program.ops)
    folded = set[int]()
    for number, op in program.contractions():
        growth = program.entries(number) - program.entries(op.left) - program.entries(op.right)
        table = _folded(program, op, ops[op.left], ops[op.right]) if growth <= max(spare, 0) else None
        if table is not None:
            spare -= growth
            ops[number] = table
            folded.update(op.operands)
    if not folded:
        return program
    rewriter = Rewriter(program)
    for number, own in enumerate(ops):
        if number not in folded:
            rewriter.copy(number, own)
    return rewriter.finish()


def _folded(program: TensorProgram, op: Contraction, left: TensorOp, right: TensorOp) -> TableLeaf | None:
    if not isinstance(left, TableLeaf) or not isinstance(right, TableLeaf) or op.merged or op.maximises:
        return None
    if left.parameters is not None or right.parameters is not None:
        return None
    if op.products(program.sizes) > _MOST_PRODUCTS or _bits(left) + _bits(right) > _MOST_BITS:
        return None
    sides = Sides.of(left.axes, right.axes, op.kept, op.summed)
    first = grouped(left.values, left.axes, sides.left, program.sizes)
    second = grouped(right.values, right.axes, sides.right, program.sizes)
    # einsum adds in one fixed order, where BLAS's depends on the processor and on its threads.
    values = ungrouped(np.einsum("bmk,bnk->bmn", first, second), op.kept, sides.result, program.sizes)
    return TableLeaf(op.kept, values.copy())


def _bits(table: TableLeaf) -> float:
    """Return how many powers of two lie between 1 and the entry furthest from it, zeros aside."""
    smallest = table.values.min(where=table.values > 0, initial=1.0)
    return max(-math.log2(smallest), math.log2(table.values.max(initial=1.0)))
