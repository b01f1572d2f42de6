"""Write the tables for a program's steps, once its tensors have their places.

Steps are written last to first, so that each knows which of its entries are read. One that is read but not computed is
set to zero, since its slot may still hold another tensor's number.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from acir.ir import TensorProgram
from acir.ir.analysis.patterns import Pattern, Patterns, either
from acir.ir.tensor.plan import Contraction, Indicators, TableLeaf
from acir.ir.tensor.program import ZERO, Region, RowShare, Scale, ScaleRatio, SumRows
from acir.ir.tensor.sides import Sides, ungrouped
from acir.lowering.tiles.blocks import Blocks, Cover, Operands
from acir.lowering.tiles.buffers import Placement, ordered_sides
from acir.lowering.tiles.tables import BLOCK_FIELDS, DESCENT_FIELDS, STEP_FIELDS, Mode, Step, Tiles, Tiling
from acir.support.arrays import Flags, Ints, starts

_LEAST_SKIPPED = 200
"""A contraction with fewer products gains too little from skipping zeros."""


class _Written(NamedTuple):
    """This is a step. A contraction has `blocks` in place of its range."""

    phase: int
    record: tuple[int, int, int, int]
    blocks: Ints = np.empty((0, BLOCK_FIELDS), np.int32)
    products: int = 1


def oriented(
    program: TensorProgram, placements: Sequence[Placement], op: Contraction | SumRows, tiling: Tiling
) -> tuple[int, int]:
    """Return the left and the right operand of the blocks. A table is on the left, or else the longer side is columns.

    If tiles have just one column, the longer side is rows.
    """
    first, second = op.operands[:2]
    if placements[first].in_scalars or placements[second].in_scalars:
        return (first, second) if placements[first].in_scalars else (second, first)
    sides = Sides.of(program.ops[first].axes, program.ops[second].axes, op.axes, op.summed)
    has_more_rows = program.size(sides.rows) > program.size(sides.columns)
    return (second, first) if has_more_rows == (tiling.columns > 1) else (first, second)


class StepWriter:
    """For a query that `descends`, every entry counts as read, since the descent looks at all the terms of a sum."""

    def __init__(self, program: TensorProgram, placements: Sequence[Placement], tiling: Tiling, descends: bool) -> None:
        self._program = program
        self._placements = placements
        self._tiling = tiling
        self._descends = descends
        self._blocks = Blocks(tiling)
        self._patterns = Patterns(program)
        self._read: dict[int, Pattern] = {}
        self._descents: list[tuple[int, ...]] = []

    def finish(self, ports: Mapping[int, Pattern], first_tiled_slot: int) -> Tiles:
        """Return the tables, given the entries that the regions read of each of the `ports`."""
        program = self._program
        self._read = dict(ports)
        self._live = self._patterns.live(ports)
        written = [step for step in map(self._step, reversed(range(len(program.ops) - 1))) if step is not None][::-1]
        steps = np.array([step.record for step in written], np.int32).reshape(-1, STEP_FIELDS)
        bounds = starts([len(step.blocks) for step in written])
        has_blocks = bounds[1:] > bounds[:-1]
        steps[has_blocks, 1:3] = np.stack([bounds[:-1], bounds[1:]], axis=1)[has_blocks]
        scales = self._scales(program.scales, len(program.scales))
        return Tiles(
            tiling=self._tiling,
            steps=steps,
            phases=np.array([step.phase for step in written], np.int64),
            products=np.array([step.products for step in written], np.int64),
            blocks=np.concatenate([np.empty((0, BLOCK_FIELDS), np.int32), *(step.blocks for step in written)]),
            offsets=self._blocks.offsets(),
            scales=scales,
            descents=np.array(sorted(self._descents), np.int32).reshape(-1, DESCENT_FIELDS),
            first_tiled_slot=first_tiled_slot,
        )

    def _step(self, number: int) -> _Written | None:
        op = self._program.ops[number]
        if isinstance(op, TableLeaf | Indicators):
            return None
        if isinstance(op, Scale | ScaleRatio | RowShare):
            return self._scalar_step(number, op)
        if isinstance(op, Region):
            self._fill(number, np.asarray(op.outputs != ZERO))
        else:
            assert isinstance(op, Contraction | SumRows)
            self._contract(number, op)
        blocks, tiles, products = self._blocks.finish_step()
        kind = Step.MAXIMISE if isinstance(op, Contraction) and op.maximises else Step.CONTRACT
        return _Written(number, (kind, 0, 0, tiles), blocks, products) if len(blocks) else None

    def _scalar_step(self, number: int, op: Scale | ScaleRatio | RowShare) -> _Written:
        target = self._placements[number].first
        self._descents += [(target, *[0] * (DESCENT_FIELDS - 1))] * self._descends
        if isinstance(op, ScaleRatio):
            return _Written(number, (Step.SCALE_RATIO, *self._scales(op.operands, op.above), target))
        (operand,) = op.operands
        self._read[operand] = None
        first = self._placements[operand].first
        entries = self._program.entries(operand)
        kind = Step.SCALE if isinstance(op, Scale) else Step.ROW_SHARE
        return _Written(number, (kind, first, first + entries, target), products=entries)

    def _scales(self, scales: Sequence[int], above: int) -> tuple[int, int]:
        """List some scales, the first so many with the power 1 and the others with -1, and return their range."""
        rows = [(self._placements[scale].first, 1 if place < above else -1, 0) for place, scale in enumerate(scales)]
        first, count = self._blocks.listed(np.array(rows, np.int64).reshape(-1, 3))
        return first, first + count

    def _contract(self, number: int, op: Contraction | SumRows) -> None:
        program = self._program
        left, right = oriented(program, self._placements, op, self._tiling)
        first, second = self._placements[left], self._placements[right]
        if isinstance(op, SumRows):
            mode = Mode.SUM_ROWS
            result = self._placements[op.operands[2]]
        else:
            mode = Mode.TABLE if first.in_scalars else Mode.SLOTS
            result = self._placements[number]
        operands = Operands(first, second, result, ordered_sides(program, op, first, second), program.sizes, mode)
        if self._descends:
            self._add_descent(operands)

        cover = self._skipping_zeros(number, op, left, right, operands)
        if cover is None:
            self._blocks.add_dense(operands)
            self._read[left] = self._read[right] = None
            return
        sides = operands.sides
        for tensor, read, own in ((left, cover.left, sides.left), (right, cover.right, sides.right)):
            pattern = ungrouped(read, program.ops[tensor].axes, own, program.sizes)
            self._read[tensor] = either(self._read[tensor], pattern) if tensor in self._read else pattern
        if mode is not Mode.SUM_ROWS:
            self._fill(number, ungrouped(cover.result, op.axes, sides.result, program.sizes))

    def _skipping_zeros(
        self, number: int, op: Contraction | SumRows, left: int, right: int, operands: Operands
    ) -> Cover | None:
        patterns = self._patterns
        live = self._live
        is_dense = live[left] is None and live[right] is None and live[number] is None
        if is_dense or self._program.size(op.axes + op.summed) < _LEAST_SKIPPED or not patterns.is_followed(op):
            return None
        sides = operands.sides
        return self._blocks.add_sparse(
            operands,
            patterns.flags(live[left], left, sides.left),
            patterns.flags(live[right], right, sides.right),
            patterns.flags(live[number], number, sides.result),
        )

    def _fill(self, number: int, computed: Flags) -> None:
        """Set the entries of a tensor that are read, but not computed, to zero."""
        read = None if self._descends else self._read.pop(number, np.zeros(computed.shape, bool))
        missing = ~computed if read is None else read & ~computed
        if missing.any():
            placement = self._placements[number]
            offsets = placement.offsets(self._program.ops[number].axes, self._program.sizes)
            self._blocks.add_zeros(np.sort(placement.first + offsets[missing.ravel()]))

    def _add_descent(self, operands: Operands) -> None:
        placements = operands.left, operands.right, operands.result
        axes = sorted(operands.result.strides, key=lambda axis: -operands.result.strides[axis])
        strides = [[each.strides.get(axis, 0) for each in placements] for axis in axes if operands.sizes[axis] > 1]
        digits = self._blocks.listed(np.array(strides, np.int64).reshape(-1, 3))
        terms = self._blocks.listed(operands.offsets(operands.sides.summed))
        firsts = operands.result.first, operands.left.first, operands.right.first
        self._descents.append((*firsts, operands.mode is Mode.TABLE, *digits, *terms))
