"""Run a program on rows of evidence: pick kernels, share rows among threads, and redo doubtful rows."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acir.errors import TooLarge
from acir.lowering.generate import Variant, generate, stack_entries, table_arguments
from acir.lowering.numbers import NumberFormat, Plain, Wide
from acir.lowering.program import Program, Query
from acir.runtime import jit
from acir.runtime.evidence import Cases
from acir.support.arrays import Flags, Floats, Ints
from acir.support.units import format_bytes

_LANES, _MOST_LANES = 8, 16
_WIDEST_WORKSPACE = 4 << 20
"""Beyond this many bytes, 16 lanes lose more in the cache than they gain in shared table reads."""

_CHUNK_COST = 20_000_000
"""The work between two looks at Ctrl-C, in operations: some tens of milliseconds at most."""

_THREAD_COST = 1_000_000
"""The least work that repays starting a thread."""

_CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Results:
    """For each row, a log-probability and `Program.width` results."""

    log_prob: Floats
    out: NDArray[Any]


class Runner:
    """A program on the CPU. Any number of threads may call `run` at once."""

    def __init__(self, program: Program, threads: int, max_memory: int) -> None:
        self.program = program
        self._threads = threads
        self._room = max_memory - program.nbytes
        self._tables = table_arguments(program)
        self._addresses = [table.ctypes.data for table in self._tables]
        self._numbers: type[NumberFormat] = Plain if Plain.holds(program.schedule.scalars) else Wide
        self._idle: list[_Workspace] = []
        least = program.nbytes + Variant(program.query, Wide, 1).workspace_bytes(program)
        if least > max_memory:
            raise TooLarge(
                f"{program.query.value} needs {format_bytes(least)} to run, but the memory budget is "
                f"{format_bytes(max_memory)}. Raise max_memory (--max-memory), or name fewer targets."
            )

    @property
    def nbytes(self) -> int:
        """The memory held between calls."""
        return self.program.nbytes + sum(workspace.nbytes for workspace in self._idle)

    def workspace_bytes(self) -> int:
        """The scratch memory that each thread takes for a large batch."""
        return self._variant(self._numbers, _MOST_LANES, self._room).workspace_bytes(self.program)

    def run(self, cases: Cases) -> Results:
        """Answer every row."""
        results = self._allocate(cases.rows)
        threads, chunk = self._split(cases.rows)
        _share(range(0, cases.rows, chunk), threads, lambda rows: self._work(cases, results, rows, chunk, threads))
        return results

    def _split(self, rows: int) -> tuple[int, int]:
        """How many threads to use, and how many rows each takes at a time: whole blocks, and several turns each."""
        cost, block = self.program.cost, self._variant(self._numbers, rows, self._room)
        affordable = self._room // Variant(block.query, Wide, block.lanes).workspace_bytes(self.program)
        blocks = -(-rows // block.lanes)
        threads = max(min(self._threads, rows * cost // _THREAD_COST, blocks, affordable), 1)
        turn = min(_CHUNK_COST // (cost * block.lanes), blocks if threads == 1 else blocks // (4 * threads))
        return threads, max(turn, 1) * block.lanes

    def _work(self, cases: Cases, results: Results, starts: Iterator[int], chunk: int, threads: int) -> None:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(stack_entries(self.program))
        numbers, room = self._numbers, self._room // threads
        for start in starts:
            rows = slice(start, start + chunk)
            codes, part = cases.codes(rows), Results(results.log_prob[rows], results.out[rows])
            doubtful = self._call(self._variant(numbers, len(codes), room), codes, cases.weights, part, workspace)
            if count := int(np.count_nonzero(doubtful)):
                again = self._allocate(count)
                self._call(self._variant(Wide, count, room), codes[doubtful], cases.weights, again, workspace)
                part.log_prob[doubtful], part.out[doubtful] = again.log_prob, again.out
                if 4 * count > 3 * len(codes):  # A first attempt no longer pays.
                    numbers = Wide
        self._idle.append(workspace)

    def _variant(self, numbers: type[NumberFormat], rows: int, room: int) -> Variant:
        """The most lanes that pay, and that fit in `room` bytes."""
        most_room = min(room, _WIDEST_WORKSPACE) if numbers is Plain else 0
        for lanes, limit in ((_MOST_LANES, most_room), (_LANES, room)) if rows > 1 else ():
            variant = Variant(self.program.query, numbers, lanes)
            if variant.workspace_bytes(self.program) <= limit:
                return variant
        return Variant(self.program.query, numbers, 1)

    def _call(self, variant: Variant, codes: Ints, weights: Floats, results: Results, workspace: "_Workspace") -> Flags:
        doubtful = np.empty(len(codes), np.int32)
        buffers = (weights, results.log_prob, doubtful, results.out)
        scratch = workspace.addresses(variant.workspace_bytes(self.program))
        _kernel(variant)(codes.ctypes.data, len(codes), *(b.ctypes.data for b in buffers), *scratch, *self._addresses)
        return doubtful.astype(bool)

    def _allocate(self, rows: int) -> Results:
        dtype = np.int32 if self.program.query is Query.MPE else np.float64
        return Results(np.empty(rows), np.empty((rows, self.program.width), dtype))


class _Workspace:
    """Scratch memory for one thread, kept between calls because fresh pages cost more than a small batch."""

    def __init__(self, stack: int) -> None:
        self._stack = np.empty(stack, np.int32)
        self._slots = np.empty(0, np.uint8)
        self._addresses = 0, 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._stack.nbytes

    def addresses(self, size: int) -> tuple[int, int]:
        if len(self._slots) < size + _CACHE_LINE:
            self._slots = np.empty(size + _CACHE_LINE, np.uint8)
            self._addresses = -(-self._slots.ctypes.data // _CACHE_LINE) * _CACHE_LINE, self._stack.ctypes.data
        return self._addresses


@cache
def _kernel(variant: Variant) -> Callable[..., None]:
    return jit.load(generate(variant))


def _share(starts: range, threads: int, work: Callable[[Iterator[int]], None]) -> None:
    """Let `work` draw from `starts` on so many threads, this one included. An error or Ctrl-C stops them all."""
    if threads == 1:
        return work(iter(starts))
    remaining, lock, stop = iter(starts), threading.Lock(), threading.Event()

    def draw() -> int | None:
        with lock:
            return None if stop.is_set() else next(remaining, None)

    def worker() -> None:
        try:
            work(iter(draw, None))
        finally:
            stop.set()

    with ThreadPoolExecutor(threads - 1, "acir") as pool:
        try:
            helpers = [pool.submit(worker) for _ in range(threads - 1)]
            worker()
        finally:
            stop.set()
    for helper in helpers:
        helper.result()
