"""Decide which state or number a value in a dict or a table means. A label is never taken for an index."""

import math
import numbers
import re
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from acir.errors import EvidenceError
from acir.ir import Variable
from acir.ir.boolean import STATES
from acir.support.names import NameIndex, fold, listing

UNOBSERVED = -1

_TRUTH = ("false", "true")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_PADDED_QUOTE = re.compile(r'[ \t]+"([^"]*)"[ \t]*')
"""CSV readers, Arrow's and pandas's alike, leave the quotation marks on a cell that starts with a blank."""
_MISSING = frozenset({"", "?", "*", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null"})


class Labels:
    """The states of one variable."""

    def __init__(self, variable: Variable, boolean: bool = False) -> None:
        self.variable, self._boolean = variable, boolean and variable.states == STATES
        self._index = NameIndex(variable.states)

    def code(self, value: object) -> int:
        """The position of the state that `value` spells, or `UNOBSERVED`."""
        if self._boolean and fold(str(value)) in _TRUTH:
            return _TRUTH.index(fold(str(value)))
        if isinstance(value, str):
            # A leading apostrophe is how spreadsheets, and acir's own CSV output, mark text.
            found = self._index.matches(value) or self._equal(value)
            if not found and (quoted := _PADDED_QUOTE.fullmatch(value)):
                return self.code(quoted[1])
            if not found and fold(value) in _MISSING:
                return UNOBSERVED
        elif isinstance(value, bool | np.bool_):
            found = self._index.matches(str(value))
        elif _is_missing(value):
            return UNOBSERVED
        elif isinstance(value, numbers.Real | Decimal):
            found = self._equal(str(value))
        else:
            found = self._index.matches(str(value)) if not isinstance(value, list | tuple | set | dict) else []
        if len(found) == 1:
            return found[0]
        raise EvidenceError(self._complaint(value, found))

    def _equal(self, text: str) -> list[int]:
        """The states that spell the same number: tables turn `1` into `1.0` as soon as a cell is empty."""
        number = parse_number(text)
        return (
            []
            if number is None
            else [k for k, state in enumerate(self.variable.states) if parse_number(state) == number]
        )

    def _complaint(self, value: object, found: list[int]) -> str:
        name, shown = self.variable.name, repr(value.item() if isinstance(value, np.generic) else value)[:80]
        if found:
            rivals = listing([self.variable.states[position] for position in found])
            return f"{shown} could mean any of the states {rivals} of {name!r}. Give the label exactly, as text."
        advice = self._index.advice(str(value), "states")
        if isinstance(value, list | tuple | np.ndarray):
            advice += " In a dict, a set means one of several states, and acir.Likelihood([...]) gives weights."
        elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
            advice += " A label is never taken for an index; pass indices as a 2-D integer array."
        return f"{name!r} has no state {shown}. {advice}"


class Reals:
    """The values of a variable that is read as a number, from `low` to `high`. NaN is unobserved."""

    def __init__(self, variable: Variable, low: float, high: float) -> None:
        self.variable, self.low, self.high = variable, low, high

    def code(self, value: object) -> float:
        """The number that `value` is or spells, perhaps with a decimal comma."""
        text = fold(value).removeprefix("'") if isinstance(value, str) else None
        if means_missing(value):
            return math.nan
        if text is not None and _THOUSANDS.fullmatch(text):
            raise EvidenceError(f"the comma in {value!r} could mark decimals or thousands. Write a point, or nothing.")
        number: Any = (
            value if text is None else _TRUTH.index(text) if text in _TRUTH else parse_number(text.replace(",", "."))
        )
        if not isinstance(number, numbers.Real | Decimal | np.bool_) or not self.low <= float(number) <= self.high:
            raise EvidenceError(self.complaint(value))
        return float(number)

    def complaint(self, value: object) -> str:
        """The message for a value that is none of these."""
        return f"{self.variable.name!r} takes a number from {self.low:g} to {self.high:g}, not {str(value)[:80]!r}."


def means_missing(value: object) -> bool:
    """Whether a cell is empty, or has one of the usual words for that."""
    return fold(value) in _MISSING if isinstance(value, str) else _is_missing(value)


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def parse_number(text: str) -> Decimal | None:
    """The number that a label spells, if any."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return None if number.is_nan() or "_" in text else number  # `0_5` is a common label, and no number.
