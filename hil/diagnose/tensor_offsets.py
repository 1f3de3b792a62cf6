"""Where each tensor lies in the arena, and which layer puts it there."""

from dataclasses import dataclass

from hil.model.graph import Graph
from hil.runner.firmware import BuiltModel


@dataclass(frozen=True)
class Home:
    offset: int
    written_at: int  # a position among the layers; -1 for an input


def homes_of(graph: Graph, built: BuiltModel) -> dict[int, Home]:
    """By tensor index."""
    homes = {layer.tensor: Home(layer.offset, position) for position, layer in enumerate(built.layers)}
    for tensor, offset in zip(graph.inputs, built.input_offsets, strict=True):
        homes[tensor.index] = Home(offset, -1)
    for op in graph.operators:
        if op.output.index not in homes:  # a reshape, which has no layer
            homes[op.output.index] = homes[op.source.index]
    return homes
