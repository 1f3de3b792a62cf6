"""The bytes of a .tflite file as tensors and operators, checked only for damage."""

import math
import re
import struct
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.graph import Tensor

# Each is far beyond what an STM32 holds.
MAX_MODEL_BYTES = 32 * 2**20
MAX_TENSORS = 8192
MAX_OPERATORS = 2048
MAX_TENSOR_VALUES = 2**24
MAX_RANK = 8

ABSENT = -1  # in place of an optional input

_NAME_LENGTH = 200
_READ_TYPES = ("int8", "int16", "int32", "int64")  # no integer operator needs the values of any other


def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if name.isupper()}


_OPERATOR_NAMES = _names(schema.BuiltinOperator)
_TYPE_NAMES = _names(schema.TensorType)
_OPTION_NAMES = {
    "padding": _names(schema.Padding),
    "fused_activation_function": _names(schema.ActivationFunctionType),
}


@dataclass(frozen=True)
class Node:
    """An operator that names its tensors by index."""

    index: int
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any]


@dataclass(frozen=True)
class ModelFile:
    tensors: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    dynamic_axes: dict[int, tuple[int, ...]]  # by input: the axes whose size the file does not fix
    unpacked: Any  # the schema's ModelT, with the main subgraph and the one that CALL_ONCE runs
    variables: frozenset[int] = frozenset()  # the tensors in which an operator keeps its state
    initializer: "ModelFile | None" = None  # the subgraph that CALL_ONCE runs, to give variables their values


def printable(raw: bytes | None) -> str:
    text = (raw or b"")[:_NAME_LENGTH].decode(errors="replace")
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def damaged(name: str, detail: str) -> InputError:
    return InputError(f"{name} is truncated or damaged: {detail}.", "Copy or convert the model again.")


def too_large(name: str, detail: str) -> InputError:
    return InputError(f"{name} is too large for any supported board: {detail}.", "Use a smaller model.")


