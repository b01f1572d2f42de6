"""Numbers that come with labels, which must not be read by position."""

from collections.abc import Mapping
from typing import Any


def axis_labels(table: Any, axis: str) -> list[Any] | None:
    """The `index` or `columns` of a series or a data frame; None if it has none, or just pandas's default numbers."""
    labels = getattr(table, axis, None)
    if labels is None or callable(labels):
        return None
    default = type(labels).__name__ == "RangeIndex" and (labels.start, labels.step, labels.name) == (0, 1, None)
    return None if default else list(labels)


def split_labels(row: Any) -> tuple[list[Any] | None, Any]:
    """The labels of a dict or a series, if it has any, and its values."""
    return (list(row), list(row.values())) if isinstance(row, Mapping) else (axis_labels(row, "index"), row)
