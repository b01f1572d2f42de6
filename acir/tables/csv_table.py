"""Read a CSV file's rows with Arrow, and find the line of a mistake with Python's own reader."""

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from acir.errors import FileError
from acir.tables.layout import MAX_LINE, Layout, bounded_lines, text_of
from acir.tables.table import Table

_END = "\uffff"
"""A line added after the last, which ends up inside a cell if a quotation is left open."""


class CsvTable(Table):
    """Blank lines are skipped, except in a table of one column, where they are empty cells."""

    def __init__(self, path: str, name: str, layout: Layout) -> None:
        size = None if path.lower().endswith(".gz") else Path(path).stat().st_size
        super().__init__(name, layout, [pa.string()] * len(layout.header), size)
        self._path = path

    def _batches(self) -> Iterator[tuple[Any, int]]:
        layout = self._layout
        names = [str(column) for column in range(len(layout.header))]
        if not layout.sample:
            return
        checked = False
        try:
            with pa.input_stream(self._path, None if self.size is not None else "gzip") as stream:
                stream.read(layout.offset)
                reader = pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(use_threads=False, block_size=MAX_LINE, column_names=names),
                    pyarrow.csv.ParseOptions(
                        delimiter=layout.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=len(names) > 1,
                        invalid_row_handler=lambda row: "error" if self._has_text(row.text) else "skip",
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
                for batch in reader:
                    if not checked and (checked := any(map(_has_line_break, batch.columns))):
                        self._find_fault()  # Arrow lets a stray quotation mark swallow the rows below it.
                    yield batch, min(MAX_LINE, self.size or MAX_LINE)
        except (pa.ArrowException, OSError) as error:
            self._find_fault()
            raise FileError(f"cannot read {self.name} as CSV: {str(error)[:200]}") from None

    def _has_text(self, row: str) -> bool:
        return bool(row.strip(f" \t\r\n{self._layout.separator}"))

    def _find_fault(self) -> None:
        for _ in self._lines():
            pass

    def _row_name(self, row: int) -> str:
        return f"line {next(itertools.islice(self._lines(), row, None), None)}"

    def _lines(self) -> Iterator[int]:
        """The line on which each row starts. Arrow does not count lines, so an error has the file read again."""
        layout, width = self._layout, len(self._layout.header)
        line = layout.line + 1
        with text_of(self._path, self.name) as text:
            tail = itertools.chain(itertools.islice(bounded_lines(text, self.name), layout.line, None), ["\n", _END])
            lines, again = itertools.tee(tail)
            reader = csv.reader(lines, delimiter=layout.separator)
            try:
                for cells in reader:
                    if cells == [_END]:
                        return
                    if cells and cells[-1].endswith(_END):
                        raise csv.Error("a quotation mark opens a cell, and none closes it")
                    own = list(itertools.islice(again, layout.line + reader.line_num + 1 - line))
                    if len(own) > 1 and not _is_well_quoted(own, layout.separator):
                        raise csv.Error(
                            f"a quotation mark opens a cell that runs on to line {line + len(own) - 1}, where more "
                            "text follows the closing one. Remove the mark if it is stray"
                        )
                    if len(cells) == width or (width == 1 and not cells):
                        yield line
                    elif self._has_text("".join(cells)):
                        first = "header" if layout.headed else "first"
                        padded = any(cell.lstrip().startswith('"') and cell[0] != '"' for cell in cells)
                        hint = ". No blank may stand before the quotation mark that opens a cell" * padded
                        raise csv.Error(f"the row has {len(cells)} cells, but the {first} has {width}{hint}")
                    line = layout.line + reader.line_num + 1
            except csv.Error as error:
                raise FileError(f"{self.name}, line {line}: {error}.") from None


def _has_line_break(cells: Any) -> bool:
    text = bytes(cells.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text


def _is_well_quoted(lines: list[str], separator: str) -> bool:
    try:
        return bool(list(csv.reader(lines, delimiter=separator, strict=True)))
    except csv.Error:
        return False