def parse(tflite: bytes, name: str) -> ModelFile:
    if len(tflite) > MAX_MODEL_BYTES:
        raise too_large(name, f"the limit for a .tflite file is {MAX_MODEL_BYTES // 2**20} MiB")
    if tflite[4:8] != b"TFL3":
        raise InputError(
            f"{name} is not a .tflite model: it {'does not begin as one' if tflite else 'is empty'}.",
            "Give the file that the TFLite converter wrote, or a C file that holds it as an array. "
            "`hil quantize` converts a Keras model.",
        )
    try:
        return _describe_model(_unpack(tflite, name), _keras_names(tflite))
    except _DamagedError as error:
        raise damaged(name, str(error)) from error
    # The schema's reader checks nothing, so a bad offset raises any of these.
    except (struct.error, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise damaged(
            name, f"its tables point outside its {len(tflite):,} bytes or at invalid data"
        ) from error


class _DamagedError(Exception):
    pass


def _unpack(tflite: bytes, name: str) -> Any:
    root = schema.Model.GetRootAs(tflite)
    if root.Version() != 3:
        raise InputError(f"{name} has schema version {root.Version()}, and hil reads version 3.")
    model = schema.ModelT()
    model.version = root.Version()
    model.subgraphs = [_unpack_subgraph(root, 0, len(tflite), name)]
    model.operatorCodes = [
        schema.OperatorCodeT.InitFromObj(root.OperatorCodes(i)) for i in range(root.OperatorCodesLength())
    ]
    model.buffers = [schema.BufferT.InitFromObj(root.Buffers(i)) for i in range(root.BuffersLength())]
    for operator in model.subgraphs[0].operators or ():
        if isinstance(options := operator.builtinOptions, schema.CallOnceOptionsT):
            if len(model.subgraphs) > 1 or not 0 < options.initSubgraphIndex < root.SubgraphsLength():
                raise _DamagedError("it does not have one subgraph for one CALL_ONCE")
            model.subgraphs.append(_unpack_subgraph(root, options.initSubgraphIndex, len(tflite), name))
            options.initSubgraphIndex = 1
    for buffer in model.buffers:
        if buffer.offset > 1:  # the data follows the flatbuffer
            buffer.data = np.frombuffer(tflite, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return model


def _unpack_subgraph(root: Any, index: int, file_bytes: int, name: str) -> Any:
    """Counts are checked before anything is built from them."""
    subgraph = root.Subgraphs(index)
    tensors, operators = subgraph.TensorsLength(), subgraph.OperatorsLength()
    most = max(tensors, operators, root.BuffersLength(), root.OperatorCodesLength())
    if 4 * most > file_bytes:
        raise _DamagedError("it lists more tables than it has room for")
    if most > 2 * MAX_TENSORS or tensors > MAX_TENSORS or operators > MAX_OPERATORS:
        raise too_large(name, f"the limits are {MAX_OPERATORS:,} operators and {MAX_TENSORS:,} tensors")
    return schema.SubGraphT.InitFromObj(subgraph)


def _keras_names(tflite: bytes) -> dict[int, str]:
    """Returns the Keras names by tensor, from the signature.

    The converter reorders outputs and names them all alike.
    """
    root = schema.Model.GetRootAs(tflite)
    if not root.SignatureDefsLength() or (signature := root.SignatureDefs(0)).SubgraphIndex():
        return {}
    edges = [signature.Inputs(i) for i in range(min(signature.InputsLength(), MAX_TENSORS))]
    edges += [signature.Outputs(i) for i in range(min(signature.OutputsLength(), MAX_TENSORS))]
    return {edge.TensorIndex(): printable(edge.Name()) for edge in edges}


def _describe_model(model: Any, keras_names: dict[int, str]) -> ModelFile:
    main, *others = model.subgraphs
    file = _describe(model, main, keras_names)
    if not file.inputs or not file.outputs or len(set(file.inputs)) < len(file.inputs):
        raise _DamagedError("its lists of inputs and outputs are empty or repeat a tensor")
    return replace(file, initializer=_describe(model, others[0], {})) if others else file


def _describe(model: Any, subgraph: Any, keras_names: dict[int, str]) -> ModelFile:
    tensors = tuple(
        replace(_tensor(index, raw, model.buffers), keras_name=keras_names.get(index, ""))
        for index, raw in enumerate(subgraph.tensors or ())
    )
    nodes = tuple(
        _node(index, raw, model.operatorCodes) for index, raw in enumerate(subgraph.operators or ())
    )
    inputs, outputs = _numbers(subgraph.inputs, MAX_TENSORS), _numbers(subgraph.outputs, MAX_TENSORS)
    named = [*inputs, *outputs]
    for node in nodes:
        named += [*node.outputs, *(index for index in node.inputs if index != ABSENT)]
    if not all(0 <= index < len(tensors) for index in named):
        raise _DamagedError("it refers to a tensor that it does not have")
    signatures = {index: _numbers(subgraph.tensors[index].shapeSignature, MAX_RANK) for index in inputs}
    dynamic_axes = {
        i: tuple(axis for axis, n in enumerate(sizes) if n < 0) for i, sizes in signatures.items()
    }
    variables = frozenset(index for index, raw in enumerate(subgraph.tensors or ()) if raw.isVariable)
    return ModelFile(tensors, nodes, inputs, outputs, dynamic_axes, model, variables)


def _numbers(vector: Any, limit: int) -> tuple[Any, ...]:
    if vector is None:
        return ()
    if len(vector) > limit:
        raise _DamagedError(f"a list has {len(vector):,} entries where {limit:,} is the most")
    return tuple(np.asarray(vector).tolist())


def _tensor(index: int, raw: Any, buffers: list[Any]) -> Tensor:
    shape, dtype = _numbers(raw.shape, MAX_RANK), _TYPE_NAMES[raw.type].lower()
    if any(size < 0 for size in shape):
        raise _DamagedError(f"tensor {index} has a negative size")
    if raw.sparsity is not None:
        dtype = f"sparse {dtype}"
    quantization = raw.quantization or schema.QuantizationParametersT()
    scales = _numbers(quantization.scale, max(shape, default=1) or 1)
    zero_points = _numbers(quantization.zeroPoint, max(shape, default=1) or 1)
    if not all(0 <= scale < math.inf for scale in scales) or (scales and len(zero_points) != len(scales)):
        raise _DamagedError(f"tensor {index} has impossible scales")
    # Older converters gave a bias the quantized dimension of its weights.
    axis = quantization.quantizedDimension if len(shape) > 1 and len(scales) > 1 else 0
    if len(scales) > 1 and not (0 <= axis < len(shape) and shape[axis] == len(scales)):
        raise _DamagedError(f"tensor {index} does not have one scale per channel")
    data = _data(index, buffers[raw.buffer].data, dtype, shape)
    return Tensor(index, printable(raw.name), shape, dtype, scales, zero_points, axis, data)


def _data(index: int, raw: NDArray[np.uint8] | None, dtype: str, shape: tuple[int, ...]) -> Any:
    if raw is None or len(raw) == 0:
        return None
    if dtype not in _READ_TYPES:
        return raw
    if len(raw) != math.prod(shape) * np.dtype(dtype).itemsize:
        raise _DamagedError(f"the {len(raw):,} bytes of tensor {index} do not fit its shape")
    return np.frombuffer(raw, dtype).reshape(shape)


def _node(index: int, raw: Any, codes: list[Any]) -> Node:
    code = codes[raw.opcodeIndex]
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    name = _OPERATOR_NAMES.get(number, f"builtin operator {number}")
    if name == "CUSTOM":
        name = f"custom operator {printable(code.customCode)}"
    options = {}
    for field, value in vars(raw.builtinOptions).items() if raw.builtinOptions else ():
        key = re.sub("(?=[A-Z])", "_", field).lower()
        options[key] = _OPTION_NAMES[key][value] if key in _OPTION_NAMES else value
    return Node(index, name, _numbers(raw.inputs, MAX_TENSORS), _numbers(raw.outputs, MAX_TENSORS), options)
