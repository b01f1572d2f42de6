"""Discrete variables, shared by every level of the IR."""

from collections.abc import Sequence
from dataclasses import dataclass

from acir.errors import ModelError
from acir.support.arrays import Ints, starts
from acir.support.names import first_repeat


@dataclass(frozen=True)
class Variable:
    """A name and the labels of its states, in order."""

    name: str
    states: tuple[str, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ModelError(f"a variable's name must be a string that is not blank, not {self.name!r}.")
        if isinstance(self.states, str) or not all(isinstance(state, str) and state.strip() for state in self.states):
            raise ModelError(f"the states of {self.name!r} must be a list of strings, none blank, not {self.states!r}.")
        object.__setattr__(self, "states", tuple(map(str, self.states)))
        if not self.states:
            raise ModelError(f"variable {self.name!r} needs at least one state.")
        if (repeat := first_repeat(self.states)) is not None:
            raise ModelError(f"variable {self.name!r} has the state {repeat!r} twice.")


def check_distinct(variables: Sequence[Variable]) -> None:
    """Refuse two variables with one name."""
    if (repeat := first_repeat([variable.name for variable in variables])) is not None:
        raise ModelError(f"two variables are called {repeat!r}.")


def state_offsets(variables: Sequence[Variable]) -> Ints:
    """Where each variable starts when all states are numbered in one sequence; the last entry is their total."""
    return starts([len(variable.states) for variable in variables])
