"""Compute some forward tensors again on the way back, where keeping them all would not fit.

This is checkpointing (Griewank and Walther, "Evaluating derivatives", chapter 12). The tree of tiled contractions is
cut into segments of about one size. Only a segment's top is kept, and the rest is computed again when its first
adjoint needs it. That adds at most one forward pass.

The same pays for speed where a block of rows outgrows the cache, since a product is much cheaper than a trip to memory.
"""

import math
from dataclasses import replace

from acir.ir.tensor.plan import Contraction
from acir.ir.tensor.program import Rewriter, SumRows, TensorProgram
from acir.ir.tensor.storage import Storage, peak_entries

_SEGMENTS = (2, 4, 8, 16, 32, 64, 128, 256)

_SEGMENTS_IN_CACHE = 3
_PRODUCTS_A_FETCH = 32
"""Writing an entry to memory and fetching it later takes about as long as this many products."""
_LEAST_SAVING = 0.2


def recompute(program: TensorProgram, forward: int, most_entries: int, cached_entries: float) -> TensorProgram:
    """Return a program that holds at most `most_entries` at once, or else the one that holds fewest.

    The first `forward` ops compute the probability of the evidence, and the others its derivatives. If it would hold
    more than `cached_entries`, it computes again what is quicker to compute than to fetch.
    """
    if forward == len(program.ops):
        return program
    storage = Storage(replace(program, ops=program.ops[:forward]))
    best = _computed_again(program, forward, storage.inner) if storage.inner else program
    least = peak_entries(best)
    if least > cached_entries:
        dropped = _dropped(program, storage, int(cached_entries / _SEGMENTS_IN_CACHE), _PRODUCTS_A_FETCH)
        if sum(map(program.entries, dropped - storage.inner)) > _LEAST_SAVING * least:
            best = _computed_again(program, forward, dropped)
            least = peak_entries(best)
    for segments in _SEGMENTS:
        if least <= most_entries:
            break
        candidate = _computed_again(program, forward, _dropped(program, storage, storage.entries().sum() // segments))
        peak = peak_entries(candidate)
        if peak < least:
            best = candidate
            least = peak
    return best


def _dropped(program: TensorProgram, forward: Storage, segment_entries: int, most_terms: float = math.inf) -> set[int]:
    """Return the `forward` contractions that are not kept: a loop's inner tensors, and others with up to so many terms.

    Regions are not computed again, so what they read is kept. So is what enters or leaves a loop, which it would split.
    """
    steps = [(number, op) for number, op in program.contractions() if number < len(forward.loop_of)]
    kept = {*program.ports, *(each for number, op in steps if op.sliced for each in (number, *op.operands))}
    below = dict[int, int]()
    for number, op in steps:
        entries = program.entries(number) + sum(below.get(operand, 0) for operand in op.operands)
        if number not in kept and entries <= segment_entries and program.size(op.summed) <= most_terms:
            below[number] = entries
    return forward.inner.union(below)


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
