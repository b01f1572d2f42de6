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
from acir.support.arrays import Floats


def program_of_plan(plan: Plan) -> TensorProgram:
    """Return the program that contracts a plan's leaves in its order."""
    steps = [replace(step, maximises=True) if _maximises(plan, step) else step for step in plan.contractions]
    circuit = no_regions(plan.variables).assuming(Property.ALL & ~_lacking(plan))
    return TensorProgram(plan.variables, plan.sizes, (*plan.leaves, *steps), circuit)


def program_of_tree(tree: HiddenTree, for_sums: bool = True) -> TensorProgram:
    """Return the program that passes messages up a hidden tree. One that is only `for_sums` has its leaves summed."""
    builder = _Builder(tree.variables)
    builder.constant_tree(tree, for_sums)
    return builder.program()


def learnt_tree(tree: HiddenTree, variables: tuple[Variable, ...], emissions: Floats) -> TensorProgram:
    """Return a tree's program for other states, whose parameters are its transitions and then these emissions.

    Those of the `summed_leaves` are given the parent's hidden state, and their transitions are not used.
    """
    builder = _Builder(variables)
    builder.tree(tree, emissions, summed_leaves(tree), learnt=True)
    return replace(
        builder.program(), circuit=no_regions(variables, np.append(tree.transitions, emissions)).assuming(TRACTABLE)
    )


def summed_leaves(tree: HiddenTree) -> list[int]:
    """Return the leaves. Summing the hidden state of one out beforehand saves each row a matrix product."""
    leaves = np.setdiff1d(np.arange(len(tree.variables)), np.append(tree.parents, tree.root))
    return leaves.tolist()  # type: ignore[no-any-return]


def program_of_mixture(mixture: Mixture, for_sums: bool = True) -> TensorProgram:
    """Return the program that weighs a mixture's components. Each one that is a circuit becomes a region."""
    builder = _Builder(mixture.variables)
    circuits: list[Circuit] = []
    terms = []
    for component, weight in zip(mixture.components, mixture.weights, strict=True):
        if isinstance(component, HiddenTree):
            root = builder.constant_tree(component, for_sums)
        else:
            root = builder.add(Region((), tuple(range(len(mixture.variables))), np.array(len(circuits))))
            circuits.append(component.with_constants())
        terms.append(builder.contract(builder.add(TableLeaf((), np.array(weight))), root, ()))
    builder.add(Add(tuple(terms), alike=not circuits))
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

    def constant_tree(self, tree: HiddenTree, for_sums: bool) -> int:
        """Append the ops of a tree that is not learnt, and return its root."""
        leaves = summed_leaves(tree) if for_sums else []
        offsets = state_offsets(tree.variables)
        emissions = tree.emissions.copy()
        for leaf in leaves:
            states = slice(offsets[leaf], offsets[leaf + 1])
            emissions[states] = np.einsum("sh,ph->sp", emissions[states], tree.transitions[leaf])
        return self.tree(tree, emissions, leaves, learnt=False)

    def tree(self, tree: HiddenTree, emissions: Floats, summed: list[int], learnt: bool) -> int:
        """Append a tree's ops, and return its root. The `summed` leaves emit from their parent's hidden state.

        A *belief* is the likelihood of a subtree for each hidden state of its top variable, and a *message* the same
        for each state of the parent.
        """
        first_axis = len(self._sizes)
        self._sizes += [tree.hidden] * len(tree.variables)
        offsets = state_offsets(self._variables)
        is_summed = np.isin(np.arange(len(tree.variables)), summed)

        def table(axes: Axes, values: Floats, first_parameter: int) -> int:
            parameters = first_parameter + np.arange(values.size).reshape(values.shape) if learnt else None
            return self.add(TableLeaf(axes, values, None, parameters))

        def emitted(variable: int, hidden: Axes) -> int:
            first, last = offsets[variable : variable + 2]
            emission = table((variable, *hidden), emissions[first:last], tree.transitions.size + first * tree.hidden)
            return self.contract(emission, variable, hidden)

        def belief(variable: int, hidden: Axes) -> int:
            own = emitted(variable, hidden)
            return self.contract(messages.pop(variable), own, hidden) if variable in messages else own

        messages = dict[int, int]()
        *below_root, root = tree.depth_first()
        for variable in below_root:
            parent = int(tree.parents[variable])
            hidden = (first_axis + variable,)
            above = (first_axis + parent,)
            if is_summed[variable]:
                message = emitted(variable, above)
            else:
                transition = table(above + hidden, tree.transitions[variable], variable * tree.hidden**2)
                message = self.contract(transition, belief(variable, hidden), above)
            messages[parent] = self.contract(messages[parent], message, above) if parent in messages else message
        prior = table((first_axis + root,), tree.transitions[root, 0], root * tree.hidden**2)
        return self.contract(prior, belief(root, (first_axis + root,)), ())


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
