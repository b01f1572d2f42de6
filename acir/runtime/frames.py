"""Encode tables of labels. Each distinct value of a column is looked up once."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acir.errors import EvidenceError
from acir.runtime.schema import Schema
from acir.support.arrays import Ints
from acir.support.names import listing


def frame_columns(frame: Any) -> list[tuple[str, Any]]:
    """Each column's name, and its cells as `encode_column` takes them."""
    table = _wrapped(frame)
    return [(str(name), _cells(table[:, column])) for column, name in enumerate(table.columns)]


def without_columns(frame: Any, names: Collection[str]) -> Any:
    """A frame less some of its columns."""
    table = _wrapped(frame)
    return table.drop([name for name in table.columns if str(name) in names]).to_native() if names else frame


def range_index(layout: Any) -> dict[str, range]:
    """A named pandas index of evenly spaced integers. An Arrow schema has no column for it, but only a note."""
    try:
        return {
            str(level["name"]): range(level["start"], level["stop"], level["step"])
            for level in (layout.pandas_metadata or {}).get("index_columns", ())
            if isinstance(level, dict) and level["name"] is not None and str(level["name"]) not in layout.names
        }
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise EvidenceError("the table's pandas metadata is damaged.") from None


def _wrapped(frame: Any) -> Any:
    try:
        return nw.from_native(pa.table(frame) if isinstance(frame, pa.RecordBatch) else frame, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise EvidenceError(f"the table has two columns of one name. Remove one. ({error})") from None
    except TypeError:
        raise EvidenceError(
            "evidence must be a dict of labels, a data frame (pandas, polars or Arrow; collect a lazy one), or a 2-D "
            f"integer numpy array, not {type(frame).__name__}."
        ) from None


def encode_frame(schema: Schema, frame: Any) -> tuple[Ints, Any]:
    """The codes of a pandas, polars or Arrow table, and its pandas index if it has one."""
    table = _wrapped(frame)
    index: Any = nw.maybe_get_index(table)
    names = [str(name) for name in table.columns]
    in_columns = {position for name in names for position in schema.index.matches(name)}
    for level, name in enumerate(() if index is None else index.names):
        if name is not None and set(schema.index.matches(str(name))) - in_columns:  # As after `groupby`.
            frame = frame.assign(**{str(name): index.get_level_values(level)})
            table, names = nw.from_native(frame, eager_only=True), [*names, str(name)]
    for name in range_index(frame.schema) if isinstance(frame, pa.Table | pa.RecordBatch) else ():
        if set(schema.index.matches(name)) - in_columns:  # The note stays as it is when rows are sorted or dropped.
            raise EvidenceError(
                f"{name!r} was a pandas index, and the Arrow table has no column for it. Convert with "
                "preserve_index=True."
            )
    matched = schema.match_columns(names, "Rename the column, or drop it if it is something else.")
    if names and not matched:
        raise EvidenceError(f"none of the columns {listing(names)} is a variable. They are {listing(schema.names)}.")
    codes = schema.blank.repeat(len(table), axis=0)
    for column, position in matched.items():
        codes[:, position] = encode_column(
            schema,
            position,
            _cells(table[:, column]),
            lambda row: f"row {row}, column {names[column]!r}",  # noqa: B023
        )
    return codes, index


def encode_column(schema: Schema, position: int, cells: Any, place: Callable[[int], str]) -> Ints:
    """The codes of an Arrow array, or of a list of anything. `place` describes a row for an error."""
    if (reals := schema.reals.get(position)) and schema.limits[position] and not isinstance(cells, list):
        with suppress(pa.ArrowException):  # Too many differ to look each up, unless Arrow cannot read one.
            numbers = pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
            if not ((numbers < reals.low) | (numbers > reals.high)).any():
                return numbers  # type: ignore[no-any-return]
    values, indices = factorise(cells)
    codes = schema.blank[:, position].repeat(len(values))
    for distinct, value in enumerate(values):
        try:
            if (code := schema.read(position, value)) is not None:
                codes[distinct] = code
                if not schema.limits[position]:
                    raise EvidenceError(schema.not_observable(position))
        except EvidenceError as error:
            raise EvidenceError(f"{place(int(np.argmax(indices == distinct)))}: {error}") from None
    return codes[indices]


def _cells(series: Any) -> Any:
    native = series.to_native()
    if not (series.dtype == nw.Object or str(getattr(native, "dtype", "")) == "object"):
        try:
            return series.to_arrow()
        except (pa.ArrowException, TypeError):
            return series.to_list()  # For example, categories of mixed types.
    cells = series.to_list()
    # Arrow would make one type of True, 1 and 1.0, which spell different states.
    return pa.array(cells, pa.string()) if set(map(type, cells)) <= {str, type(None)} else cells


def factorise(cells: Any) -> tuple[list[Any], Ints]:
    """The distinct values in order of appearance, and which of them each cell holds."""
    if not isinstance(cells, list):
        if pa.types.is_dictionary(cells.type):  # Categories that no cell uses must not matter.
            cells = cells.dictionary_decode()
        if not (pa.types.is_nested(cells.type) or pa.types.is_null(cells.type) or cells.type == pa.float16()):
            encoded = cells.dictionary_encode(null_encoding="encode")
            distinct = encoded.dictionary
            # As float32, 0.1 prints as 0.1; widened, it does not.
            values = distinct.to_numpy(zero_copy_only=False) if distinct.type == pa.float32() else distinct.to_pylist()
            return list(values), encoded.indices.to_numpy()
        cells = cells.to_pylist()
    seen: dict[tuple[type, str], tuple[int, Any]] = {}
    indices = [seen.setdefault((type(cell), str(cell)), (len(seen), cell))[0] for cell in cells]
    return [cell for _, cell in seen.values()], np.array(indices, np.intp)
