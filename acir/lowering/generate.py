"""Write the kernel that runs programs of one query, in one number format.

A kernel knows nothing of any model: its tables are arguments, so one piece of machine code serves them all. For each
block of rows it turns evidence into indicators, walks the schedule, and writes results. A last block that is not full
repeats its last row, so nothing needs a mask.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from acir.ir.kernel import Buffer, Builder, Function, Local, Operand, Type, Value
from acir.lowering.numbers import Number, NumberFormat
from acir.lowering.program import LEAF, Program, Query
from acir.lowering.schedule import ONE
from acir.support.arrays import Floats, Ints

_UNROLLED_TERMS = 4
"""Values with up to this many terms get a loop of their own, without an inner loop."""


@dataclass(frozen=True)
class Variant:
    """All that a kernel's code depends on."""

    query: Query
    numbers: type[NumberFormat]
    lanes: int

    def workspace_bytes(self, program: Program) -> int:
        """The scratch memory for the slots of one call."""
        return program.schedule.slots * self.numbers.parts * self.lanes * 8


def generate(variant: Variant) -> Function:
    """The kernel. Its arguments are those of a call, then `table_arguments`:

    - `codes`, `rows`: the evidence, one int32 state a column, or -1;
    - `weights`: a float64 for each state of each column, which multiplies its indicator in every row;
    - `log_prob`, `doubtful`, `out`: a float64, an int32 flag and `Program.width` results for each row. A flagged row
      must be computed again in a wider format;
    - `slots`, `stack`: scratch memory, of `Variant.workspace_bytes` and of `stack_entries` int32s.
    """
    return _Kernel(variant).write()


def table_arguments(program: Program) -> list[Ints | Floats]:
    """A program as a kernel takes it."""
    steps = program.schedule
    counts = np.array([len(program.inputs), len(steps.runs), len(program.results), program.columns, program.width])
    return [
        counts.astype(np.int32),
        program.inputs,
        steps.runs,
        steps.operands,
        steps.scalars,
        steps.outputs,
        program.results,
    ]


def stack_entries(program: Program) -> int:
    """A traceback holds at most one slot for each layer, and the two operands of the last."""
    return program.schedule.layers + 2


