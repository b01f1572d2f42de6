"""The stages from a tensor program to one that is ready for circuit passes, for any kind of model."""

import math
from functools import partial

from acir.codegen.numbers import Plain, Plain32
from acir.inference.build import Build, Stage
from acir.inference.machine import Machine
from acir.lowering.writeout import write_regions
from acir.passes.tensor.fold_tables import fold_tables
from acir.passes.tensor.partition import may_tile, partition
from acir.passes.tensor.rescale import rescale


def tensor_stages(machine: Machine | None) -> list[Stage]:
    """List the stages that tile a program for a machine, and write the rest out. Without one, nothing is tiled."""
    return [Stage("partition", partial(_partition, machine)), Stage.of("write out", write_regions)]


def _partition(machine: Machine | None, build: Build) -> Build:
    """If no contraction is worth tiling, the program stays as it was, and becomes the model's whole circuit."""
    if machine is None or not may_tile(build.ir) or not machine.budget.holds_tensors(build.ir):
        return build
    folded = build.then("fold tables", fold_tables(build.ir))
    program = partition(folded.ir, machine.budget.partition_limits(folded.ir))
    if not program.tiled_products:
        return build if machine.budget.written_size(build.ir)[1] <= machine.budget.limit else folded
    numbers = Plain32 if machine.precision == "float32" else Plain
    return folded.then("partition", program).then("rescale", rescale(program, round(-math.log2(numbers.FLOOR))))
