"""A .tflite file with one operator, so that an interpreter can say what a kernel must give."""

import math
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from hil.model.graph import CHANNEL_AXIS, Shape

# With this scale the activation clamps at 100 levels either side of the zero point: a kernel must apply both
# bounds, and few outputs hide behind them.
_SCALE = 0.01
_ACTIVATION = schema.ActivationFunctionType.RELU_N1_TO_1
_ADD_TENSORS = ((0.3711, -11), (0.5893, 20), (1, 5))  # scales as multiples of _SCALE, and zero points


@dataclass(frozen=True, eq=False)
class Constants:
    weights: NDArray[np.int8]  # an output channel along the first axis
    bias: NDArray[np.int32]
    multipliers: NDArray[np.float64]  # from a channel's sum to its output's levels
    input_zero_point: int
    output_zero_point: int


def one_operator_model(name: str, image: Shape, constants: Constants, stride: int = 1) -> bytes:
    """An operator with weights. `image` is the input's shape, which a convolution pads."""
    channels = len(constants.weights)
    weights = np.swapaxes(constants.weights, 0, CHANNEL_AXIS[name])
    model = _empty_model()
    tensors = [
        _tensor(image, [_SCALE], constants.input_zero_point),
        _constant(model, weights, constants.multipliers, CHANNEL_AXIS[name]),
        _constant(model, constants.bias, constants.multipliers * _SCALE, 0),
        _tensor(_output_shape(image, stride, channels), [_SCALE], constants.output_zero_point),
    ]
    return _packed(model, name, _options(name, stride), tensors)


def add_model(length: int) -> bytes:
    tensors = [_tensor((1, length), [_SCALE * ratio], zero_point) for ratio, zero_point in _ADD_TENSORS]
    return _packed(_empty_model(), "ADD", schema.AddOptionsT(fusedActivationFunction=_ACTIVATION), tensors)


def pool_model(name: str, image: Shape, kernel: int, stride: int) -> bytes:
    tensors = [_tensor(shape, [_SCALE], 7) for shape in (image, _output_shape(image, stride, image[-1]))]
    options = schema.Pool2DOptionsT(filterHeight=kernel, filterWidth=kernel, **_window_fields(stride))
    return _packed(_empty_model(), name, options, tensors)


def _empty_model() -> Any:
    return schema.ModelT(version=3, buffers=[schema.BufferT()])


def _output_shape(image: Shape, stride: int, channels: int) -> Shape:
    return image[0], *(math.ceil(size / stride) for size in image[1:-1]), channels


def _packed(model: Any, name: str, options: Any, tensors: list[Any]) -> bytes:
    """The last tensor is the operator's output, and the others are its operands."""
    *operands, output = range(len(tensors))
    inputs = [index for index in operands if not tensors[index].buffer]
    operator = schema.OperatorT(inputs=operands, outputs=[output], builtinOptions=options)
    operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
    code = getattr(schema.BuiltinOperator, name)
    model.operatorCodes = [schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=code)]
    model.subgraphs = [
        schema.SubGraphT(tensors=tensors, inputs=inputs, outputs=[output], operators=[operator])
    ]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _window_fields(stride: int) -> dict[str, int]:
    return {
        "padding": schema.Padding.SAME,
        "strideH": stride,
        "strideW": stride,
        "fusedActivationFunction": _ACTIVATION,
    }


def _options(name: str, stride: int) -> Any:
    if name == "FULLY_CONNECTED":
        return schema.FullyConnectedOptionsT(fusedActivationFunction=_ACTIVATION)
    if name == "CONV_2D":
        return schema.Conv2DOptionsT(**_window_fields(stride))
    return schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **_window_fields(stride))


def _tensor(shape: Shape, scales: Any, zero_point: int, axis: int = 0, dtype: str = "int8") -> Any:
    quantization = schema.QuantizationParametersT(
        scale=list(scales), zeroPoint=[zero_point] * len(scales), quantizedDimension=axis
    )
    kind = getattr(schema.TensorType, dtype.upper())
    return schema.TensorT(shape=list(shape), type=kind, quantization=quantization)


def _constant(model: Any, values: NDArray[Any], scales: NDArray[np.float64], axis: int) -> Any:
    tensor = _tensor(values.shape, scales, 0, axis, values.dtype.name)
    tensor.buffer = len(model.buffers)
    model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
    return tensor
