"""A model's integer core: strips the float32 or uint8 conversions around it, and writes it as a .tflite.

The writer edits the file's own tables and does not start from the graph: an option that hil misreads must
show up as a mismatch, and not be passed on to the interpreter.
"""

from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from hil.model.flatbuffer import ModelFile, Node
from hil.model.graph import Graph, Operator, Tensor
from hil.model.levels import COMPUTED_TYPES
from hil.model.state import SET_UP_OPERATORS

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


def write_core(file: ModelFile, graph: Graph) -> bytes:
    model, main = file.unpacked, file.unpacked.subgraphs[0]
    main.inputs = [tensor.index for tensor in graph.inputs]
    main.outputs = [tensor.index for tensor in graph.outputs]
    for tensor in (tensor for tensor in graph.tensors if not tensor.is_state):
        _fix_tensor(model, tensor, folded=tensor.data is not None and file.tensors[tensor.index].data is None)
    originals, main.operators = main.operators, []
    kept = {op.index: op for op in graph.operators}
    for node in file.nodes:
        if node.index in kept and node.name == "SPACE_TO_BATCH_ND":
            _pad_beforehand(model, kept[node.index], originals[node.index])
        if node.index in kept or node.name in SET_UP_OPERATORS:
            main.operators.append(originals[node.index])
    _drop_unused_codes(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _add_buffer(model: Any, values: NDArray[Any]) -> int:
    model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
    return len(model.buffers) - 1


def _fix_tensor(model: Any, tensor: Tensor, *, folded: bool) -> None:
    raw = model.subgraphs[0].tensors[tensor.index]
    raw.shape, raw.shapeSignature = list(tensor.shape), None
    if raw.quantization:  # LiteRT refuses the value that older converters gave a bias
        raw.quantization.quantizedDimension = tensor.quantized_dimension
    if folded:
        raw.buffer = _add_buffer(model, tensor.values)


def _pad_beforehand(model: Any, op: Operator, raw: Any) -> None:
    """TFLM's SPACE_TO_BATCH_ND pads with uninitialized memory, so a PAD before it does the padding."""
    main, inner = model.subgraphs[0], op.inputs[2].values.reshape(-1, 2)
    margins = np.zeros((len(op.source.shape), 2), np.int32)
    margins[1 : 1 + len(inner)] = inner
    margins_at, no_margins_at, padded_at = range(len(main.tensors), len(main.tensors) + 3)
    for values in (margins, np.zeros(inner.shape, np.int32)):
        buffer = _add_buffer(model, values)
        main.tensors.append(schema.TensorT(list(values.shape), schema.TensorType.INT32, buffer))
    shape, source = op.source.shape + margins.sum(axis=1), main.tensors[op.source.index]
    main.tensors.append(schema.TensorT(shape.tolist(), source.type, quantization=source.quantization))
    pad = schema.BuiltinOperator.PAD
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=pad, version=2, builtinCode=pad))
    main.operators.append(
        schema.OperatorT(len(model.operatorCodes) - 1, [op.source.index, margins_at], [padded_at])
    )
    raw.inputs = [padded_at, op.inputs[1].index, no_margins_at]


def _drop_unused_codes(model: Any) -> None:
    """Removes unused operator codes: an interpreter refuses a file that even lists an operator that it
    lacks.
    """
    operators = [operator for subgraph in model.subgraphs for operator in subgraph.operators or ()]
    codes = sorted({operator.opcodeIndex for operator in operators})
    model.operatorCodes = [model.operatorCodes[code] for code in codes]
    for operator in operators:
        operator.opcodeIndex = codes.index(operator.opcodeIndex)
