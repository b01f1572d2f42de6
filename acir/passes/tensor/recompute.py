"""Compute some forward tensors again on the way back, where keeping them all would not fit.

This is checkpointing (Griewank and Walther, "Evaluating derivatives", chapter 12). The tree of tiled contractions is
cut into segments of about one size. Only a segment's top is kept, and the rest is computed again when its first
adjoint needs it. That adds at most one forward pass.

The same pays for speed where a block of rows outgrows the cache, since a product is much cheaper than a trip to memory.
"""

import math

import numpy as np

from acir.ir.tensor.plan import Contraction, Indicators, TableLeaf
from acir.ir.tensor.program import Rewriter, SumRows, TensorProgram
from acir.support.arrays import Ints

_SEGMENTS = (2, 4, 8, 16, 32, 64, 128, 256)
_BEYOND_REACH = 1 << 50

_SEGMENTS_IN_CACHE = 3
_PRODUCTS_A_FETCH = 32
"""Writing an entry to memory and fetching it later takes about as long as this many products."""
_LEAST_SAVING = 0.2


def recompute(program: TensorProgram, forward: int, most_entries: int, cached_entries: float) -> TensorProgram:
    """Return a program that holds at most `most_entries` at once, or else the one that holds fewest.

    The first `forward` ops compute the probability of the evidence, and the others its derivatives. If it would hold
    more than `cached_entries`, it computes again what is quicker to compute than to fetch.
    """
    best = program
    least = peak_entries(program)
    if least > cached_entries and forward < len(program.ops):
        dropped = _dropped(program, forward, int(cached_entries / _SEGMENTS_IN_CACHE), _PRODUCTS_A_FETCH)
        if sum(map(program.entries, dropped)) > _LEAST_SAVING * least:
            best = _computed_again(program, forward, dropped)
            least = peak_entries(best)
    total = int(stored_entries(program)[:forward].sum())
    for segments in _SEGMENTS if forward < len(program.ops) else ():
        if least <= most_entries:
            break
        candidate = _computed_again(program, forward, _dropped(program, forward, total // segments))
        peak = peak_entries(candidate)
        if peak < least:
            best = candidate
            least = peak
    return best


def stored_entries(program: TensorProgram) -> Ints:
    """Return the entries that each op stores for a row."""
    shared = TableLeaf | Indicators | SumRows
    entries = [0 if isinstance(op, shared) else min(program.size(op.axes), _BEYOND_REACH) for op in program.ops]
    return np.array(entries, np.int64)


def peak_entries(program: TensorProgram) -> int:
    """Return the most entries that are held at once, if each tensor is dropped after the last op that reads it."""
    last_use = list(range(len(program.ops)))
    for number, op in enumerate(program.ops):
        for operand in op.operands:
            last_use[operand] = number
    entries = stored_entries(program)
    freed = np.bincount(np.add(last_use, 1), entries, len(entries) + 1)[:-1]
    return int(np.cumsum(entries - freed).max())


def _dropped(program: TensorProgram, forward: int, segment_entries: int, most_terms: float = math.inf) -> set[int]:
    """Return the forward contractions that are not kept, none of whose results has more than so many terms.

    Regions are not computed again, so what they read is kept.
    """
    ports = set(program.ports)
    below = dict[int, int]()
    for number, op in program.contractions():
        entries = program.entries(number) + sum(below.get(operand, 0) for operand in op.operands)
        is_cheap = program.size(op.summed) <= most_terms
        if number < forward and number not in ports and entries <= segment_entries and is_cheap:
            below[number] = entries
    return set(below)


def _computed_again(program: TensorProgram, forward: int, dropped: set[int]) -> TensorProgram:
    rewriter = Rewriter(program)
    missing = set[int]()
    for number, op in enumerate(program.ops):
        if number == forward:
            missing = set(dropped)
        again = [operand for operand in op.operands if operand in missing and isinstance(op, Contraction | SumRows)]
        for tensor in again:
            missing.discard(tensor)
            again += [operand for operand in program.ops[tensor].operands if operand in missing]
        for tensor in sorted(set(again)):
            rewriter.copy(tensor)
        rewriter.copy(number)
    return rewriter.finish()
