"""Keep tiled tensors within the range of plain floats, by a power of two for a tensor and row.

A tensor's *drift* estimates how many powers of two it has moved away from 1, from the tables below it. Where that is
large, the tensor is multiplied by its `Scale`. The result is a product of all such factors, so they are taken out of
its logarithm, and they cancel from every ratio. The terms of a sum are first brought to the same scales.

Scaling by a power of two is exact. A poor estimate only costs time, since every row is still checked.
"""

import math
from dataclasses import replace

import numpy as np

from acir.ir.tensor.plan import Contraction, TableLeaf
from acir.ir.tensor.program import Add, Rewriter, Scale, ScaleRatio, TensorProgram

_LEAST_DRIFT = 2.0
"""Unlikely evidence moves a tensor further than its tables' entropy says, so each counts for at least so many bits."""

_CHEAP_WORK = 100
"""A scale is cheap once so many products have been made for each entry that it would multiply."""


def rescale(program: TensorProgram, range_bits: int) -> TensorProgram:
    """Return the program with scales, for a number format that holds so many powers of two on each side of 1."""
    rewriter = Rewriter(program)
    drift: list[float] = []
    work: list[int] = []
    scales: list[list[int]] = []
    for number, op in enumerate(program.ops):
        drift.append(_drift(op) if isinstance(op, TableLeaf) else sum(drift[operand] for operand in op.operands))
        work.append(sum(work[operand] for operand in op.operands))
        if isinstance(op, Add):
            scales.append(_add_at_one_scale(rewriter, number, op, [scales[operand] for operand in op.operands]))
            continue
        scales.append(_joined([scales[operand] for operand in op.operands if scales[operand]]))
        tensor = rewriter.copy(number)
        if not isinstance(op, Contraction):
            continue
        work[number] += op.products(program.sizes)
        is_cheap = work[number] >= _CHEAP_WORK * program.entries(number)
        if op.tiled and drift[number] > range_bits / (8 if is_cheap else 2):
            scale = rewriter.add(Scale((tensor,)))
            scaled = Contraction(scale, tensor, op.kept, (), tiled=True, live=op.live)
            rewriter.number[number] = rewriter.add(scaled)
            scales[number].append(scale)
            drift[number] = 0.0
            work[number] = 0
    return replace(rewriter.finish(), scales=tuple(scales[-1]))


def _add_at_one_scale(rewriter: Rewriter, number: int, op: Add, scales: list[list[int]]) -> list[int]:
    """Append a sum whose terms all have the scales of the one that had most, and return those."""
    common = max(scales, key=len)
    terms = []
    for operand, own in zip(op.operands, scales, strict=True):
        term = rewriter.number[operand]
        if common and own is not common:
            ratio = rewriter.add(ScaleRatio((*common, *own), len(common)))
            term = rewriter.add(Contraction(ratio, term, (), ()))
        terms.append(term)
    rewriter.number[number] = rewriter.add(Add(tuple(terms)))
    return common


def _joined(lists: list[list[int]]) -> list[int]:
    """Return the longest list, extended by the others, so that a long chain takes linear time."""
    longest = max(lists, key=len, default=[])
    for other in lists:
        if other is not longest:
            longest += other
    return longest


def _drift(table: TableLeaf) -> float:
    """Return the mean of the entries' logarithms, weighted by the entries. For a distribution, that is its entropy."""
    values = table.values[table.values > 0]
    if not len(values):
        return 0.0
    shares = values / values.max()
    return _LEAST_DRIFT + math.fabs(float(shares @ np.log2(values) / shares.sum()))
