"""Read a table of cases in pieces of bounded size."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acir.errors import EvidenceError, FileError
from acir.runtime.evidence import observed
from acir.runtime.frames import encode_column
from acir.runtime.schema import Schema
from acir.support.arrays import Flags, Ints
from acir.support.names import fold, listing
from acir.tables.layout import Layout

_ID = re.compile(r"(?<![A-Za-z])(?i:id)$|[a-z]I[dD]$")
"""`id`, `case_id` and `caseId`, but not `paid`."""


@dataclass(frozen=True)
class Piece:
    """Some rows: their evidence, and the cells that are not evidence."""

    codes: Ints
    carried: list[Any]
    bytes_read: int


class Table(ABC):
    """A file whose header is to be matched to a model's variables. `types` are its columns', and `size` its bytes.

    A row of empty cells is a case without evidence, except where the other rows of a CSV file have an id: in the first
    column, or in one named like one.
    """

    def __init__(self, name: str, layout: Layout, types: list[Any], size: int | None) -> None:
        self.name, self._layout, self.header, self._types, self.size = name, layout, layout.header, types, size

    def columns(self, wanted: Collection[int]) -> Iterator[tuple[int, Any, Callable[[int], str]]]:
        """Some columns' cells, a piece at a time, each with its position and with what describes a row of it."""
        first = 0
        for batch, _ in self._batches():
            yield from ((column, batch.column(column), partial(self._place, first, column)) for column in wanted)
            first += batch.num_rows

    def match(self, schema: Schema, carry: Collection[str]) -> None:
        """Find each variable's column. The others are carried."""
        name, layout, forced = self.name, self._layout, set(map(fold, carry))
        for column in sorted(forced - set(map(fold, layout.header))):
            raise EvidenceError(f"--carry {column}: {name} has only the columns {listing(layout.header)}.")
        try:
            self.variables = schema.match_columns(
                ["" if fold(column) in forced else column for column in layout.header],
                "Rename it, or copy it to the output as it is with --carry COLUMN.",
            )
        except EvidenceError as error:
            raise EvidenceError(f"{name}{f', line {layout.line}' * bool(layout.line)}: {error}") from None
        self._carried = [
            column for column in range(len(layout.header)) if column not in self.variables and layout.headed
        ]
        self.carried_names = [layout.header[column].strip() for column in self._carried]
        filled = [row for row in layout.sample if len(row) == len(layout.header) and "".join(row).strip()]
        ids = [column for column in self._carried if column == 0 or _ID.search(layout.header[column].strip())]
        self._has_id = bool(filled) and any(all(row[column].strip() for row in filled) for column in ids)
        self._empty_rows, self._fate = 0, "answered as cases without evidence"

    def pieces(
        self, schema: Schema, most_rows: int, complete: bool = False, skip_empty: bool = False
    ) -> Iterator[Piece]:
        """The rows in order, encoded for a kernel's schema. They may have to be `complete`, or wholly empty."""
        first, position = 0, self._layout.offset
        for batch, size in self._batches():
            for start in range(0, batch.num_rows, most_rows):
                part = batch.slice(start, most_rows)
                codes = self._encode(schema, part, first + start)
                self._check_margins(part, first + start)
                carried = [part.column(column) for column in self._carried]
                known = observed(schema, codes)
                empty = self._empty(part, known)
                for row, k in (
                    np.argwhere(~known[:, list(self.variables.values())] & ~empty[:, None])[:1] if complete else ()
                ):
                    place = self._place(first + start, list(self.variables)[k], row)
                    raise EvidenceError(f"{place}: the cell has no value, and a prediction needs them all.")
                if empty.any():
                    self._empty_rows += int(empty.sum())
                    if self._has_id or skip_empty:
                        self._fate = "skipped" if skip_empty else "skipped, since other rows have an id"
                        codes, carried = codes[~empty], [cells.filter(~empty) for cells in carried]
                yield Piece(codes, carried, position + size * (start + part.num_rows) // batch.num_rows)
            first, position = first + batch.num_rows, position + size

    def no_carried_cells(self) -> list[Any]:
        """The carried columns of a table without rows."""
        return [pa.array([], self._types[column]) for column in self._carried]

    def notes(self, fate: str) -> Iterator[str]:
        """What was assumed about the file. `fate` is that of the carried columns."""
        if self._layout.titled and not self._layout.headed:
            yield f"the rows of {self.name} start on line {self._layout.line + 1}; what is above them was skipped."
        elif self._layout.titled:
            yield f"the header of {self.name} is on line {self._layout.line}; what is above it was skipped."
        if self._carried:
            yield f"{fate}: {listing(self.carried_names)}."
        if self._empty_rows:
            yield f"empty rows: {self._empty_rows:,}, {self._fate}."

    def _encode(self, schema: Schema, part: Any, first: int) -> Ints:
        codes = schema.blank.repeat(part.num_rows, axis=0)
        for column, position in self.variables.items():
            codes[:, position] = encode_column(
                schema, position, part.column(column), partial(self._place, first, column)
            )
        return codes

    def _check_margins(self, part: Any, first: int) -> None:
        """A headerless table whose first row ends in a separator has a column that must stay empty."""
        for column in () if self._layout.headed or self.header[-1] else range(self.header.index(""), len(self.header)):
            if (row := pc.index(pc.equal(pc.utf8_trim_whitespace(part.column(column)), ""), False).as_py()) >= 0:
                raise FileError(f"{self.name}, {self._row_name(first + row)}: the row has more cells than variables.")

    def _place(self, first: int, column: int, row: int) -> str:
        return f"{self.name}, {self._row_name(first + row)}, column {self._layout.header[column]!r}"

    def _empty(self, part: Any, known: Flags) -> Any:
        empty = ~known.any(axis=1)
        for cells in part.columns if empty.any() else ():
            blank = pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == pa.string() else cells.is_null()
            empty &= blank.fill_null(True).to_numpy(zero_copy_only=False)
        return empty

    @abstractmethod
    def _batches(self) -> Iterator[tuple[Any, int]]:
        """Arrow batches, each with about the bytes that it took."""

    @abstractmethod
    def _row_name(self, row: int) -> str:
        """Where a row is, for a message."""
