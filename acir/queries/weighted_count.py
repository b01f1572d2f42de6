"""Weighted model counts, with their derivatives by the weights of the targets' literals.

A row holds a weight for every state, of either sign. Its first result is the count, and the others are derivatives.
"""

from collections.abc import Sequence
from functools import partial

from acir.codegen.program import ResultLayout
from acir.codegen.tasks import RowTask
from acir.codegen.writer import KernelWriter
from acir.ir import Circuit, TensorProgram, Variable
from acir.lowering.schedule import Schedule
from acir.passes import Differentiate
from acir.queries.base import Query, Targets, report_outputs, report_root
from acir.queries.marginals import derivative_layout
from acir.queries.ratios import RatiosByWeights


class LogWeightedCount(RatiosByWeights):
    """The count, and the derivatives of its logarithm."""

    name = "log_weighted_count"
    requires = Query.requires
    counts_models = True
    takes_targets = True
    bytes_per_edge = Query.bytes_per_edge

    def transform(self, circuit: Circuit, targets: Targets) -> Circuit:
        return Differentiate(targets).append(circuit)

    def layout(
        self, program: TensorProgram, schedule: Schedule, columns: Sequence[Variable], targets: Targets
    ) -> ResultLayout:
        derivatives = derivative_layout(program, targets)
        return ResultLayout(derivatives.table, 1 + derivatives.width)


class WeightedCount(LogWeightedCount):
    """The count, and its own derivatives."""

    name = "weighted_count"

    def closing(self, writer: KernelWriter) -> list[RowTask]:
        return [RowTask(1, report_root), RowTask(writer.result_count, partial(report_outputs, divided=False))]


WEIGHTED_COUNT = WeightedCount.instance()
LOG_WEIGHTED_COUNT = LogWeightedCount.instance()
