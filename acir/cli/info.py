"""`acir info`."""

from typing import Any

from acir.cli.options import ModelOptions
from acir.cli.output import note, printable
from acir.errors import AcirError
from acir.ir import Network
from acir.support.units import format_bytes


def describe(options: ModelOptions) -> dict[str, Any]:
    """The facts about a model, as `--json` prints them."""
    model = options.load()
    kernel = options.compile(model)
    memory: dict[str, int | None] = {"circuit": kernel.circuit.nbytes, "tables": None, "workspace": None}
    try:
        memory |= kernel.memory("marginals")
    except AcirError as error:
        note(str(error))
    return {
        "name": model.name if isinstance(model, Network) else "circuit",
        "variables": len(kernel.variables),
        "states": sum(len(variable.states) for variable in kernel.variables),
        "parameters": sum(f.table.size for f in model.factors) if isinstance(model, Network) else len(model.parameters),
        "observable": len(kernel.observable),
        "targets": len(kernel.targets),
        "nodes": kernel.stats.nodes,
        "edges": kernel.stats.edges,
        "layers": kernel.stats.layers,
        "properties": kernel.circuit.properties.labels,
        "memory": memory | {"budget": kernel.max_memory},
    }


def format_description(facts: dict[str, Any]) -> str:
    """The same facts for a person."""
    memory = {key: "unknown" if size is None else format_bytes(size) for key, size in facts["memory"].items()}
    rows = {
        "model": printable(facts["name"]),
        "variables": "{variables:,} ({observable:,} observable, {targets:,} targets)".format(**facts),
        **{key: f"{facts[key]:,}" for key in ("states", "parameters", "nodes", "edges", "layers")},
        "properties": ", ".join(facts["properties"]) or "none known",
        "memory": "circuit {circuit}; marginals {tables}, and {workspace} a thread; budget {budget}".format(**memory),
    }
    return "".join(f"{label:12}{text}\n" for label, text in rows.items())
