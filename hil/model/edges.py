"""Strips the conversions that wrap an integer core in float32 or uint8."""

from dataclasses import replace

from hil.model.flatbuffer import ModelFile, Node
from hil.model.levels import COMPUTED_TYPES

_OUTER_TYPES = ("float32", "uint8")
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


def strip_edges(file: ModelFile) -> tuple[ModelFile, list[str]]:
    """The integer core, and a note for each edge that was stripped."""
    entries = {index: node for index in file.inputs if (node := _entry(file, index))}
    exits = {index: node for index in file.outputs if (node := _exit(file, index))}
    inner = {index: node.outputs[0] for index, node in entries.items()}
    inner |= {index: node.inputs[0] for index, node in exits.items()}
    stripped = {node.index for node in (*entries.values(), *exits.values())}

    def inside(indices: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(inner.get(index, index) for index in indices)

    core = replace(
        file,
        nodes=tuple(replace(n, inputs=inside(n.inputs)) for n in file.nodes if n.index not in stripped),
        inputs=inside(file.inputs),
        outputs=inside(file.outputs),
    )
    notes = [
        f"Left out the conversion of the {file.tensors[index].dtype} {side} ({node.name}, operator "
        f"{node.index}): the board {verb} {file.tensors[inner[index]].dtype}."
        for side, verb, edges in (("input", "starts from", entries), ("output", "returns", exits))
        for index, node in edges.items()
    ]
    return core, notes


def _converts(file: ModelFile, node: Node, outer: tuple[int, ...], inner: tuple[int, ...]) -> bool:
    return (
        node.name in _CONVERSIONS
        and len(outer) == len(inner) == 1
        and file.tensors[outer[0]].dtype in _OUTER_TYPES
        and file.tensors[inner[0]].dtype in COMPUTED_TYPES
    )


def _readers(file: ModelFile, index: int) -> list[Node]:
    """The operators that use a tensor's values, and not just its shape."""
    return [node for node in file.nodes if index in node.inputs and node.name != "SHAPE"]


def _entry(file: ModelFile, index: int) -> Node | None:
    readers = _readers(file, index)
    if len(readers) == 1 and _converts(file, readers[0], readers[0].inputs, readers[0].outputs):
        return readers[0]
    return None


def _exit(file: ModelFile, index: int) -> Node | None:
    writers = [node for node in file.nodes if index in node.outputs]
    if (
        writers
        and not _readers(file, index)
        and _converts(file, writers[0], writers[0].outputs, writers[0].inputs)
    ):
        return writers[0]
    return None
