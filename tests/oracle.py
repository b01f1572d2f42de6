"""The reference evaluator: enumeration in exact fractions. It shares no code with the compiler."""

import itertools
import math
from decimal import Decimal
from fractions import Fraction


def joint(network):
    """The probability of every joint state."""
    weights = {
        state: math.prod(Fraction(float(f.table[tuple(state[axis] for axis in f.scope)])) for f in network.factors)
        * math.prod(conditional(gate, state) for gate in network.gates)
        for state in itertools.product(*(range(len(variable.states)) for variable in network.variables))
    }
    total = sum(weights.values())
    return {state: Fraction(weight) / total for state, weight in weights.items()}


def conditional(gate, state):
    """The chance that the highest of the independent draws is the child's level."""
    draws = [link[state[parent]] for parent, link in zip(gate.scope, gate.links, strict=False)] + [gate.leak]
    draws = [[Fraction(float(p)) for p in draw] for draw in draws]
    level = gate.levels.index(state[gate.scope[-1]])
    return math.prod(sum(d[: level + 1]) / sum(d) for d in draws) - math.prod(sum(d[:level]) / sum(d) for d in draws)


def agreeing(states, codes, likelihoods=None):
    """The joint states that a row of codes allows, weighted by `{variable: weights}`."""
    return {
        state: p * math.prod(Fraction(weights[state[v]]) for v, weights in (likelihoods or {}).items())
        for state, p in states.items()
        if all(code in (-1, value) for code, value in zip(codes, state, strict=True))
    }


def marginals(network, states):
    """Every variable's posterior, side by side."""
    total = sum(states.values())
    return [
        float(sum(p for state, p in states.items() if state[position] == value) / total) if total else math.nan
        for position, variable in enumerate(network.variables)
        for value in range(len(variable.states))
    ]


def tree_value(tree, codes, combine=sum, only=None):
    """Return a row's probability under a hidden tree, to 28 digits. With `max`, return its largest term.

    `only` is (variable, its parent's hidden state, its own), to which the terms are limited. None stands for any.
    """
    first = [0, *itertools.accumulate(len(variable.states) for variable in tree.variables)]
    parents, hidden = tree.parents.tolist(), range(tree.emissions.shape[1])
    order = [parents.index(-1)]
    for variable in order:
        order += [child for child, parent in enumerate(parents) if parent == variable]
    below = {variable: [Decimal(1) for _ in hidden] for variable in [-1, *order]}
    for variable in reversed(order):
        emissions = tree.emissions[first[variable] : first[variable + 1]].tolist()
        emissions = emissions if codes[variable] < 0 else [emissions[codes[variable]]]
        beliefs = [below[variable][j] * combine(Decimal(state[j]) for state in emissions) for j in hidden]
        above, own = only[1:] if only and only[0] == variable else (None, None)
        for i, row in enumerate(tree.transitions[variable].tolist()):
            terms = (Decimal(row[j]) * beliefs[j] * (above in (None, i) and own in (None, j)) for j in hidden)
            below[parents[variable]][i] *= combine(terms)
    return Fraction(below[-1][0])


def log(fraction):
    return math.log(fraction.numerator) - math.log(fraction.denominator) if fraction else -math.inf


def evaluate(circuit, indicators, parameters=None):
    """A circuit's outputs, for one value of each indicator and parameter."""
    parameters = circuit.parameters if parameters is None else parameters
    values = []
    for node, (op, payload) in enumerate(zip(circuit.ops.tolist(), circuit.payload.tolist(), strict=True)):
        below = [values[child] for child in circuit.children[circuit.offsets[node] : circuit.offsets[node + 1]]]
        if op < 3:
            values.append(Fraction(payload if op == 0 else (parameters, indicators)[op - 1][int(payload)]))
        else:
            values.append((sum, math.prod, max)[op - 3](below))
    return [values[output] for output in circuit.outputs]
