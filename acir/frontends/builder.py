"""Build a Bayesian network in Python."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from acir.errors import ModelError
from acir.frontends.conditional import ConditionalTable
from acir.ir import Factor, Network, Variable
from acir.support.arrays import Floats
from acir.support.labelled import axis_labels, split_labels
from acir.support.names import NameIndex, listing


class NetworkBuilder:
    """Collects variables with their tables. A parent may be added after its child."""

    def __init__(self, name: str = "network") -> None:
        self._name = name
        self._nodes: dict[str, tuple[Variable, list[str], Floats | dict[tuple[str, ...], Floats]]] = {}

    def add(
        self, name: str, states: Iterable[str], table: ArrayLike | Mapping[Any, Any], parents: Iterable[str] = ()
    ) -> Self:
        """Add a variable and P(variable | parents).

        `table` is a dict from the parents' labels (a tuple, or one label) to a row; or an array with an axis for each
        parent and then the variable; or a list of rows in which the last parent's state changes fastest.
        Where a row is a dict or a series, or the table is a data frame, the labels say which number is which.
        A row within 0.02 of summing to 1 is divided by its sum.
        """
        if not isinstance(states, Iterable) or isinstance(states, str | set | frozenset):
            raise ModelError(f"the states of {name!r} must be a list of labels, in order, not {states!r}.")
        if not isinstance(parents, Iterable) or isinstance(parents, set | frozenset):
            raise ModelError(f"the parents of {name!r} must be a list of names, in order, not {parents!r}.")
        variable = Variable(name, tuple(states))
        if name in self._nodes:
            raise ModelError(f"variable {name!r} is added twice.")
        names = [parents] if isinstance(parents, str) else list(map(str, parents))
        try:
            numbers = _numbers(variable, names, table)
        except (TypeError, ValueError) as error:
            raise ModelError(f"the table of {name!r} must hold numbers, in rows of one length: {error}") from None
        self._nodes[name] = variable, names, numbers
        return self

    def build(self) -> Network:
        """Check the tables, and return the network."""
        variables = [variable for variable, _, _ in self._nodes.values()]
        if not variables:
            raise ModelError("a network needs at least one variable.")
        index = NameIndex(list(self._nodes))
        factors, entries = [], 0
        for position, (variable, parents, numbers) in enumerate(self._nodes.values()):
            scope = []
            for parent in parents:
                if len(found := index.matches(parent)) != 1:
                    advice = index.advice(parent, "variables")
                    raise ModelError(f"{variable.name!r} has the unknown parent {parent!r}. {advice}")
                scope.append(found[0])
            table = ConditionalTable(variable, [variables[axis] for axis in scope], entries)
            if isinstance(numbers, dict):
                for labels, row in numbers.items():
                    table.set_row(labels, row)
            elif numbers.shape in (table.shape, table.rows.shape):
                table.set_all(numbers.reshape(table.rows.shape))
            else:
                raise ModelError(
                    f"the table of {variable.name!r} has the shape {numbers.shape}, but needs {table.shape}: "
                    "an axis for each parent, then one for its own states."
                )
            factors.append(Factor((*scope, position), table.finish()))
            entries += table.rows.size
        return Network(tuple(variables), tuple(factors), normalised=True, name=self._name)


def _numbers(variable: Variable, parents: list[str], table: Any) -> Floats | dict[tuple[str, ...], Floats]:
    """The whole table, or its rows by the parents' labels, with the variable's states in their order."""
    if hasattr(table, "columns"):
        table = _by_parents(variable, parents, table) if hasattr(table, "index") else table
        keys = axis_labels(table, "index") if parents else None
        rows: Any = _in_order(variable, axis_labels(table, "columns"), table)
    elif not parents and not (isinstance(table, Mapping) and () in table):
        return _in_order(variable, *split_labels(table))
    elif (keys := split_labels(table)[0]) is None and not isinstance(table, list | tuple):
        rows = table
    else:
        rows = [_in_order(variable, *split_labels(row)) for row in split_labels(table)[1]]
    if keys is None:
        return np.array(rows, np.float64)
    by_key = dict(zip(map(_labels, keys), rows, strict=True))
    if len(by_key) != len(keys):
        raise ModelError(f"the table of {variable.name!r} has a row twice.")
    return by_key


def _by_parents(variable: Variable, parents: list[str], frame: Any) -> Any:
    """A pandas frame with its index's levels in the parents' order. States alone cannot tell yes/no variables apart."""
    index = NameIndex([*parents, variable.name])
    *levels, across = (
        [] if name is None else index.matches(str(name)) for name in (*frame.index.names, frame.columns.name)
    )
    if across in ([], [len(parents)]):
        if all(found in ([], [position]) and position < max(len(parents), 1) for position, found in enumerate(levels)):
            return frame
        if sorted(levels) == [[position] for position in range(len(parents))]:
            return frame.reorder_levels(np.argsort(np.ravel(levels)).tolist())
    raise ModelError(
        f"the frame for {variable.name!r} has the index {list(frame.index.names)} and the columns "
        f"{frame.columns.name!r}, but needs a level for each of the parents {parents}, and a column for each state."
    )


def _in_order(variable: Variable, labels: list[Any] | None, values: Any) -> Floats:
    numbers = np.array(values, np.float64)
    if labels is None:
        return numbers
    index = NameIndex(variable.states)
    found = [index.matches(str(label)) for label in labels]
    if sorted(found) != [[state] for state in range(len(variable.states))]:
        raise ModelError(
            f"a row of {variable.name!r} is labelled {listing(list(map(str, labels)))}, but needs one number for each "
            f"of the states {listing(variable.states)}."
        )
    return numbers[..., np.argsort(np.ravel(found))]


def _labels(key: object) -> tuple[str, ...]:
    return tuple(map(str, key if isinstance(key, tuple) else (key,)))
