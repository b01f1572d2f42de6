"""Open a table, whatever its format and wherever it comes from."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO

from acir.errors import EvidenceError, FileError
from acir.runtime.schema import Schema
from acir.support.files import extension, reading
from acir.support.names import listing
from acir.tables.csv_table import CsvTable
from acir.tables.layout import Layout, find_layout
from acir.tables.parquet_table import ParquetTable
from acir.tables.table import Table

PARQUET = ("parquet", "pq")


@contextmanager
def open_table(path: str, schema: Schema, carry: Sequence[str]) -> Iterator[Table]:
    """A table of a model's variables."""
    with open_file(path, partial(find_layout, schema=schema)) as table:
        table.match(schema, carry)
        if isinstance(table, ParquetTable) and not table.variables:
            raise EvidenceError(
                f"{table.name}: none of the columns {listing(table.header)} is a variable. "
                f"They are {listing(schema.names)}."
            )
        yield table


@contextmanager
def open_file(path: str, layout: Callable[[str, str], Layout]) -> Iterator[Table]:
    """A table is read twice, so one from a pipe is first copied, and named after its first bytes."""
    if extension(path) in ("xlsx", "xls", "ods", "jsonl", "json", "feather", "arrow"):
        raise FileError(f"cannot read {path}: save the table as CSV or Parquet.")
    name = "standard input" if path == "-" else path
    with tempfile.TemporaryDirectory(prefix="acir-") if _needs_copy(path) else nullcontext() as folder:
        if folder is not None:
            with nullcontext(sys.stdin.buffer) if path == "-" else reading(path) as source:
                path = _copied(source.read(4), source, folder)
            if path.endswith(".gz"):
                with reading(path) as source:
                    path = _copied(start, source, folder) if (start := source.read(4)) == b"PAR1" else path
        yield ParquetTable(path, name) if extension(path) in PARQUET else CsvTable(path, name, layout(path, name))


def _copied(start: bytes, rest: IO[bytes], folder: str) -> str:
    ending = "csv.gz" if start[:2] == b"\x1f\x8b" else "parquet" if start == b"PAR1" else "csv"
    with Path(path := f"{folder}/table.{ending}").open("wb") as target:
        target.write(start)
        shutil.copyfileobj(rest, target)
    return path


def _needs_copy(path: str) -> bool:
    return path == "-" or not Path(path).is_file() or (extension(path) in PARQUET and path.lower().endswith(".gz"))
