"""Sum a tiled contraction in stages, where each result has very many terms.

The derivative by an indicator can have a million terms and only two results. Keeping some of the summed axes for a
second contraction gives threads something to share, keeps a tile's operands in the cache, and bounds rounding errors.
"""

from dataclasses import replace

import numpy as np

from acir.ir.tensor.plan import Axes, Contraction, TableLeaf
from acir.ir.tensor.program import Rewriter, TensorProgram
from acir.ir.tensor.storage import Storage

_LONG_SUM = 1024
_PART = 128
"""A long sum is cut into parts of at least so many terms."""


def split_long_sums(program: TensorProgram) -> TensorProgram:
    """Return a program in which a sum of more than `_LONG_SUM` terms is left only where its axes cannot be divided."""
    if not any(_later_axes(program, op.summed) for _, op in program.contractions()):
        return program
    storage = Storage(program)
    rewriter = Rewriter(program)
    unfinished: list[tuple[int, Axes]] = []
    for number, op in enumerate(program.ops):
        rewriter.copy(number)
        if isinstance(op, Contraction) and not _is_read_in_its_loop(program, storage, number):
            unfinished += _shorten(
                program, rewriter, number, tuple(axis for axis in op.summed if axis not in op.sliced)
            )
        while unfinished and number == storage.loop_of[number][-1]:  # A later stage would split the loop.
            old, later = unfinished.pop()
            own = program.ops[old]
            assert isinstance(own, Contraction)
            one = rewriter.add(TableLeaf((), np.ones(())))
            stage = Contraction(one, rewriter.number[old], own.kept, later, maximises=own.maximises, tiled=True)
            rewriter.number[old] = rewriter.add(stage)
            unfinished += _shorten(program, rewriter, old, later)
    return rewriter.finish()


def _is_read_in_its_loop(program: TensorProgram, storage: Storage, number: int) -> bool:
    return any(number in program.ops[other].operands for other in storage.loop_of[number])


def _shorten(program: TensorProgram, rewriter: Rewriter, old: int, summed: Axes) -> list[tuple[int, Axes]]:
    """Let the new contraction for an old one keep some of the `summed` axes. If it does, return both."""
    later = _later_axes(program, summed)
    if not later:
        return []
    step = rewriter.ops[rewriter.number[old]]
    assert isinstance(step, Contraction)
    now = tuple(axis for axis in step.summed if axis not in later)
    rewriter.ops[rewriter.number[old]] = replace(step, kept=later + step.kept, summed=now, live=None)
    return [(old, later)]


def _later_axes(program: TensorProgram, summed: Axes) -> Axes:
    """Return the axes that are left to a later stage."""
    if program.size(summed) <= _LONG_SUM:
        return ()
    first = len(summed) - 1
    while program.size(summed[first:]) < _PART:
        first -= 1
    return summed[:first]
