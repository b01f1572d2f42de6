"""Cover a contraction's live results with blocks.

Where few products are zero, the blocks are dense. Elsewhere the rows and the columns of each matrix are sorted by
their patterns of zeros and cut into tiles, and a tile lists only the terms in which one of its products is not zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acir.ir.tensor.plan import Axes
from acir.ir.tensor.sides import Sides
from acir.lowering.tiles.buffers import Placement
from acir.lowering.tiles.tables import BLOCK_FIELDS, Mode, Tiling
from acir.support.arrays import Flags, Ints, starts

_PANEL = 32
"""Outer axes of the rows or the columns join the batch, as long as this many are left. They then stay in the cache."""

_SHARED_PRODUCTS = 1 << 17
_MOST_PIECES = 256
"""A large step is cut into blocks of about `_SHARED_PRODUCTS`, for threads to share, but into no more than these."""

_BLOCK_COST = 40
"""A block of its own for a tile costs as much as this many products."""


@dataclass(frozen=True)
class Operands:
    """These are the placements of a contraction's left operand, its right one and its result."""

    left: Placement
    right: Placement
    result: Placement
    sides: Sides
    sizes: Sequence[int]
    mode: Mode

    def offsets(self, axes: Axes, from_start: bool = False) -> Ints:
        """Return the three offsets for each joint index of some axes: from each tensor's first entry, or the start."""
        placements = self.left, self.right, self.result
        offsets = np.array([[placement.first * from_start for placement in placements]], np.int64)
        for axis in axes:
            strides = [placement.strides.get(axis, 0) for placement in placements]
            offsets = (offsets[:, None] + np.arange(self.sizes[axis])[:, None] * strides).reshape(-1, 3)
        return offsets


@dataclass(frozen=True)
class Cover:
    """These flag the entries that a contraction's blocks read of each operand, and write of the result, by sides."""

    left: Flags
    right: Flags
    result: Flags


