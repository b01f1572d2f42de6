"""Sort nodes into layers, in which no node depends on another.

A layer can run in parallel, or in one tight loop. But sorting a whole large circuit by depth separates values from
their uses, so for a CPU the sort stays within windows of the existing order. Layers are never padded.
"""

from dataclasses import dataclass

import numpy as np

from acir.errors import AcirError
from acir.ir import Circuit, Property, reorder
from acir.passes.base import CircuitPass
from acir.support.arrays import Ints
from acir.support.native import native


@dataclass(frozen=True)
class Layerize(CircuitPass):
    """Order nodes by depth: throughout, or within each `window` of so many nodes."""

    name = "layerize"
    preserves = Property.ALL

    window: int | None = None

    def run(self, circuit: Circuit) -> Circuit:
        window = len(circuit) if self.window is None else self.window
        if window < 1:
            raise AcirError(f"the window of {self.name!r} must be at least 1, not {window}.")
        return reorder(circuit, np.argsort(layers(circuit, window), kind="stable"))


def layers(circuit: Circuit, window: int) -> Ints:
    """Each node's layer: its depth within its window, counted on from the layers of earlier windows."""
    result = np.empty(len(circuit), np.int32)
    _number_layers(circuit.offsets, circuit.children, window, result)
    return result


@native
def _number_layers(offsets: Ints, children: Ints, window: int, layer_of: Ints) -> None:
    top = -1
    for start in range(0, len(layer_of), window):
        floor = top + 1
        for node in range(start, min(start + window, len(layer_of))):
            layer = floor
            for edge in range(offsets[node], offsets[node + 1]):
                if layer_of[children[edge]] >= layer:
                    layer = layer_of[children[edge]] + 1
            layer_of[node] = layer
            if layer > top:
                top = layer
