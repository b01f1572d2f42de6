"""Check a circuit's properties, and find a node that breaks one.

The checks follow 64 variables at a time in one machine word per node, so memory stays linear in the circuit.
A node that is zero whatever the evidence adds no term to any sum, so it breaks nothing.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acir.ir.circuit import ADD, CONST, MUL, Circuit, Op, Property
from acir.support.arrays import Flags, Floats, Ints, starts
from acir.support.native import native

Words = NDArray[np.uint64]


@dataclass(frozen=True)
class Violation:
    """Why a property does not hold at a node. `certain` is false where it could merely not be shown."""

    property: Property
    node: int
    rule: str
    detail: str
    certain: bool = True


def find_violation(circuit: Circuit, properties: Property) -> Violation | None:
    """A violation of any of these properties, whatever the circuit claims; None if they all hold."""
    violation = None
    if Property.NON_NEGATIVE in properties:
        violation = _negative_leaf(circuit)
    if violation is None and properties & (Property.SMOOTH | Property.DECOMPOSABLE):
        violation = _scope_violation(circuit, properties)
    if violation is None and Property.DETERMINISTIC in properties:
        violation = _overlapping_sum(circuit)
    return violation


def scope(circuit: Circuit, node: int) -> list[str]:
    """The names of the variables below a node."""
    edit = circuit.edit()
    edit.set_outputs([node])
    return [circuit.variables[v].name for v in np.unique(edit.finish().select(Op.INDICATOR).variables)]


def _negative_leaf(circuit: Circuit) -> Violation | None:
    negative = (circuit.ops == Op.CONST) & (circuit.payload < 0)
    if len(circuit.parameters):
        parameters = circuit.select(Op.PARAM).ids
        negative[parameters] = circuit.parameters[circuit.payload[parameters].astype(np.int64)] < 0
    if not negative.any():
        return None
    node = int(negative.argmax())
    return Violation(Property.NON_NEGATIVE, node, f"%{node} is negative", "Probabilities cannot be negative.")


def _scope_violation(circuit: Circuit, properties: Property) -> Violation | None:
    indicators, zero = circuit.select(Op.INDICATOR), _zeros(circuit)
    variables = indicators.variables
    smooth, decomposable = Property.SMOOTH in properties, Property.DECOMPOSABLE in properties
    for first in range(0, len(circuit.variables), 64):
        names = [variable.name for variable in circuit.variables[first : first + 64]]
        words = _words(circuit, indicators.ids, variables - first, np.ones(len(variables), np.uint64))
        node, child, bits = _scan_scopes(
            circuit.ops, circuit.offsets, circuit.children, zero, words, smooth, decomposable
        )
        if node >= 0:
            name = names[int(bits).bit_length() - 1]
            if circuit.ops[node] == Op.MUL:
                rule = f"the children of %{node} share a variable"
                return Violation(Property.DECOMPOSABLE, node, rule, f"%{child} has {name} a second time.")
            rule = f"the children of %{node} cover different variables"
            return Violation(Property.SMOOTH, node, rule, f"%{child} lacks {name}.")
        for output in circuit.outputs.tolist() if smooth else ():
            if not zero[output] and (missing := int(words[output]) ^ ((1 << len(names)) - 1)):
                rule = f"the output %{output} does not cover every variable"
                return Violation(Property.SMOOTH, output, rule, f"%{output} lacks {names[missing.bit_length() - 1]}.")
    return None


def _overlapping_sum(circuit: Circuit) -> Violation | None:
    """Prove determinism from implied literals: the children of a sum all fix some variables, each differently.

    States are written in binary, so that a literal is a set of bits known to be one and a set known to be zero.
    """
    indicators, zero = circuit.select(Op.INDICATOR), _zeros(circuit)
    widths = np.array([(len(variable.states) - 1).bit_length() for variable in circuit.variables], np.int64)
    bit_offsets = starts(widths)
    variables, states = indicators.variables, indicators.states.astype(np.uint64)
    others = states ^ ((1 << widths[variables]) - 1).astype(np.uint64)
    signatures = np.zeros(circuit.edges, np.uint64)
    for first in range(0, int(bit_offsets[-1]), 32):  # Half a word at a time: a state's bits may straddle the end.
        shifts = bit_offsets[variables] - first
        ones, zeros = (_words(circuit, indicators.ids, shifts, bits) for bits in (states, others))
        _sign_branches(circuit.ops, circuit.offsets, circuit.children, zero, ones, zeros, signatures)

    parents = np.repeat(np.arange(len(circuit), dtype=np.int32), np.diff(circuit.offsets))
    branches = np.flatnonzero((circuit.ops[parents] == Op.ADD) & ~zero[circuit.children])
    branches = branches[np.lexsort((signatures[branches], parents[branches]))]
    alike = (np.diff(parents[branches]) == 0) & (np.diff(signatures[branches]) == 0)
    if not alike.any():
        return None
    pair = branches[alike.argmax() :][:2]
    node, (left, right) = int(parents[pair[0]]), circuit.children[pair]
    rule = f"the children of %{node} are not known to exclude each other"
    detail = f"No variable that all of them fix tells %{left} from %{right}."
    return Violation(Property.DETERMINISTIC, node, rule, detail, certain=False)


def _words(circuit: Circuit, leaves: Ints, shifts: Ints, bits: Words) -> Words:
    """One word per node: `bits << shifts` at the leaves whose shift lies within a word, and otherwise 0."""
    inside = (shifts >= 0) & (shifts < 64)
    words = np.zeros(len(circuit), np.uint64)
    words[leaves[inside]] = bits[inside] << shifts[inside].astype(np.uint64)
    return words


def _zeros(circuit: Circuit) -> Flags:
    zero = np.zeros(len(circuit), bool)
    _mark_zeros(circuit.ops, circuit.offsets, circuit.children, circuit.payload, zero)
    return zero


@native
def _mark_zeros(ops: Ints, offsets: Ints, children: Ints, payload: Floats, zero: Flags) -> None:
    for node in range(len(ops)):
        if ops[node] < ADD:
            zero[node] = ops[node] == CONST and payload[node] == 0.0
            continue
        count = 0
        for edge in range(offsets[node], offsets[node + 1]):
            count += zero[children[edge]]
        zero[node] = count > 0 if ops[node] == MUL else count == offsets[node + 1] - offsets[node]


@native
def _scan_scopes(
    ops: Ints, offsets: Ints, children: Ints, zero: Flags, words: Words, smooth: bool, decomposable: bool
) -> tuple[int, int, np.uint64]:
    """Fill `words` with each node's variables. Returns an offending node, its child and the variables at fault."""
    for node in range(len(ops)):
        if zero[node]:
            continue
        for edge in range(offsets[node], offsets[node + 1]):
            child = children[edge]
            if decomposable and ops[node] == MUL and words[node] & words[child]:
                return node, child, words[node] & words[child]
            words[node] |= words[child]
        if smooth and ops[node] != MUL:
            for edge in range(offsets[node], offsets[node + 1]):
                child = children[edge]
                if words[child] != words[node] and not zero[child]:
                    return node, child, words[node] ^ words[child]
    return -1, -1, np.uint64(0)


@native
def _sign_branches(
    ops: Ints, offsets: Ints, children: Ints, zero: Flags, ones: Words, zeros: Words, signatures: Words
) -> None:
    """Mix into each edge of a sum the values that its child gives to the bits that all the children fix.

    Children with different signatures differ in such a bit; a collision can only lose a proof.
    """
    for node in range(len(ops)):
        first, last = offsets[node], offsets[node + 1]
        if ops[node] == MUL:
            for edge in range(first, last):
                ones[node] |= ones[children[edge]]
                zeros[node] |= zeros[children[edge]]
        elif ops[node] >= ADD:
            fixed = ones[node] = zeros[node] = ~np.uint64(0)
            for edge in range(first, last):
                child = children[edge]
                if not zero[child]:
                    ones[node] &= ones[child]
                    zeros[node] &= zeros[child]
                    fixed &= ones[child] | zeros[child]
            for edge in range(first, last):
                mixed = (signatures[edge] ^ (ones[children[edge]] & fixed)) * np.uint64(0x9E3779B97F4A7C15)
                signatures[edge] = mixed ^ (mixed >> np.uint64(29))
