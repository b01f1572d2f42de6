"""Turn a program for the probability of evidence into one for its largest term."""

from dataclasses import replace

from acir.ir.tensor.plan import Contraction
from acir.ir.tensor.program import TensorProgram
from acir.passes.circuit.sum_to_max import SumToMax


def maximise(program: TensorProgram) -> TensorProgram:
    """Return the program with a maximum in place of every sum."""
    ops = tuple(replace(op, maximises=True) if isinstance(op, Contraction) else op for op in program.ops)
    return replace(program, ops=ops, circuit=SumToMax().run(program.circuit))
