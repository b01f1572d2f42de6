"""Compute a block for a single row of evidence, with the lanes of a vector along its columns.

One row has no others to fill the lanes with. So the right operand is loaded as a vector, or gathered where its columns
do not lie side by side, and each such vector serves up to eight rows of the left operand.
"""

from functools import partial

from acir.codegen.numbers import Plain
from acir.codegen.tiles import LEFT, RESULT, RIGHT, Block, smaller
from acir.ir.kernel import Builder, Function, Linkage, Local, Operand, Type, Value
from acir.lowering.tiles.tables import Mode

LANES = 8
_HEIGHTS = (2, 4, 8)


def along_columns(numbers: type[Plain], maximising: bool) -> Function:
    """Return a function of `slots`, `scalars`, `offsets`, `blocks`, a block's number and where its tensors start.

    The function returns whether the row must be computed again.
    """
    return _Columns(numbers, maximising).write()


class _Columns:
    """A last vector or tile that is not full repeats its last column or row, so nothing needs a mask."""

    def __init__(self, numbers: type[Plain], maximising: bool) -> None:
        self._code = code = Builder("acir_maximise_columns" if maximising else "acir_sum_columns", LANES)
        self._numbers = numbers(code)
        self._maximising = maximising
        self._slots = code.buffer("slots", numbers.type)
        self._scalars = code.buffer("scalars", Type.FLOAT64)
        self._offsets = code.buffer("offsets", Type.INT32)
        self._block = Block.read(code, code.buffer("blocks", Type.INT32), code.argument("block"))
        self._starts = [code.argument(name) for name in ("left", "right", "result")]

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
        code.function.result = (code.ballot(self._numbers.needs_recompute()) > 0).convert(Type.INT32)
        code.function.linkage = Linkage.PRIVATE
        return code.function

    def _offset(self, row: Operand, column: int) -> Value:
        return self._code.entry(self._offsets, row * 3 + column)

    def _lanes(self, first_column: Value, which: int) -> tuple[Value, Value, Value]:
        """Return each lane's slot, the first lane's, and whether the others follow that one."""
        code = self._code
        columns = smaller(code, code.lane() + first_column, self._block.columns.last - 1)
        slots = code.gather(self._offsets, columns * 3, which).convert(Type.INT64) + self._origin[which]
        first = self._offset(first_column, which) + self._origin[which]
        return slots, first, code.ballot(slots.equals(code.lane() + first)).equals((1 << LANES) - 1)

    def _tile(self, first_row: Value, height: int) -> None:
        code = self._code
        rows = [smaller(code, first_row + down, self._block.rows.last - 1) for down in range(height)]
        lefts = [self._origin[LEFT] + self._offset(row, LEFT) for row in rows]
        totals = [code.local(0.0, self._numbers.type, varying=True) for _ in rows]
        is_run = self._rights[2].convert(Type.INT64)
        cases = {
            mode * 2 + run: partial(self._add_terms, lefts, totals, mode, run)
            for mode in (Mode.SLOTS, Mode.TABLE)
            for run in (False, True)
        }
        code.switch(self._block.mode * 2 + is_run, cases, cases.pop(0))

        with self._numbers.checked_together():
            vectors = [self._numbers.normalise_for_store((code.get(total),))[0] for total in totals]
        places = [self._offset(row, RESULT) for row in rows]
        slots, first, is_run = self._results

        def store() -> None:
            for place, vector in zip(places, vectors, strict=True):
                code.store(self._slots, first + place, vector, varying=True)

        def scatter() -> None:
            for place, vector in zip(places, vectors, strict=True):
                code.scatter(self._slots, slots, vector, place)

        code.switch(is_run, {1: store}, scatter)

    def _add_terms(self, lefts: list[Value], totals: list[Local], mode: Mode, is_run: bool) -> None:
        code = self._code
        slots, first, _ = self._rights
        with code.loop(self._block.terms.first, self._block.terms.last) as term:
            left_offset = self._offset(term, LEFT)
            right_offset = self._offset(term, RIGHT)
            if is_run:
                right = code.load(self._slots, first + right_offset, varying=True)
            else:
                right = code.gather(self._slots, slots, right_offset)
            for index, total in zip(lefts, totals, strict=True):
                left = code.load(self._scalars if mode is Mode.TABLE else self._slots, index, beyond=left_offset)
                factor = (left.convert(self._numbers.type),)
                code.set(total, self._numbers.accumulate((code.get(total),), factor, (right,), self._maximising)[0])
