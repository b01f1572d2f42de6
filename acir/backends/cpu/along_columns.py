"""Compute a block for a single row of evidence, with the lanes of a vector along its columns.

One row has no others to fill the lanes with. So the right operand is loaded as a vector, or gathered where its columns
do not lie side by side, and each such vector serves up to eight rows of the left operand.
"""

from collections.abc import Callable
from functools import cache, partial

from acir.codegen.numbers import Number, NumberFormat
from acir.codegen.tiles import LEFT, RESULT, RIGHT, Block
from acir.ir.kernel import Builder, Function, Linkage, Local, Operand, Type, Value
from acir.lowering.tiles.tables import Mode

LANES = 8
"""The narrowest vectors that a kernel uses have so many lanes."""

_HEIGHTS = (2, 4, 8)


@cache
def along_columns(numbers: type[NumberFormat], maximising: bool, maximises_sums: bool) -> Function:
    """Return a function of `slots`, `scalars`, `offsets`, `blocks`, a block's number and where its tensors start.

    Its last argument is 1 to add to the results. It returns whether the row must be computed again.
    """
    return _Columns(numbers, maximising, maximises_sums).write()


class _Columns:
    """A last vector or tile that is not full repeats its last column or row, so nothing needs a mask."""

    def __init__(self, numbers: type[NumberFormat], maximising: bool, maximises_sums: bool) -> None:
        self._code = code = Builder("acir_maximise_columns" if maximising else "acir_sum_columns", LANES)
        self._numbers = numbers(code)
        self._numbers.maximises_sums = maximises_sums
        self._maximising = maximising
        self._slots = code.buffer("slots", numbers.type)
        self._scalars = code.buffer("scalars", Type.FLOAT64)
        self._offsets = code.buffer("offsets", Type.INT32)
        self._block = Block.read(code, code.buffer("blocks", Type.INT32), code.argument("block"))
        self._starts = [code.argument(name) for name in ("left", "right", "result")]
        self._adds = code.argument("adds")

    def write(self) -> Function:
        code = self._code
        block = self._block
        self._numbers.begin_rows()
        with code.loop(block.batch.first, block.batch.last) as batch:
            self._origin = [start + self._offset(batch, column) for column, start in enumerate(self._starts)]
            with code.loop(block.columns.first, block.columns.last, LANES) as column:
                self._rights = self._lanes(column, RIGHT)
                self._results = self._lanes(column, RESULT)
                with code.loop(block.rows.first, block.rows.last, _HEIGHTS[-1]) as row:
                    cases = {pairs: partial(self._tile, row, height) for pairs, height in enumerate(_HEIGHTS[:-1], 1)}
                    code.switch((block.rows.last - row + 1) >> 1, cases, partial(self._tile, row, _HEIGHTS[-1]))
        flags = self._numbers.needs_recompute()
        code.function.result = (code.ballot(flags) > 0 if flags.varying else flags).convert(Type.INT32)
        code.function.linkage = Linkage.PRIVATE
        return code.function

    def _offset(self, row: Operand, column: int) -> Value:
        return self._code.entry(self._offsets, row * 3 + column)

    def _lanes(self, first_column: Value, which: int) -> tuple[Value, Value, Value]:
        """Return where each lane's number starts, the first lane's slot, and whether the others follow that one."""
        code = self._code
        columns = code.minimum(code.lane() + first_column, self._block.columns.last - 1)
        slots = code.gather(self._offsets, columns * 3, which).convert(Type.INT64) + self._origin[which]
        first = self._offset(first_column, which) + self._origin[which]
        is_run = code.ballot(slots.equals(code.lane() + first)).equals((1 << LANES) - 1)
        return slots * self._numbers.parts, first, is_run

    def _tile(self, first_row: Value, height: int) -> None:
        code = self._code
        rows = [code.minimum(first_row + down, self._block.rows.last - 1) for down in range(height)]
        lefts = [self._origin[LEFT] + self._offset(row, LEFT) for row in rows]
        zero = self._numbers.constant(0.0)
        totals = [[code.local(part, part.type, varying=True) for part in zero] for _ in rows]
        places = [self._offset(row, RESULT) for row in rows]
        starts, first, _ = self._results
        with code.when(self._adds > 0):
            for place, total in zip(places, totals, strict=True):
                for index, local in enumerate(total):
                    code.set(local, code.gather(self._slots, starts, place * len(total) + index))

        def add_terms(is_run: bool) -> None:
            in_mode = partial(self._add_terms, lefts, totals, is_run)
            code.switch(self._block.mode, {int(Mode.TABLE): partial(in_mode, True)}, partial(in_mode, False))

        self._by_layout(self._rights[2], add_terms)
        with self._numbers.checked_together():
            numbers = [self._numbers.normalise_for_store(tuple(map(code.get, total))) for total in totals]

        def store(is_run: bool) -> None:
            for place, number in zip(places, numbers, strict=True):
                for index, part in enumerate(number):
                    if is_run:
                        code.store(self._slots, first + place, part, varying=True)
                    else:
                        code.scatter(self._slots, starts, part, place * len(number) + index)

        self._by_layout(self._results[2], store)

    def _by_layout(self, is_run: Value, write: Callable[[bool], None]) -> None:
        """Call `write` for lanes that follow each other, and for others. The parts of a number lie side by side."""
        if self._numbers.parts == 1:
            self._code.switch(is_run, {1: partial(write, True)}, partial(write, False))
        else:
            write(False)

    def _add_terms(self, lefts: list[Value], totals: list[list[Local]], is_run: bool, is_table: bool) -> None:
        code = self._code
        parts = self._numbers.parts
        starts, first, _ = self._rights
        with code.loop(self._block.terms.first, self._block.terms.last) as term:
            left_offset = self._offset(term, LEFT)
            right_offset = self._offset(term, RIGHT)
            right: Number
            if is_run:
                right = (code.load(self._slots, first + right_offset, varying=True),)
            else:
                right = tuple(code.gather(self._slots, starts, right_offset * parts + part) for part in range(parts))
            for index, total in zip(lefts, totals, strict=True):
                if is_table:
                    left = self._numbers.lift(code.load(self._scalars, index, beyond=left_offset))
                else:
                    beyond = left_offset * parts
                    left = tuple(code.load(self._slots, index * parts + part, beyond=beyond) for part in range(parts))
                number = self._numbers.accumulate(tuple(map(code.get, total)), left, right, self._maximising)
                for local, part in zip(total, number, strict=True):
                    code.set(local, part)