class _Kernel:
    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.code = code = Builder("acir_kernel", variant.lanes)
        self.numbers = variant.numbers(code)
        self.codes, self.rows = code.buffer("codes", Type.INT32), code.argument("rows")
        self.weights = code.buffer("weights", Type.FLOAT64)
        self.log_prob, self.doubtful = code.buffer("log_prob", Type.FLOAT64), code.buffer("doubtful", Type.INT32)
        self.out = code.buffer("out", Type.INT32 if variant.query is Query.MPE else Type.FLOAT64)
        self.slots, self.stack = code.buffer("slots", Type.FLOAT64), code.buffer("stack", Type.INT32)
        counts, self.inputs, self.runs, self.operands = (
            code.buffer(name, Type.INT32) for name in ("counts", "inputs", "runs", "operands")
        )
        self.scalars = code.buffer("scalars", Type.FLOAT64)
        self.outputs, self.results = code.buffer("outputs", Type.INT32), code.buffer("results", Type.INT32)
        self.input_count, self.run_count, self.result_count, self.columns, self.width = self._record(counts, 0, 5)

    def write(self) -> Function:
        code, numbers = self.code, self.numbers
        with code.loop(0, self.rows, self.variant.lanes) as first_row:
            row = code.lane() + first_row
            row = code.select(row < self.rows, row, self.rows - 1)
            numbers.begin_rows()
            self._encode(row)
            self._evaluate()
            root = self._entry(self.outputs, 0)
            code.scatter(self.log_prob, row, numbers.log(self._load(root)))
            if self.variant.query is Query.MARGINALS:
                self._normalise(row)
            code.scatter(self.doubtful, row, numbers.doubtful().convert(Type.INT32))
            if self.variant.query is Query.MPE:
                self._trace_back(first_row, root)
        return code.function

    def _encode(self, row: Value) -> None:
        code = self.code
        self._store(code.literal(ONE, Type.INT64), self.numbers.constant(1.0))
        row_start = row * self.columns
        with code.loop(0, self.input_count) as variable:
            column, first_weight, first_slot, states = self._record(self.inputs, variable, 4)
            observed = code.gather(self.codes, row_start, column).convert(Type.INT64)
            unobserved = observed < 0
            with code.loop(0, states) as state:
                weight = code.load(self.weights, first_weight + state)
                indicator = code.select(unobserved | observed.equals(state), weight, 0.0)
                self._store(first_slot + state, self.numbers.lift(indicator))

    def _evaluate(self) -> None:
        code = self.code
        position = code.local(0)
        # The wide format is bound by its arithmetic, so unrolling would only cost compile time.
        limit = _UNROLLED_TERMS if self.numbers.parts == 1 else 0
        shapes = [(pairs, terms - pairs) for terms in range(1, limit + 1) for pairs in range(terms + 1)]
        with code.loop(0, self.run_count) as run:
            pairs, scaled, count = self._record(self.runs, run, 3)
            start, stride = code.get(position), (pairs + scaled) * 2 + 1
            stop = start + stride * count
            code.set(position, stop)
            cases: dict[int, Callable[[], None]] = {
                p * (limit + 1) + s: partial(self._unrolled_run, start, stop, p, s) for p, s in shapes
            }
            key = code.select(pairs + scaled > limit, -1, pairs * (limit + 1) + scaled)
            code.switch(key, cases, partial(self._general_run, start, stop, pairs, stride))

    def _unrolled_run(self, start: Value, stop: Value, pairs: int, scaled: int) -> None:
        with self.code.loop(start, stop, 1 + 2 * (pairs + scaled)) as at:
            total = None
            for term in range(pairs + scaled):
                total = self._accumulate(total, *self._factors(at + (1 + 2 * term), term < pairs))
            assert total is not None
            self._store(self._entry(self.operands, at), total)

    def _general_run(self, start: Value, stop: Value, pairs: Value, stride: Value) -> None:
        code = self.code
        with code.loop(start, stop, stride) as at:
            total = self._variable(self.numbers.constant(0.0), varying=True)
            middle = at + 1 + pairs * 2
            for first, last, is_pair in ((at + 1, middle, True), (middle, at + stride, False)):
                with code.loop(first, last, 2) as term:
                    self._set(total, self._accumulate(self._get(total), *self._factors(term, is_pair)))
            self._store(self._entry(self.operands, at), self._get(total))

    def _accumulate(self, total: Number | None, left: Number, right: Number) -> Number:
        numbers = self.numbers
        if self.variant.query is not Query.MPE:
            return numbers.multiply(left, right) if total is None else numbers.multiply_add(left, right, total)
        # Starting from zero drops a NaN at once. That is right: it is an overflow times an exact zero.
        best, product = total or numbers.constant(0.0), numbers.multiply(left, right)
        return numbers.choose(numbers.exceeds(product, best), product, best)

    def _normalise(self, row: Value) -> None:
        """A state's joint probability is its indicator times the derivative by it.

        Dividing by their sum, not by the root, makes an observed state exactly 1.
        """
        code, numbers = self.code, self.numbers
        row_start = row * self.width
        with code.loop(0, self.result_count) as target:
            first_slot, first_output, states = self._record(self.results, target, 3)

            def factors(state: Value) -> tuple[Number, Number]:
                return self._load(first_slot + state), self._load(self._entry(self.outputs, first_output + state + 1))

            total = self._variable(numbers.constant(0.0), varying=True)
            with code.loop(0, states) as state:
                self._set(total, numbers.multiply_add(*factors(state), self._get(total)))
            with code.loop(0, states) as state:
                posterior = numbers.ratio(numbers.multiply(*factors(state)), self._get(total))
                code.scatter(self.out, row_start, posterior, first_output + state)

    def _trace_back(self, first_row: Value, root: Value) -> None:
        """For each row, descend from the root through the best term of each value, down to its indicators."""
        code, numbers, lanes = self.code, self.numbers, self.variant.lanes
        remaining = self.rows - first_row
        with code.loop(0, code.select(remaining < lanes, remaining, lanes)) as lane:
            row_start = (first_row + lane) * self.width
            with code.loop(0, self.width) as column:
                code.store(self.out, row_start + column, -1)
            depth = code.local(numbers.exceeds(self._load(root, lane), numbers.constant(0.0)).convert(Type.INT64))
            code.store(self.stack, 0, root.convert(Type.INT32))
            with code.repeat_while(lambda: code.get(depth) > 0):
                code.set(depth, code.get(depth) - 1)
                first, second, third = self._record(self.results, self._entry(self.stack, code.get(depth)), 3)
                with code.when(first.equals(LEAF) & (second > -1)):
                    code.store(self.out, row_start + second, third.convert(Type.INT32))
                with code.when(first > LEAF):
                    middle = first + second * 2
                    best = self._best_term(first, middle, middle + third * 2, lane)
                    self._push(depth, best + 1)
                    with code.when(best < middle):
                        self._push(depth, best)

    def _best_term(self, first: Value, middle: Value, last: Value, lane: Value) -> Value:
        code, numbers = self.code, self.numbers
        best, largest = code.local(first), self._variable(numbers.constant(0.0), varying=False)
        for start, stop, is_pair in ((first, middle, True), (middle, last, False)):
            with code.loop(start, stop, 2) as term:
                product = numbers.multiply(*self._factors(term, is_pair, lane))
                better = numbers.exceeds(product, self._get(largest))
                self._set(largest, numbers.choose(better, product, self._get(largest)))
                code.set(best, code.select(better, term, code.get(best)))
        return code.get(best)

    def _push(self, depth: Local, operand: Value) -> None:
        self.code.store(self.stack, self.code.get(depth), self.code.load(self.operands, operand))
        self.code.set(depth, self.code.get(depth) + 1)

    def _factors(self, at: Value, is_pair: bool, lane: Value | None = None) -> tuple[Number, Number]:
        left, right = self._entry(self.operands, at), self._entry(self.operands, at + 1)
        first = self._load(left, lane) if is_pair else self.numbers.lift(self.code.load(self.scalars, left))
        return first, self._load(right, lane)

    def _entry(self, table: Buffer, index: Operand) -> Value:
        return self.code.load(table, index).convert(Type.INT64)

    def _record(self, table: Buffer, row: Operand, fields: int) -> list[Value]:
        return [self._entry(table, row * fields + field) for field in range(fields)]

    def _addresses(self, slot: Value) -> list[Value]:
        lanes, parts = self.variant.lanes, self.numbers.parts
        return [slot * (lanes * parts) + lanes * part for part in range(parts)]

    def _load(self, slot: Value, lane: Value | None = None) -> Number:
        """A slot's value in every lane, or in one."""
        if lane is None:
            return tuple(self.code.load(self.slots, address, varying=True) for address in self._addresses(slot))
        return tuple(self.code.load(self.slots, address + lane) for address in self._addresses(slot))

    def _store(self, slot: Value, number: Number) -> None:
        for address, part in zip(self._addresses(slot), self.numbers.settle(number), strict=True):
            self.code.store(self.slots, address, part, varying=True)

    def _variable(self, initial: Number, varying: bool) -> list[Local]:
        return [self.code.local(part, Type.FLOAT64, varying) for part in initial]

    def _get(self, variable: list[Local]) -> Number:
        return tuple(map(self.code.get, variable))

    def _set(self, variable: list[Local], number: Number) -> None:
        for local, part in zip(variable, number, strict=True):
            self.code.set(local, part)
