"""Run the contractions around a large tensor slice by slice, so that it never leaves the cache.

A tensor that outgrows the cache costs a trip to memory for each op that touches it. Where such tensors follow each
other and share some axes, the ops that make and read them become a loop over those axes (`acir.ir.tensor.storage`).
Only a slice of each is then stored. This is loop fusion, and it adds no product to the forward pass.
"""

from dataclasses import replace
from typing import NamedTuple

from acir.ir.tensor.plan import Axes, Contraction
from acir.ir.tensor.program import Rewriter, Scale, TensorProgram

_LEAST_SLICES = 6
_MOST_SLICES = 32
"""More slices would leave too little of each step for threads to share."""

_MOST_MEMBERS = 64

_CACHED_COST = 0.25
"""An entry that is in the cache costs this share of one that is not."""

_LEAST_LIVE_SHARE = 0.5
"""A loop's contractions skip no zeros, so each of their tensors must have few."""


class _Loop(NamedTuple):
    """These contractions, sliced along these axes, load and store entries of so much `cost`."""

    members: tuple[int, ...]
    sliced: Axes
    cost: float


def slice_large(program: TensorProgram, cached_entries: float) -> TensorProgram:
    """Return a program that is written out, with loops around the tensors that have more than so many entries."""
    ending_at = {loop.members[-1]: loop for loop in _Fusion(program, cached_entries).loops()}
    if not ending_at:
        return program
    steps = dict(program.contractions())
    waiting = {member for loop in ending_at.values() for member in loop.members}
    rewriter = Rewriter(program)
    for number in range(len(program.ops)):
        if number in ending_at:
            for member in ending_at[number].members:
                rewriter.copy(member, replace(steps[member], sliced=ending_at[number].sliced))
        elif number not in waiting:
            rewriter.copy(number)
    return rewriter.finish()


class _Fusion:
    """This joins the loops on the two sides of each large tensor, wherever that lowers their cost."""

    def __init__(self, program: TensorProgram, cached_entries: float) -> None:
        self._program = program
        self._cached_entries = cached_entries

    def loops(self) -> list[_Loop]:
        program = self._program
        read_whole = {op.operands[0] for op in program.ops if isinstance(op, Scale)}
        large = {number for number, _ in program.contractions() if program.entries(number) > self._cached_entries}
        large -= read_whole
        ending_at = dict[int, _Loop]()
        for number, op in program.contractions():
            for operand in sorted(large.intersection(op.operands), key=program.entries, reverse=True):
                below, above = (ending_at.get(each) or self._priced((each,), ()) for each in (operand, number))
                members = tuple(sorted(below.members + above.members))
                joined = self._best(members) if self._is_dense(operand) and self._is_dense(number) else None
                if joined is not None and joined.cost < below.cost + above.cost:
                    ending_at.pop(operand, None)
                    ending_at[number] = joined
        return list(ending_at.values())

    def _is_dense(self, number: int) -> bool:
        ops = self._program.ops
        own = (ops[tensor] for tensor in (number, *ops[number].operands))
        patterns = (each.live for each in own if isinstance(each, Contraction) and each.live is not None)
        return all(pattern.mean() >= _LEAST_LIVE_SHARE for pattern in patterns)

    def _best(self, members: tuple[int, ...]) -> _Loop | None:
        """Take axes that all the inner tensors have, the cheapest first, until more would not pay."""
        program = self._program
        common = set.intersection(*(set(program.ops[member].axes) for member in members[:-1]))
        if len(members) > _MOST_MEMBERS or program.size(tuple(common)) < _LEAST_SLICES:
            return None
        best = self._priced(members, ())
        for axis in sorted(common, key=lambda axis: (self._priced(members, (axis,)).cost, axis)):
            more = self._priced(members, (*best.sliced, axis))
            is_cheap = program.size(more.sliced) <= _MOST_SLICES and more.cost <= 1.1 * best.cost
            if is_cheap or program.size(best.sliced) < _LEAST_SLICES:
                best = more
        return best

    def _priced(self, members: tuple[int, ...], sliced: Axes) -> _Loop:
        """A tensor that lacks a sliced axis is visited again for each index of it."""
        program = self._program
        cost = 0.0
        for member in members:
            for tensor in (member, *program.ops[member].operands):
                entries = program.entries(tensor)
                visits = program.size(tuple(axis for axis in sliced if axis not in program.ops[tensor].axes))
                is_cached = entries <= self._cached_entries or tensor in members[:-1]
                cost += entries * visits * (_CACHED_COST if is_cached else 1)
        return _Loop(members, sliced, cost)
