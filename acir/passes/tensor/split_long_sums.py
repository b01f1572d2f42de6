"""Sum a tiled contraction in stages, where each result has very many terms.

The derivative by an indicator can have a million terms and only two results. Keeping some of the summed axes for a
second contraction gives threads something to share, keeps a tile's operands in the cache, and bounds rounding errors.
"""

from dataclasses import replace

import numpy as np

from acir.ir.tensor.plan import Axes, Contraction, TableLeaf
from acir.ir.tensor.program import Rewriter, TensorProgram

_LONG_SUM = 1024
_PART = 128
"""A long sum is cut into parts of at least so many terms."""


def split_long_sums(program: TensorProgram) -> TensorProgram:
    """Return a program in which a sum of more than `_LONG_SUM` terms is left only where its axes cannot be divided."""
    if not any(_later_axes(program, op.summed) for _, op in program.contractions()):
        return program
    rewriter = Rewriter(program)
    for number, op in enumerate(program.ops):
        tensor = rewriter.copy(number)
        step = rewriter.ops[tensor]
        while isinstance(step, Contraction) and _later_axes(program, step.summed):
            later = _later_axes(program, step.summed)
            now = tuple(axis for axis in step.summed if axis not in later)
            rewriter.ops[tensor] = replace(step, kept=later + op.axes, summed=now)
            one = rewriter.add(TableLeaf((), np.ones(())))
            step = replace(step, left=one, right=tensor, summed=later)
            tensor = rewriter.number[number] = rewriter.add(step)
    return rewriter.finish()


def _later_axes(program: TensorProgram, summed: Axes) -> Axes:
    """Return the axes that are left to a later stage."""
    if program.size(summed) <= _LONG_SUM:
        return ()
    first = len(summed) - 1
    while program.size(summed[first:]) < _PART:
        first -= 1
    return summed[:first]
