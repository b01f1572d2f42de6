"""Run one block of rows of a large program in waves, so that threads share its steps and Ctrl-C is prompt.

A wide step is a wave of its own, whose blocks are dealt out in shares. The thin steps between two wide ones are one
call. Each result is still computed by one tile, in one order, so an answer does not depend on the number of threads.
"""

import itertools

import numpy as np

from acir.backends.cpu.launching import CHUNK_COST
from acir.backends.cpu.mapping import vector_steps
from acir.lowering.schedule import Schedule
from acir.lowering.tiles.tables import WITH_BLOCKS
from acir.support.arrays import Ints

SHARE_COST = 100_000
"""The least work that repays handing it to a thread that is waiting, in operations."""

_SHARES_A_THREAD = 2


def waves_of(schedule: Schedule, lanes: int, threads: int) -> list[Ints]:
    """Return the `part` that each call of each wave takes, as `vector_kernel` explains it."""
    steps, costs = vector_steps(schedule)
    costs = costs * lanes
    kinds, first_blocks, last_blocks = steps.T[:3]
    for_threads = np.minimum(costs // SHARE_COST, _SHARES_A_THREAD * threads if threads > 1 else 1)
    shares = np.minimum(np.maximum(for_threads, costs // CHUNK_COST), last_blocks - first_blocks)
    shares = np.where(np.isin(kinds, WITH_BLOCKS), np.maximum(shares, 1), 1)
    is_wide = np.concatenate([[False], shares > 1, [False]])  # With the opening tasks and the closing ones.
    chunks = np.cumsum(np.concatenate([[0], costs, [0]])) // CHUNK_COST
    cuts = np.flatnonzero(is_wide[1:] | is_wide[:-1] | (chunks[1:] > chunks[:-1]))
    bounds = [-1, *cuts.tolist(), len(steps) + 1]
    waves: list[Ints] = []
    for first, last in itertools.pairwise(bounds):
        count = int(shares[first]) if is_wide[first + 1] else 1
        waves.append(np.array([[first, last, share, count] for share in range(count)], np.int32))
    return waves
