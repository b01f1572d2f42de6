"""Exports for a processor: a row at a time, or in vectors as the JIT runs them."""

from functools import partial
from typing import Any

from acir.backends.cpu.mapping import best_lanes, vector_kernel, vector_tables
from acir.backends.embedding import Embedding
from acir.codegen.numbers import NumberFormat
from acir.codegen.program import Program
from acir.ir.kernel import Buffer, Builder, Function, Linkage
from acir.lowering.schedule import FOR_ONE_THREAD, FOR_WIDE_REGISTERS
from acir.support.arrays import Floats

_CHUNK_BYTES, _LEAST_CHUNK, _MOST_CHUNK = 1 << 20, 64, 1024
_ANY_ROOM = 1 << 62


class RowByRow(Embedding):
    """A row at a time, in the least memory."""

    scheduling = FOR_ONE_THREAD

    def __init__(self, prefix: str, program: Program, weights: Floats) -> None:
        super().__init__(prefix, program, weights)
        self._tables = self.stored(vector_tables)
        self.slot_bytes = max(map(self.program.slot_bytes, program.formats))
        self.stack_bytes = 4 * self.program.stack_entries

    def kernel(self, numbers: type[NumberFormat], lanes: int = 1) -> Function:
        function = vector_kernel(self.program.query, numbers, lanes, self.program.tiling, only=self.program)
        return self.bound(function, f"{numbers.__name__.lower()}_{lanes}", self._tables)


class InVectors(RowByRow):
    """As the JIT runs them: a row in each lane, unless there is only one."""

    alignment = 64

    def __init__(self, prefix: str, program: Program, weights: Floats) -> None:
        super().__init__(prefix, program, weights)
        self._lanes = {numbers: best_lanes(self.program, numbers, _ANY_ROOM) for numbers in program.formats}
        self.slot_bytes = max(lanes * self.program.slot_bytes(numbers) for numbers, lanes in self._lanes.items())
        fitting = _CHUNK_BYTES // self.program.row_bytes // _LEAST_CHUNK * _LEAST_CHUNK
        self.chunk = min(max(fitting, _LEAST_CHUNK), _MOST_CHUNK)

    def kernel(self, numbers: type[NumberFormat], lanes: int = 1) -> Function:
        one, many = super().kernel(numbers), super().kernel(numbers, self._lanes[numbers])
        code = Builder(f"{self.prefix}_{numbers.__name__.lower()}", 1)
        given: list[Any] = [
            (code.buffer if isinstance(each, Buffer) else code.argument)(each.name, each.type) for each in one.arguments
        ]
        code.switch(given[1], {1: partial(code.call, one, *given)}, partial(code.call, many, *given))
        code.function.linkage = Linkage.PRIVATE
        return code.function


class InWideVectors(InVectors):
    """The same with larger tiles, for a processor that is known to have AVX-512."""

    scheduling = FOR_WIDE_REGISTERS
