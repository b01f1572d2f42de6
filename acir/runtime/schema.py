"""The variables of a kernel as columns of evidence: their names, their labels, and which may be observed."""

import difflib
import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from acir.errors import AcirError, EvidenceError
from acir.ir import Continuous, Variable
from acir.ir.variable import state_offsets
from acir.runtime.labels import UNOBSERVED, Labels, Reals
from acir.support.arrays import frozen
from acir.support.names import NameIndex, fold, listing

Names = str | Variable | Iterable[str | Variable]
"""One variable or several."""

_MOST_DEVIATIONS = 1e15
"""Further from a Gaussian's mean, its density would be lost even with a separate exponent."""


class Schema:
    """Finds variables and states by name.

    In a `boolean` one, as formulas and probabilistic circuits have, true and false mean "1" and "0", and an array may
    have any numeric type. Continuous variables are `reals`; with `fractions`, all are, from 0 to 1.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        observable: Names | None = None,
        boolean: bool = False,
        fractions: bool = False,
    ) -> None:
        self.variables, self.boolean = tuple(variables), boolean
        self.names = [variable.name for variable in variables]
        self.index = NameIndex(self.names)
        self.offsets = state_offsets(variables)
        self.unit_weights = frozen(np.ones(self.offsets[-1]), np.float64)
        self.observable = tuple(self.names) if observable is None else self.resolve(observable, "observable")
        allowed = set(self.observable)
        self.limits = np.array([len(v.states) * (v.name in allowed) for v in variables], np.int32)
        """Each column's codes must be below this, which is 0 for a variable that may not be observed."""
        self.reals = {
            k: Reals(v, *_range(v)) for k, v in enumerate(variables) if fractions or isinstance(v, Continuous)
        }
        self.blank = np.full((1, len(variables)), UNOBSERVED, np.float64 if self.reals else np.int32)
        """A row without evidence. Every table has its type."""
        for position in self.reals:
            self.blank[0, position] = math.nan
        self._labels: dict[int, Labels | Reals] = dict(self.reals)

    def position(self, name: object) -> int:
        """The column of the variable with this name."""
        text = name.name if isinstance(name, Variable) else str(name)
        if len(found := self.index.matches(text)) != 1:
            raise EvidenceError(f"unknown variable {text!r}. {self.index.advice(text, 'variables')}")
        return found[0]

    def resolve(self, names: Names, role: str) -> tuple[str, ...]:
        """The names as the model spells them, each once."""
        several = [names] if isinstance(names, str | Variable) or not isinstance(names, Iterable) else names
        try:
            positions = [self.position(name) for name in several]
        except AcirError as error:
            raise AcirError(f"{role}: {error}") from None
        if isinstance(names, set | frozenset):
            positions.sort()
        return tuple(self.names[position] for position in dict.fromkeys(positions))

    def labels(self, position: int) -> Labels | Reals:
        """The states or values of the variable in this column."""
        if position not in self._labels:
            self._labels[position] = Labels(self.variables[position], self.boolean)
        return self._labels[position]

    def read(self, position: int, value: object) -> float | None:
        """A value as a table holds it in this column; None if it means unobserved."""
        code = self.labels(position).code(value)
        return None if math.isnan(code) or code == self.blank.item(position) else code

    def not_observable(self, position: int) -> str:
        """The message for evidence on a variable that was not declared observable."""
        return (
            f"{self.names[position]!r} is observed, but the kernel was compiled with only {listing(self.observable)} "
            "observable. Add it to `observable` (--observable), or leave it unobserved."
        )

    def match_columns(self, columns: Sequence[str], remedy: str) -> dict[int, int]:
        """The variable for each column of a table that names one.

        Other columns are no evidence, so one that looks like a variable without a column is refused with `remedy`.
        """
        if self.numbered and "0" in map(str.strip, columns) and str(len(self.names)) not in map(str.strip, columns):
            raise EvidenceError(
                "the columns are numbered from 0, but the variables from 1. Rename the columns, or leave the header "
                "out; of a data frame, pass to_numpy()."
            )
        matched: dict[int, int] = {}
        for column, name in enumerate(columns):
            if self.index.matches(name):
                position = self.position(name)
                if position in matched:
                    raise EvidenceError(
                        f"columns {columns[matched[position]]!r} and {name!r} both name the variable "
                        f"{self.names[position]!r}. Remove one."
                    )
                matched[position] = column
        if slip := self.misspelling(columns):
            raise EvidenceError(f"column {slip[0]!r} looks like a misspelling of the variable {slip[1]!r}. {remedy}")
        return {column: position for position, column in matched.items()}

    def misspelling(self, columns: Sequence[str]) -> tuple[str, str] | None:
        """A column that names no variable, and a variable without a column that it resembles."""
        present = {position for name in columns for position in self.index.matches(name)}
        absent = {self._skeletons[p]: self.names[p] for p in range(len(self.names)) if p not in present}
        for name in columns:
            if not self.index.matches(name) and (meant := _likely_meant(_skeleton(name), absent)):
                return name, meant
        return None

    @cached_property
    def exact(self) -> dict[str, tuple[int, dict[str, int]]]:
        """For each discrete variable that may be observed, its column and its labels' codes."""
        return {
            variable.name: (position, {label: code for code, label in enumerate(variable.states)})
            for position, variable in enumerate(self.variables)
            if self.limits[position] and position not in self.reals
        }

    @cached_property
    def numbered(self) -> bool:
        """Whether the variables are called "1" to "n", in order, so that a table needs no header."""
        return self.names == list(map(str, range(1, len(self.names) + 1)))

    @cached_property
    def _skeletons(self) -> list[str]:
        return [_skeleton(name) for name in self.names]


def _range(variable: Variable) -> tuple[float, float]:
    if not isinstance(variable, Continuous):
        return 0.0, 1.0
    means, deviations = np.array(variable.gaussians).T
    return float((means - _MOST_DEVIATIONS * deviations).max()), float((means + _MOST_DEVIATIONS * deviations).min())


def _skeleton(name: str) -> str:
    return "".join(filter(str.isalnum, fold(name)))


def _likely_meant(typed: str, names: dict[str, str]) -> str | None:
    """A name that differs by punctuation, by a few letters in a long name, or by one slip in a short one."""
    for candidate in difflib.get_close_matches(typed, names, n=20, cutoff=0.5) if typed else ():
        if difflib.SequenceMatcher(None, candidate, typed).ratio() >= 0.8:
            return names[candidate]
        if len(candidate) == len(typed):
            slips = [k for k, (a, b) in enumerate(zip(candidate, typed, strict=True)) if a != b]
            swapped = len(slips) == 2 and slips[1] == slips[0] + 1 and sorted(candidate) == sorted(typed)
            if swapped or (len(slips) == 1 and len(typed) >= 3):
                return names[candidate]
    return None
