"""A tensor program's text reads back to the same program, and a mistake in it is refused with its line."""

import re
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acir
from acir.ir import TensorProgram, format_program, parse_program, verify_program
from acir.ir.tensor.program import Region
from tests import models
from tests.ir.test_tensor_verify import dense_programs, gate_programs, network_programs, recording

TEXT = """\
acir-tensors 1
variable "a (b); [c]" = x, "y, z", w
variable ports = 0, 1
continuous R = 0.0 1.0, 2.5 0.1
axis a0 = 2
axis a1 = 2
%0[a0] = evidence "a (b); [c]" states("y, z", x)
%1[a0, a1] = const 0.1, -0.0, 5e-324, 1e+300 selects(a0)
%2[a0] = contract %0, %1 sum(a1) merge(a0 %1) max live(10)
%3[a0] = param 0.5, 0.25 indices(0, -1)
%4[a0] = contract %2, %3 merge(a0)
%5[] = contract %4, %3 sum(a0) tiled live(1)
%6[] = scale %5
%7[] = scale_ratio %6 may_vanish
%8[] = row_share %5
%9[a0] = sum_rows %8, %4, %3
%10[a1] = region zero, 0 needs(%0)
%11[] = add %5, %7
scales %6
circuit
  parameters 0.5
  properties smooth
  %0 = indicator R "N(0, 1)"
  return %0
"""


def assert_same(first, second, names):
    for name in names:
        own = getattr(first, name)
        other = getattr(second, name)
        if isinstance(own, np.ndarray | np.generic):
            assert np.array_equal(own, other), name
        else:
            assert own == other, name


def check_round_trips(programs):
    for program in programs:
        text = format_program(program)
        parsed = parse_program(text)
        assert format_program(parsed) == text
        assert_same(program, parsed, ["variables", "sizes", "ports", "scales"])
        assert_same(program.circuit, parsed.circuit, [f.name for f in fields(program.circuit) if f.name != "broken"])
        for own, other in zip(program.ops, parsed.ops, strict=True):
            assert type(own) is type(other)
            assert_same(own, other, [field.name for field in fields(own)])


@settings(max_examples=15)
@given(network_programs() | gate_programs())
def test_every_stage_of_a_network_reads_back(programs):
    check_round_trips(programs)


@pytest.mark.parametrize("seed", range(3))
def test_every_stage_of_circuits_trees_and_mixtures_reads_back(seed):
    check_round_trips(dense_programs(seed))


@settings(max_examples=15)
@given(models.circuits())
def test_any_circuit_reads_back_as_one_region(circuit):
    check_round_trips([TensorProgram.of(circuit)])


def test_every_op_and_clause_is_written_as_it_was_read():
    assert format_program(parse_program(TEXT)) == TEXT


def with_ports(size, state):
    return (
        f"variable ports = 0, 1\naxis wide = {size}\n%one[] = const 1\n%all[wide] = contract %one, %one tiled\n"
        f"%root[] = region 0\nports %all\ncircuit\n%port = indicator ports_ {state}\nreturn %port\n"
    )


def test_the_states_of_the_ports_get_no_labels():
    program = parse_program(with_ports(2 * 10**9, 1999999999))
    assert "%0 = indicator ports_ 1999999999\n" in format_program(program)
    assert "states" not in vars(program.circuit.variables[-1])


