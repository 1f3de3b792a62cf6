"""Writes a model's integer core as a .tflite file of its own.

It edits the file's own tables and does not start from the graph: an option that hil misreads must show up
as a mismatch, and not be passed on to the interpreter.
"""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from hil.model.flatbuffer import ModelFile
from hil.model.graph import Graph, Operator, Tensor
from hil.model.state import SET_UP_OPERATORS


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
    """An interpreter refuses a file that so much as lists an operator that it lacks."""
    operators = [operator for subgraph in model.subgraphs for operator in subgraph.operators or ()]
    codes = sorted({operator.opcodeIndex for operator in operators})
    model.operatorCodes = [model.operatorCodes[code] for code in codes]
    for operator in operators:
        operator.opcodeIndex = codes.index(operator.opcodeIndex)