class Blocks:
    """This collects the blocks of all steps, and their lists of offsets."""

    def __init__(self, tiling: Tiling) -> None:
        self.tiling = tiling
        self._offsets: list[Ints] = [np.zeros((1, 3), np.int32)]  # The list that moves nothing.
        self._offset_count = 1
        self._step: list[Ints] = []

    def offsets(self) -> Ints:
        """Return the table of offsets."""
        return np.concatenate(self._offsets)

    def listed(self, offsets: Ints) -> tuple[int, int]:
        """Add a list of offsets, and return its first row and its count."""
        if len(offsets) == 1 and not offsets.any():
            return 0, 1
        self._offsets.append(offsets.astype(np.int32))
        self._offset_count += len(offsets)
        return self._offset_count - len(offsets), len(offsets)

    def finish_step(self) -> tuple[Ints, int, int]:
        """Return the blocks that have been added since the last call, with their numbers of tiles and of products."""
        records = np.concatenate([np.empty((0, BLOCK_FIELDS - 1), np.int64), *self._step])
        self._step = []
        _, tile_rows, tile_columns, _, batch, _, rows, _, columns, _, terms = records.T
        tiles = starts(batch * -(-rows // tile_rows) * -(-columns // tile_columns))
        products = int((batch * rows * columns * np.maximum(terms, 1)).sum())
        return np.column_stack([records, tiles[:-1]]).astype(np.int32), int(tiles[-1]), products

    def add_zeros(self, slots: Ints) -> None:
        """Add a block without terms, which sets these slots to zero."""
        if len(slots):
            columns = self.listed(slots[:, None] * np.array([0, 0, 1]))
            self._step.append(np.array([[Mode.SLOTS, 1, 1, 0, 1, 0, 1, *columns, 0, 0]]))

    def add_dense(self, operands: Operands) -> None:
        """Add blocks for every product of a contraction."""
        batch, rows, columns, summed = dense_loops(operands.sides, operands.sizes)
        lists = [self.listed(operands.offsets(batch, from_start=True))]
        lists += [self.listed(operands.offsets(side)) for side in (rows, columns, summed)]
        batch_count, row_count, column_count, terms = (count for _, count in lists)
        tile_rows = _even_tile(row_count, self.tiling.rows)
        tile_columns = _even_tile(column_count, self.tiling.columns) if operands.sides.columns else 1
        record = np.array([[operands.mode, tile_rows, tile_columns, *(field for each in lists for field in each)]])
        pieces = min(batch_count * row_count * column_count * terms // _SHARED_PRODUCTS, _MOST_PIECES)
        if pieces > 1 and operands.mode is not Mode.SUM_ROWS:
            record = _cut(record, 3, pieces, 1)
            record = _cut(record, 5, pieces // len(record), tile_rows)
            record = _cut(record, 7, pieces // len(record), 8 * tile_columns)
        self._step.append(record)

    def add_sparse(self, operands: Operands, left: Flags, right: Flags, result: Flags) -> Cover | None:
        """Add blocks for the flagged entries, which are by sides; or return None if dense ones would cost less."""
        tiling = self.tiling
        rows = _Groups(left & result.any(axis=2, keepdims=True), tiling.rows)
        columns = _Groups(right & result.transpose(0, 2, 1).any(axis=2, keepdims=True), tiling.columns)
        is_needed = columns.joined(rows.joined(result).transpose(0, 2, 1)).transpose(0, 2, 1)
        terms = rows.terms[:, :, None] & columns.terms[:, None]
        counts = terms.sum(axis=3) * is_needed
        batch, row_group, column_group = np.nonzero(counts)
        counts = counts[batch, row_group, column_group]
        row_counts = rows.counts[batch, row_group]
        column_counts = columns.counts[batch, column_group]
        cost = ((row_counts * column_counts + 2) * (counts + 3)).sum() + _BLOCK_COST * len(counts)
        if cost > result.size * (left.shape[2] + 3):
            return None

        own_terms = terms[batch, row_group, column_group]
        sides = operands.sides
        origins = operands.offsets(sides.batch, from_start=True)[:, None]  # These blocks have no batch of their own.
        row_lists = self._lists(rows, origins * np.array([1, 0, 1]) + operands.offsets(sides.rows))
        column_lists = self._lists(columns, origins * np.array([0, 1, 0]) + operands.offsets(sides.columns))
        fields: list[Any] = [operands.mode, row_counts, column_counts, 0, 1]
        fields += [row_lists[batch, row_group], row_counts, column_lists[batch, column_group], column_counts]
        fields += [self._term_lists(own_terms, operands.offsets(sides.summed)), counts]
        self._step.append(np.stack(np.broadcast_arrays(*fields), axis=1))

        is_tile = np.zeros(is_needed.shape, bool)
        is_tile[batch, row_group, column_group] = True
        terms &= is_tile[..., None]
        written = rows.spread(columns.spread(is_tile.transpose(0, 2, 1)).transpose(0, 2, 1))
        return Cover(rows.spread(np.asarray(terms.any(axis=2))), columns.spread(np.asarray(terms.any(axis=1))), written)

    def _lists(self, groups: "_Groups", offsets: Ints) -> Ints:
        """Add each group's list, from the offsets for each matrix and line. Return where each group's starts."""
        in_order = np.take_along_axis(offsets, groups.order[..., None], axis=1)
        first, _ = self.listed(in_order[np.arange(in_order.shape[1]) < groups.counts.sum(axis=1)[:, None]])
        return first + starts(groups.counts.ravel())[:-1].reshape(groups.counts.shape)

    def _term_lists(self, terms: Flags, offsets: Ints) -> Ints:
        """Add a list for each distinct row of flags, and return where each row's starts."""
        _, examples, which = np.unique(_keys(terms), return_index=True, return_inverse=True)
        first, _ = self.listed(offsets[np.nonzero(terms[examples])[1]])
        return first + starts(terms[examples].sum(axis=1))[which]


class _Groups:
    """This cuts the lines of each matrix into groups of like patterns. A line is a row or a column, with its terms."""

    def __init__(self, lines: Flags, most: int) -> None:
        batch, length, _ = lines.shape
        is_live = lines.any(axis=2)
        self.order = np.argsort(_keys(~lines), axis=1, kind="stable")  # Lines without terms come last.
        live_count = is_live.sum(axis=1)
        group_count = np.maximum(-(-live_count // most), 1)[:, None]
        bounds = np.minimum(np.arange(group_count.max() + 1), group_count) * live_count[:, None] // group_count
        self.counts = np.diff(bounds, axis=1)
        places = bounds[:, :-1, None] + np.minimum(np.arange(most), self.counts[..., None] - 1)
        self._batch = np.arange(batch)[:, None, None]
        self._members = self.order[self._batch, places]  # A group that is not full repeats its last line.
        self._length = length
        self.terms = self.joined(lines)

    def joined(self, flags: Flags) -> Flags:
        """Return for each group the flags that any of its lines has."""
        return np.asarray(flags[self._batch, self._members].any(axis=2) & (self.counts > 0)[..., None])

    def spread(self, flags: Flags) -> Flags:
        """Return for each line the flags of its group."""
        lines = np.zeros((len(flags), self._length, flags.shape[2]), bool)
        batch, group = np.nonzero(self.counts)
        lines[batch[:, None], self._members[batch, group]] = flags[batch, group][:, None]
        return lines


def dense_loops(sides: Sides, sizes: Sequence[int]) -> Sides:
    """Return the axes of a dense block's four lists, which are short where the axes allow that."""
    batch, rows, columns, summed = sides
    if not rows and not columns:  # The inner part of the batch is run through as columns, in tiles of one.
        outer = _outer(batch, sizes, _PANEL * _PANEL)
        return Sides(batch[:outer], (), batch[outer:], summed)
    outer_rows = _outer(rows, sizes, _PANEL)
    outer_columns = _outer(columns, sizes, _PANEL)
    return Sides(
        batch + columns[:outer_columns] + rows[:outer_rows], rows[outer_rows:], columns[outer_columns:], summed
    )


def _outer(axes: Axes, sizes: Sequence[int], least: int) -> int:
    """Return how many axes can go from the front, if the others must have so many joint indices."""
    inner = 1
    count = len(axes)
    while count and inner < least:
        count -= 1
        inner *= sizes[axes[count]]
    return count


def _even_tile(count: int, most: int) -> int:
    """Return the side of the fewest tiles that cover so many lines, made as even as they can be."""
    return -(-count // -(-count // most))


def _cut(records: Ints, field: int, pieces: int, unit: int) -> Ints:
    """Cut the list that starts at this field of each record into at most so many pieces, of whole units."""
    first, count = records[0, field : field + 2]
    units = -(-count // unit)
    pieces = max(min(pieces, units), 1)
    bounds = np.minimum(np.arange(pieces + 1) * units // pieces * unit, count)
    cut = np.repeat(records[:, None], pieces, axis=1)
    cut[..., field] = first + bounds[:-1]
    cut[..., field + 1] = np.diff(bounds)
    return cut.reshape(-1, records.shape[1])


def _keys(flags: Flags) -> NDArray[Any]:
    """Return a key for each stretch of flags along the last dimension, which sorts as the flags would."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=-1))
    if packed.shape[-1] > 8:
        return packed.view(f"V{packed.shape[-1]}")[..., 0]
    padded = np.zeros((*packed.shape[:-1], 8), np.uint8)
    padded[..., : packed.shape[-1]] = packed
    return padded.view(">u8")[..., 0].astype(np.uint64)
