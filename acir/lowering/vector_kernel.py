"""The mapping for a CPU: one thread walks the schedule, with a row in each lane of a vector.

A last block of rows that is not full repeats its last row, so nothing needs a mask.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from acir.ir.kernel import Builder, Function, Type, Value
from acir.lowering.numbers import NumberFormat
from acir.lowering.program import Program, Query
from acir.lowering.stages import KERNEL_NAME, Count, Stage, Stages, common_tables
from acir.support.arrays import Floats, Ints


def vector_kernel(query: Query, numbers: type[NumberFormat], lanes: int) -> Function:
    """The kernel. It needs slots for `lanes` rows, and a stack for one."""
    return _Vectors(query, numbers, lanes).write()


def vector_tables(program: Program) -> list[Ints | Floats]:
    """A program as the kernel takes it."""
    return [*common_tables(program), program.schedule.runs]


class _Vectors(Stages):
    def __init__(self, query: Query, numbers: type[NumberFormat], lanes: int) -> None:
        super().__init__(Builder(KERNEL_NAME, lanes), query, numbers)
        self.lanes = lanes
        self.runs = self.code.buffer("runs", Type.INT32)

    def write(self) -> Function:
        code = self.code
        with code.loop(0, self.rows, self.lanes) as self.first_row:
            row = code.lane() + self.first_row
            self.row = code.select(row < self.rows, row, self.rows - 1)
            self.numbers.begin_rows()
            self._run(self.opening)
            self._evaluate()
            self._run(self.closing)
            code.scatter(self.doubtful, self.row, self.numbers.doubtful().convert(Type.INT32))
        return code.function

    def slot_index(self, element: Value) -> Value:
        return element * self.lanes

    def stack_index(self, depth: Value) -> Value:
        return depth

    @contextmanager
    def each_row(self) -> Iterator[tuple[Value, Value]]:
        remaining = self.rows - self.first_row
        with self.code.loop(0, self.code.select(remaining < self.lanes, remaining, self.lanes)) as lane:
            yield lane, self.first_row + lane

    def _run(self, stages: list[Stage]) -> None:
        for stage in stages:
            with self.code.loop(0, stage.items) as item:
                stage.write(item)

    def _evaluate(self) -> None:
        code = self.code
        position = code.local(0)
        with code.loop(0, self.run_count) as run:
            pairs, scaled, count = self.record(self.runs, run, 3)
            start = code.get(position)
            stop = start + ((pairs + scaled) * 2 + 1) * count
            code.set(position, stop)

            def write_run(pairs: Count, scaled: Count) -> None:
                with code.loop(start, stop, (pairs + scaled) * 2 + 1) as at:
                    self.compute(at, pairs, scaled)

            self.by_shape(pairs, scaled, write_run)
