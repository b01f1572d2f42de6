"""`acir opt`."""

import click

from acir.api.saving import find_writer, save
from acir.cli.options import ModelOptions
from acir.cli.output import check_output, destination
from acir.errors import AcirError
from acir.frontends.formats import format_of
from acir.ir import Model, Network
from acir.ir.circuit.text import circuit_lines
from acir.ir.tensor.text import program_lines
from acir.passes import CircuitPass, PassManager
from acir.passes.manager import Watcher
from acir.passes.pipeline import usage
from acir.passes.registry import PASSES, is_default
from acir.support.names import NameIndex, fold, printable
from acir.support.notes import warn
from acir.testing import PrintAfter, SameFunction, Timing


def run(
    model: ModelOptions,
    print_after: tuple[str, ...],
    timing: bool,
    check: bool,
    tensors: bool,
    task: str | None,
    output: str | None,
) -> None:
    """Print the circuit after the passes, or write their result in the format that the output's name says."""
    if task is not None and not tensors:
        raise AcirError("--task chooses the query of --tensors. Add that, or leave it out.")
    check_output(output, model.path, *model.plugin)
    watch: list[Watcher] = [*_printers(model, ",".join(print_after)), *[Timing()] * timing, *[SameFunction()] * check]
    source = model.load(otherwise="air")
    format = format_of(output or "")
    if tensors:
        _print_tensors(model, source, watch, task or "log-prob", output)
    elif output is None or format is None or format.name == "air":
        circuit = model.compile_any(source, passes=model.pipeline, watch=watch).circuit
        with destination(output) as stream:
            stream.writelines(line.encode() for line in circuit_lines(circuit))
    elif isinstance(source, Network) and format.is_written() and format.takes in (Network, Model):
        _check_for_networks(model, output)
        save(PassManager(model.pipeline, watch=watch).run_network(source), output)
    elif format.takes is Model:
        raise AcirError(f"cannot write {output}: an .acir file cannot hold what passes make of a circuit. Use .air.")
    else:
        find_writer(type(source), output, compiled=True)
        model.compile_any(source, passes=model.pipeline, watch=watch).save(output)


def _print_tensors(model: ModelOptions, source: Model, watch: list[Watcher], task: str, output: str | None) -> None:
    """Print a query's tensor program. Unless passes are named, it is the one that the default passes give."""
    if format_of(output or "") is not None:
        raise AcirError(f"cannot write {output}: that format holds no tensor program. Use a name such as program.txt.")
    program = model.compile(source, watch=watch).tensor_program(task)
    with destination(output) as stream:
        stream.writelines(line.encode() for line in program_lines(program))


def _check_for_networks(model: ModelOptions, output: str) -> None:
    """Refuse what only a circuit could show. The default passes change no network and no answer."""
    if model.target or model.observable or model.noisy_or:
        raise AcirError(f"{output} gets a whole network: leave out --target, --observable and --noisy-or.")
    for step in model.pipeline:
        if isinstance(step, CircuitPass) and not is_default(step):
            raise AcirError(
                f"cannot write {output}: pass {step.name!r} gives a circuit, and that format holds a network. "
                "Use .air or .ac."
            )


def list_passes() -> None:
    """Print each pass with the first line of its docstring, and its options."""
    passes, failures = PASSES.members()
    for step in passes:
        docstring = step.__doc__ or ""
        is_generated = docstring.startswith(f"{step.__name__}(")  # A dataclass without one gets its signature.
        summary = "" if is_generated else docstring.strip().partition("\n")[0]
        click.echo(printable(f"{step.name:19} {summary}{f' ({usage(step)})' if usage(step) else ''}".rstrip()))
    for failure in failures:
        warn(failure)


def _printers(model: ModelOptions, text: str) -> list[Watcher]:
    wanted, index = (
        [name for name in text.split(",") if name.strip()],
        NameIndex(list({step.name: 0 for step in model.pipeline})),
    )
    if "all" in map(fold, wanted):
        return [PrintAfter()]
    for name in wanted:
        if not index.matches(name):
            raise AcirError(f"--print-after: the pipeline has no pass {name!r}. {index.advice(name, 'passes')}")
    return [PrintAfter(*(index.names[index.matches(name)[0]] for name in wanted))] if wanted else []