@pytest.mark.parametrize("state", [2 * 10**9, -1, "x", "9" * 5000])
def test_a_port_that_does_not_exist_is_refused(state):
    with pytest.raises(acir.ModelError, match=r"line 8: .* Its states are 0 to 1999999999"):
        parse_program(with_ports(2 * 10**9, state))


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("tensors 1", "tensors 2", 1, "reads version 1"),
        ("axis a1 = 2", "axes a1 = 2", 6, "cannot read 'axes a1 = 2'"),
        ("axis a1", "axis a0", 6, "axis a0 is declared twice"),
        ("a1 = 2", "a1 = 0", 6, "an axis has from 1 to"),
        ("a1 = 2", "a1 = 100000000000", 6, "an axis has from 1 to"),
        ("a1 = 2", "a1 = 2.5", 6, "not a whole number"),
        ("a1 = 2", "a1 = 1000000000", 8, "these axes need 2,000,000,000 values, not 4"),
        ("a1 = 2", "a1 = 2000000000", 8, "a tensor may have at most"),
        ('evidence "a (b); [c]"', "evidence B", 7, "unknown variable 'B'"),
        ('z", x)', 'z", v)', 7, "has no state 'v'"),
        ("1e+300", "1e999", 8, "not a finite number"),
        ("selects(a0)", "selects(a0, a1)", 8, "one axis at most"),
        ("%2[a0]", "%1[a0]", 9, "%1 is defined twice"),
        ("%2[a0]", "%2", 9, "an op is written as"),
        ("%2[a0]", "%2[a7]", 9, "'a7' is not an axis"),
        ("contract %0, %1", "contract %0, %3", 9, "'%3' is not a tensor"),
        ("contract %0, %1", "contract %0", 9, "contract has 1 operands, but takes 2"),
        ("contract %0, %1", "einsum %0, %1", 9, "unknown op 'einsum'"),
        ("sum(a1)", "sum(a1) sum(a1)", 9, "A clause is written once"),
        ("sum(a1)", "over(a1)", 9, "contract has no clause 'over'"),
        ("live(10)", "live(10", 9, "lacks its `)`"),
        ("live(10)", "live(12)", 9, "a 0 or a 1"),
        ("%6[]", "%6[a0]", 13, "scale gives a tensor without axes"),
        ("zero, 0", "zero, 1", 17, "%10 takes output 1 of a circuit that has 1"),
        ("scales %6", "scales %5", 19, "%5 is among the scales, but is none"),
        ("properties smooth", "variable B = x", 22, "declared before the `circuit` line"),
        ("return %0", "return %1", 24, "'%1' is not a node"),
        ("  return %0\n", "", 24, "Is it truncated?"),
    ],
)
def test_a_mistake_is_refused_with_its_line(old, new, line, message):
    assert TEXT.count(old) == 1
    with pytest.raises(acir.ModelError, match=f"^p.txt, line {line}: .*{re.escape(message)}"):
        parse_program(TEXT.replace(old, new), "p.txt")


def test_a_broken_rule_is_told_in_the_names_of_the_text():
    text = with_ports(3, 0).replace("%one tiled", "%one")
    with pytest.raises(acir.ModelError, match="line 4: %all keeps wide, which neither operand has"):
        parse_program(text)


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_text_is_read_or_refused(data):
    pieces = re.findall(r"%?\w+|.", TEXT, re.DOTALL)
    pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(st.sampled_from(["", *sorted(set(pieces))]))
    programs = []
    with suppress(acir.ModelError):
        programs.append(parse_program("".join(pieces)))
    check_round_trips(programs)


def test_the_wrong_kind_of_argument_is_refused():
    with pytest.raises(acir.AcirError, match="takes text"):
        parse_program(Path("program.txt"))
    with pytest.raises(acir.AcirError, match="only a TensorProgram"):
        format_program(models.n1())


def test_a_kernel_gives_the_program_of_each_query():
    with recording(0):
        kernel = acir.compile(models.chain(6))
        programs = [kernel.tensor_program(), kernel.tensor_program("marginals", ["X2"]), kernel.tensor_program("mpe")]
    assert [program.results for program in programs] == [1, 3, 1]
    for program in programs:
        verify_program(program)
        assert program.tiled_products
        assert isinstance(program.ops[-1], Region)


def test_a_kernel_refuses_a_program_that_it_does_not_have():
    with pytest.raises(acir.TooLarge, match="each case is answered on its own"):
        acir.compile(models.diagnosis(3, 2, 2), noisy_or="per-case").tensor_program()
    with pytest.raises(acir.AcirError, match="is for formulas"):
        acir.compile(models.n1()).tensor_program("weighted_count")


def test_the_command_line_prints_a_program(cli):
    assert cli("opt", "n1.bif", "--tensors").stdout == format_program(
        acir.compile(acir.load("n1.bif")).tensor_program()
    )
    cli("opt", "car.bif", "--tensors", "--task", "marginals", "--target", "Fuel", "-o", "car.txt")
    assert parse_program(Path("car.txt").read_text()).results == 4
    assert "holds no tensor program" in cli("opt", "n1.bif", "--tensors", "-o", "n1.air", status=2).output
    assert "query of --tensors" in cli("opt", "n1.bif", "--task", "mpe", status=2).output
