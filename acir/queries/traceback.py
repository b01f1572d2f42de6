"""The queries that descend from the root to a state of every variable: MPE and marginal MAP.

The descent takes one term of each value that it meets, so it is linear in the size of one tree of the circuit.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from acir.codegen.numbers import Number
from acir.codegen.program import ResultLayout, columns_of
from acir.codegen.tasks import RowTask
from acir.codegen.writer import KernelWriter
from acir.ir import Property, TensorProgram, Variable
from acir.ir.kernel import Local, Type, Value
from acir.lowering.schedule import FIRST_INDICATOR, ONE, Schedule
from acir.passes.tensor.maximise import maximise
from acir.queries.base import Coverage, ProbabilityQuery, Targets
from acir.queries.rows import read_density, read_state
from acir.queries.terms import SparseTerms, Terms, TiledTerms
from acir.support.arrays import spans

LEAF = -1
"""Stands for the position of a slot's terms, where it has none."""


class Traceback(ProbabilityQuery):
    """A query whose result is a state for each column, or -1 for one that the descent does not reach."""

    result_type = Type.INT32
    descends = True
    takes_targets = False
    bytes_per_edge = 48

    def layout(
        self, program: TensorProgram, schedule: Schedule, columns: Sequence[Variable], targets: Targets
    ) -> ResultLayout:
        """Give each slot (its terms' position, pairs, scaled terms), or for an indicator (`LEAF`, column, state)."""
        states = np.diff(program.state_offsets)
        table = np.full((schedule.sparse_slots, 3), LEAF, np.int32)
        table[ONE] = LEAF, -1, 0
        leaves = table[FIRST_INDICATOR:][: states.sum()]
        leaves[:, 1] = np.repeat(columns_of(program, columns), states)
        leaves[:, 2] = spans(0 * states, states)
        values = schedule.values()
        slots = schedule.operands[values[:, 0]]
        values[:, 0] += 1
        table[slots] = values
        return ResultLayout(table.ravel(), len(columns))

    def closing(self, writer: KernelWriter) -> list[RowTask]:
        return [RowTask(1, self._descend)]

    def chosen_term(self, writer: KernelWriter, terms: Terms) -> Value:
        """Return the term to descend through: the largest."""
        code = writer.code
        numbers = writer.numbers
        best = code.local(terms.first)
        largest = writer.variable(numbers.constant(0.0), varying=False)

        def visit(term: Value, factors: tuple[Number, Number]) -> None:
            product = numbers.multiply(*factors)
            better = numbers.exceeds(product, writer.get(largest))
            writer.set(largest, numbers.choose(better, product, writer.get(largest)))
            code.set(best, code.select(better, term, code.get(best)))

        terms.each(visit)
        return code.get(best)

    def _descend(self, writer: KernelWriter, _: Value) -> None:
        code = writer.code
        root = code.entry(writer.outputs, 0)
        with writer.each_row() as (lane, row):
            row_start = row * writer.width
            with code.loop(0, writer.width) as column:
                code.store(writer.out, row_start + column, -1)
            depth = code.local(0)
            push = partial(_push, writer, depth)

            def through_sparse(slot: Value) -> None:
                first, second, third = code.record(writer.results, slot, 3)
                with code.when(first.equals(LEAF) & (second > -1)):
                    code.store(writer.out, row_start + second, third.convert(Type.INT32))
                with code.when(first > LEAF):
                    terms = SparseTerms(writer, slot, lane, row, first, second, third)
                    terms.follow(self.chosen_term(writer, terms), push)

            def through_tile(slot: Value) -> None:
                terms = TiledTerms(writer, slot, lane, row)
                with code.when(terms.count > 0):  # A scale has no terms.
                    terms.follow(self.chosen_term(writer, terms), push)

            with code.when(writer.numbers.exceeds(writer.load(root, lane), writer.numbers.constant(0.0))):
                push(root)
            with code.repeat_while(lambda: code.get(depth) > 0):
                code.set(depth, code.get(depth) - 1)
                slot = code.entry(writer.stack, writer.stack_index(code.get(depth)))
                if writer.tiles is None:
                    through_sparse(slot)
                else:
                    is_sparse = slot < writer.tiles.first_tiled_slot
                    code.switch(is_sparse, {1: partial(through_sparse, slot)}, partial(through_tile, slot))


class MaxProduct(Traceback):
    """The states of the circuit's largest term. That only approximates MPE, unless the circuit is deterministic."""

    name = "mpe"
    coverage = Coverage.ALL
    has_sums = False
    has_maxima = True

    def transform_tensors(self, program: TensorProgram, targets: Targets) -> TensorProgram:
        return maximise(program)

    def opening(self, writer: KernelWriter) -> list[RowTask]:
        return [
            RowTask(writer.input_count, read_state),
            RowTask(writer.real_count, partial(read_density, at_peak=True)),
        ]


class Mpe(MaxProduct):
    """The most probable state of all the variables together."""

    requires = Property.ALL


class MarginalMap(Traceback):
    """The most probable state of the targets. All the terms of a sum agree on them, so the descent may take any."""

    name = "map"
    takes_targets = True
    sums_before_maximising = True
    has_maxima = True

    def layout(
        self, program: TensorProgram, schedule: Schedule, columns: Sequence[Variable], targets: Targets
    ) -> ResultLayout:
        """After the slots' terms, say for each slot whether it is a maximum."""
        terms = super().layout(program, schedule, columns, targets)
        return ResultLayout(
            np.append(terms.table, np.isin(np.arange(schedule.sparse_slots), schedule.maxima)), terms.width
        )

    def maximises(self, writer: KernelWriter, at: Value) -> bool | Value:
        slots = writer.slot_count if writer.tiles is None else writer.tiles.first_tiled_slot
        return writer.code.entry(writer.results, slots * 3 + writer.code.entry(writer.operands, at))


def _push(writer: KernelWriter, depth: Local, slot: Value) -> None:
    writer.code.store(writer.stack, writer.stack_index(writer.code.get(depth)), slot.convert(Type.INT32))
    writer.code.set(depth, writer.code.get(depth) + 1)


MAX_PRODUCT = MaxProduct.instance()
MPE = Mpe.instance()
MARGINAL_MAP = MarginalMap.instance()
