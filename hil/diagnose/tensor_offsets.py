"""Where each tensor lies in the arena, and which layer puts it there."""

from dataclasses import dataclass

from hil.model.graph import Graph
from hil.runtime.harness import BuiltModel


@dataclass(frozen=True)
class TensorOffset:
    offset: int
    written_at: int  # a position among the layers; -1 for an input


def tensor_offsets_of(graph: Graph, built: BuiltModel) -> dict[int, TensorOffset]:
    """By tensor index."""
    tensor_offsets = {
        layer.tensor: TensorOffset(layer.offset, position) for position, layer in enumerate(built.layers)
    }
    for tensor, offset in zip(graph.inputs, built.input_offsets, strict=True):
        tensor_offsets[tensor.index] = TensorOffset(offset, -1)
    for op in graph.operators:
        if op.output.index not in tensor_offsets:  # a reshape, which has no layer
            tensor_offsets[op.output.index] = tensor_offsets[op.source.index]
    return tensor_offsets
