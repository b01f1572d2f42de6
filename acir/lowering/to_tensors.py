"""Make the tensor program of a network's plan, of a hidden tree, or of a mixture. Nothing is written out yet."""

from dataclasses import replace

import numpy as np

from acir.errors import ModelError
from acir.ir import Circuit, HiddenTree, Mixture, Plan, Property, TensorProgram, Variable
from acir.ir.models.mixture import side_by_side
from acir.ir.models.probabilistic import TRACTABLE
from acir.ir.tensor.plan import Axes, Contraction, Indicators, TableLeaf
from acir.ir.tensor.program import Add, Region, TensorOp, no_regions
from acir.ir.variable import state_offsets
from acir.support.arrays import Floats, Ints


def program_of_plan(plan: Plan) -> TensorProgram:
    """Return the program that contracts a plan's leaves in its order."""
    steps = [replace(step, maximises=True) if _maximises(plan, step) else step for step in plan.contractions]
    circuit = no_regions(plan.variables).assuming(Property.ALL & ~_lacking(plan))
    return TensorProgram(plan.variables, plan.sizes, (*plan.leaves, *steps), circuit)


def program_of_tree(tree: HiddenTree, learnt: bool = False) -> TensorProgram:
    """Return the program that passes messages up a hidden tree.

    If it is `learnt`, its parameters are the entries of the transitions, and then those of the emissions.
    """
    builder = _Builder(tree.variables)
    builder.tree(tree, learnt)
    program = builder.program()
    if not learnt:
        return program
    values = np.concatenate([tree.transitions.ravel(), tree.emissions.ravel()])
    return replace(program, circuit=replace(program.circuit, parameters=values))


def program_of_mixture(mixture: Mixture) -> TensorProgram:
    """Return the program that weighs a mixture's components. Each one that is a circuit becomes a region."""
    builder = _Builder(mixture.variables)
    circuits: list[Circuit] = []
    terms = []
    for component, weight in zip(mixture.components, mixture.weights, strict=True):
        if isinstance(component, HiddenTree):
            root = builder.tree(component, learnt=False)
        else:
            root = builder.add(Region((), tuple(range(len(mixture.variables))), np.array(len(circuits))))
            circuits.append(component.with_constants())
        terms.append(builder.contract(builder.add(TableLeaf((), np.array(weight))), root, ()))
    builder.add(Add(tuple(terms)))
    program = builder.program()
    return replace(program, circuit=side_by_side(circuits).assuming(TRACTABLE)) if circuits else program


class _Builder:
    """The first ops are the variables' indicators, and the first axes their states."""

    def __init__(self, variables: tuple[Variable, ...]) -> None:
        self._variables = variables
        self._sizes = [variable.size for variable in variables]
        self._ops: list[TensorOp] = [Indicators((axis,), axis) for axis in range(len(variables))]

    def program(self) -> TensorProgram:
        circuit = no_regions(self._variables).assuming(TRACTABLE)
        return TensorProgram(self._variables, tuple(self._sizes), tuple(self._ops), circuit)

    def add(self, op: TensorOp) -> int:
        self._ops.append(op)
        return len(self._ops) - 1

    def contract(self, left: int, right: int, kept: Axes) -> int:
        axes = dict.fromkeys(self._ops[left].axes + self._ops[right].axes)
        return self.add(Contraction(left, right, kept, tuple(axis for axis in axes if axis not in kept)))

    def tree(self, tree: HiddenTree, learnt: bool) -> int:
        """Append a tree's ops. A *belief* is the likelihood of a subtree for each hidden state of its top variable."""
        first_axis = len(self._sizes)
        self._sizes += [tree.hidden] * len(tree.variables)
        offsets = state_offsets(tree.variables)
        transitions = np.arange(tree.transitions.size).reshape(tree.transitions.shape) if learnt else None
        emissions = tree.transitions.size + np.arange(tree.emissions.size).reshape(tree.emissions.shape)

        def table(axes: Axes, values: Floats, parameters: Ints | None, part: slice | int | tuple[int, int]) -> int:
            return self.add(TableLeaf(axes, values[part], None, None if parameters is None else parameters[part]))

        messages = dict[int, int]()
        for variable in tree.depth_first():
            hidden = (first_axis + variable,)
            states = slice(offsets[variable], offsets[variable + 1])
            emission = table((variable, *hidden), tree.emissions, emissions if learnt else None, states)
            belief = self.contract(emission, variable, hidden)
            if variable in messages:
                belief = self.contract(messages.pop(variable), belief, hidden)
            if variable == tree.root:
                break
            parent = int(tree.parents[variable])
            above = (first_axis + parent,)
            message = self.contract(table(above + hidden, tree.transitions, transitions, variable), belief, above)
            messages[parent] = self.contract(messages[parent], message, above) if parent in messages else message
        return self.contract(table(hidden, tree.transitions, transitions, (tree.root, 0)), belief, ())


def _maximises(plan: Plan, step: Contraction) -> bool:
    if plan.maximised.isdisjoint(step.summed):
        return False
    if not plan.maximised.issuperset(step.summed + step.kept):
        raise ModelError("the plan maximises before it has summed. Write the file again with `acir compile`.")
    return True


def _lacking(plan: Plan) -> Property:
    """Sums over a variable without indicators have children that no evidence tells apart."""
    if sum(isinstance(leaf, Indicators) for leaf in plan.leaves) > len(plan.variables):
        return Property.ALL  # They occur several times, so the circuit holds only for complete evidence on them.
    axes = {axis for leaf in plan.leaves for axis in leaf.axes}
    hidden = axes - {axis for leaf in plan.leaves if isinstance(leaf, Indicators) for axis in leaf.axes}
    tables = [leaf.values.ravel() for leaf in plan.leaves if isinstance(leaf, TableLeaf)]
    signed = np.concatenate([[0.0], *tables]).min() < 0
    return (Property.DETERMINISTIC if hidden else Property.NONE) | (Property.NON_NEGATIVE if signed else Property.NONE)
