"""What queries return. Each holds one case if the evidence was a dict, and one for each row otherwise.

Their arrays are on the GPU if the evidence was; `to_dict` and `to_pandas` copy them to the host.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from acir.errors import AcirError
from acir.ir import Variable
from acir.runtime.schema import Schema
from acir.support.arrays import Floats, Ints, to_host


class UnknownTarget(AcirError, KeyError):
    """A posterior was asked for a variable that it does not hold."""

    def __str__(self) -> str:
        return str(self.args[0])


class Posterior(Mapping[str, Floats]):
    """The distribution of each target given the evidence: `posterior[name]` has one column for each state.

    `log_prob` is the natural logarithm of P(evidence). `array` holds all the targets' states side by side.
    """

    def __init__(self, targets: Schema, array: Floats, log_prob: float | Floats, index: Any = None) -> None:
        self.variables = targets.variables
        self.array = array
        self.log_prob = log_prob
        self._targets, self._index = targets, index

    def __getitem__(self, name: str | Variable) -> Floats:
        try:
            position = self._targets.position(name)
        except AcirError:
            advice = self._targets.index.advice(str(getattr(name, "name", name)), "targets")
            raise UnknownTarget(f"{getattr(name, 'name', name)!r} is not a target of this query. {advice}") from None
        return self.array[..., self._targets.offsets[position] : self._targets.offsets[position + 1]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._targets.names)

    def __len__(self) -> int:
        return len(self.variables)

    def __repr__(self) -> str:
        cases = f"log_prob={self.log_prob:.6g}" if self.array.ndim == 1 else f"{len(self.array):,} rows"
        return f"<Posterior of {len(self):,} variables, {cases}>"

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """`{variable: {state: probability}}`, with a list of probabilities for a table."""
        return {v.name: dict(zip(v.states, to_host(self[v.name]).T.tolist(), strict=True)) for v in self.variables}

    def to_pandas(self) -> Any:
        """A row for each case: `log_prob`, then a column `VARIABLE=STATE` for each state."""
        numbers = np.column_stack([np.atleast_1d(to_host(self.log_prob)), np.atleast_2d(to_host(self.array))])
        return _pandas().DataFrame(numbers, self._index, ["log_prob", *state_columns(self.variables)], copy=False)


@dataclass(frozen=True, eq=False)
class Explanation:
    """The most probable joint state that agrees with the evidence.

    `codes` has a state's position for each variable, and `log_prob` is the natural logarithm of that joint state's
    probability, times any likelihood weights.
    """

    variables: tuple[Variable, ...] = field(repr=False)
    codes: Ints
    log_prob: float | Floats
    _index: Any = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """`{variable: label}`, with a list of labels for a table. An impossible row has None."""
        codes = to_host(self.codes)
        return {
            variable.name: np.array([*variable.states, None], object)[codes[..., position, None]][..., 0].tolist()
            for position, variable in enumerate(self.variables)
        }

    def to_pandas(self) -> Any:
        """A row for each case: `log_prob`, then each variable's label."""
        pandas, codes = _pandas(), np.atleast_2d(to_host(self.codes))
        columns = [np.atleast_1d(to_host(self.log_prob))]
        columns += [pandas.Categorical.from_codes(codes[:, k], v.states) for k, v in enumerate(self.variables)]
        frame = pandas.DataFrame(dict(enumerate(columns)), self._index)
        return frame.set_axis(["log_prob", *(variable.name for variable in self.variables)], axis="columns")


Answer = Posterior | Explanation | Floats | float
"""What any query returns."""


def state_columns(variables: tuple[Variable, ...]) -> list[str]:
    """The name of each state's column in a table of posteriors."""
    return [f"{variable.name}={state}" for variable in variables for state in variable.states]


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise AcirError("to_pandas needs pandas, which is not installed. Run `pip install pandas`.") from None
    return pandas
