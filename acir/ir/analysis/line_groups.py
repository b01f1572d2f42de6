"""Group the rows or the columns of sparse matrices by their patterns of zeros, as the sides of tiles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acir.support.arrays import Flags


class LineGroups:
    """This cuts the lines of each matrix into groups of like patterns. A line is a row or a column, with its terms."""

    def __init__(self, lines: Flags, most: int) -> None:
        batch, length, _ = lines.shape
        is_live = lines.any(axis=2)
        self.order = np.argsort(sort_keys(~lines), axis=1, kind="stable")  # Lines without terms come last.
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


def sort_keys(flags: Flags) -> NDArray[Any]:
    """Return a key for each stretch of flags along the last dimension, which sorts as the flags would."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=-1))
    if packed.shape[-1] > 8:
        return packed.view(f"V{packed.shape[-1]}")[..., 0]
    padded = np.zeros((*packed.shape[:-1], 8), np.uint8)
    padded[..., : packed.shape[-1]] = packed
    return padded.view(">u8")[..., 0].astype(np.uint64)
