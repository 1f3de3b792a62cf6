"""Seeded .tflite files, built without TensorFlow and without hil's own reader.

    net = Net(seed=1)
    tflite = net.finish(net.softmax(net.dense(net.input(1, 8), 3)))

Scales are chosen so that random inputs give outputs that spread over the int8 range.
"""

import math
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

RMS_LEVEL = 74  # of uniform int8 values


@dataclass(frozen=True)
class Ref:
    index: int
    shape: tuple
    scale: float | None
    zero_point: int | None


def window_output(size, kernel, stride, dilation, padding):
    reach = 1 if padding == "SAME" else (kernel - 1) * dilation + 1
    return (size - reach) // stride + 1


def pack(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def unpack(tflite):
    """The schema's objects, to change and pack() again."""
    return schema.ModelT.InitFromPackedBuf(bytearray(tflite))


class Net:
    def __init__(self, seed=0, dtype="int8"):
        """`dtype` is that of the activations. int16 ones span the same real values with finer scales."""
        self.dtype, self.bias_dtype = dtype, "int32" if dtype == "int8" else "int64"
        self.rng = np.random.default_rng(seed)
        self.main = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.main], buffers=[schema.BufferT()]
        )

    @property
    def fineness(self):
        return 1 if self.dtype == "int8" else 256

    def tensor(self, shape, scale=None, zero_point=None, *, dtype=None, data=None, axis=0, name=None):
        index, dtype = len(self.main.tensors), dtype or self.dtype
        raw = schema.TensorT(shape=list(shape), type=getattr(schema.TensorType, dtype.upper()))
        raw.name = name or f"tensor{index}"
        if scale is not None:
            scales = np.atleast_1d(np.asarray(scale, np.float32))
            if zero_point is None:
                zero_point = 0 if dtype == "int16" else int(self.rng.integers(-30, 30))
            raw.quantization = schema.QuantizationParametersT(
                scale=scales.tolist(), zeroPoint=[zero_point] * len(scales), quantizedDimension=axis
            )
            scale = float(scales[0])
        if data is not None:
            raw.buffer = len(self.model.buffers)
            self.model.buffers.append(
                schema.BufferT(data=np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8))
            )
        self.main.tensors.append(raw)
        return Ref(index, tuple(shape), scale, zero_point)

    def input(self, *shape, scale=None, zero_point=None, dtype=None, name=None):
        if "int" in (dtype or self.dtype):
            scale = scale or self.rng.uniform(0.02, 0.06) / self.fineness
        ref = self.tensor(shape, scale, zero_point, dtype=dtype, name=name)
        self.main.inputs.append(ref.index)
        return ref

    def constant(self, *shape):
        return self.tensor(
            shape,
            self.rng.uniform(0.02, 0.06) / self.fineness,
            data=self.rng.integers(-128, 128, shape) * self.fineness,
        )

    def integers(self, values):
        return self.tensor(np.shape(values), dtype="int32", data=values)

    def like(self, source, shape=None):
        return self.tensor(source.shape if shape is None else shape, source.scale, source.zero_point)

    def near(self, shape, scale, dtype=None):
        return self.tensor(shape, scale * self.rng.uniform(0.7, 1.4), dtype=dtype)

    def op(self, name, inputs, output, options=None, **fields):
        """`options` names the schema's table, such as "Conv2D"; `fields` are its fields."""
        number = getattr(schema.BuiltinOperator, name)
        numbers = [code.builtinCode for code in self.model.operatorCodes]
        if number not in numbers:
            numbers.append(number)
            version = 2 if name == "BROADCAST_TO" else 1  # it has no version 1
            self.model.operatorCodes.append(
                schema.OperatorCodeT(
                    builtinCode=number, deprecatedBuiltinCode=min(number, 127), version=version
                )
            )
        raw = schema.OperatorT(opcodeIndex=numbers.index(number))
        raw.inputs = [-1 if ref is None else ref.index for ref in inputs]
        raw.outputs = [ref.index for ref in (output if isinstance(output, list) else [output])]
        if "activation" in fields:
            fields["fusedActivationFunction"] = getattr(
                schema.ActivationFunctionType, fields.pop("activation")
            )
        if "padding" in fields:
            fields["padding"] = getattr(schema.Padding, fields["padding"])
        if options:
            raw.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            raw.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.main.operators.append(raw)
        return output

    def finish(self, *outputs):
        self.main.outputs = [ref.index for ref in outputs]
        return pack(self.model)

    def weights(self, source, shape, axis=0, per_channel=True, bias=True):
        """Weights and a bias, with scales that keep the output about as large as the input."""
        channels = shape[axis]
        depth = math.prod(shape) // channels
        scales = self.rng.uniform(0.4, 0.9, channels if per_channel else 1) / (RMS_LEVEL * math.sqrt(depth))
        scales = scales.astype(np.float32)
        weights = self.tensor(
            shape, scales, 0, dtype="int8", data=self.rng.integers(-127, 128, shape), axis=axis
        )
        if not bias:
            return weights, None
        values = self.rng.integers(-3000, 3000, channels) * self.fineness
        return weights, self.tensor(
            [channels], scales * np.float32(source.scale), 0, dtype=self.bias_dtype, data=values
        )

    def dense(self, x, units, activation="NONE", *, per_channel=True, bias=True, keep_num_dims=False):
        operands = self.weights(x, (units, x.shape[-1]), 0, per_channel, bias)
        shape = (*x.shape[:-1], units) if keep_num_dims else (math.prod(x.shape[:-1]), units)
        output = self.near(shape, x.scale)
        return self.op(
            "FULLY_CONNECTED",
            [x, *operands],
            output,
            "FullyConnected",
            activation=activation,
            keepNumDims=keep_num_dims,
        )

    def _slide(self, x, channels, kernel, stride, dilation, padding):
        sizes = [
            window_output(*axis, padding) for axis in zip(x.shape[1:3], kernel, stride, dilation, strict=True)
        ]
        return (x.shape[0], *sizes, channels), {
            "padding": padding,
            "strideH": stride[0],
            "strideW": stride[1],
        }

    def conv(
        self,
        x,
        filters,
        kernel=(3, 3),
        stride=(1, 1),
        dilation=(1, 1),
        padding="SAME",
        activation="NONE",
        *,
        per_channel=True,
        bias=True,
        groups=1,
    ):
        operands = self.weights(x, (filters, *kernel, x.shape[3] // groups), 0, per_channel, bias)
        shape, fields = self._slide(x, filters, kernel, stride, dilation, padding)
        fields |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1], "activation": activation}
        return self.op("CONV_2D", [x, *operands[: 1 + bias]], self.near(shape, x.scale), "Conv2D", **fields)

    def depthwise(
        self,
        x,
        multiplier=1,
        kernel=(3, 3),
        stride=(1, 1),
        dilation=(1, 1),
        padding="SAME",
        activation="NONE",
        *,
        per_channel=True,
        bias=True,
    ):
        channels = x.shape[3] * multiplier
        operands = self.weights(x, (1, *kernel, channels), 3, per_channel, bias)
        shape, fields = self._slide(x, channels, kernel, stride, dilation, padding)
        fields |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1], "activation": activation}
        output = self.near(shape, x.scale)
        return self.op(
            "DEPTHWISE_CONV_2D",
            [x, *operands[: 1 + bias]],
            output,
            "DepthwiseConv2D",
            depthMultiplier=multiplier,
            **fields,
        )

    def pool(self, name, x, kernel=(2, 2), stride=(2, 2), padding="VALID", activation="NONE"):
        shape, fields = self._slide(x, x.shape[3], kernel, stride, (1, 1), padding)
        fields |= {"filterHeight": kernel[0], "filterWidth": kernel[1], "activation": activation}
        return self.op(name, [x], self.like(x, shape), "Pool2D", **fields)

    def binary(self, name, a, b, activation="NONE"):
        """ADD, SUB or MUL."""
        scale = a.scale * b.scale * 100 * self.fineness if name == "MUL" else a.scale + b.scale
        output = self.near(np.broadcast_shapes(a.shape, b.shape), scale)
        return self.op(name, [a, b], output, name.title(), activation=activation)

    def reduce(self, name, x, axes, keep_dims=False, *, rescale=True):
        shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keep_dims).shape
        scale = x.scale * (math.prod(x.shape) / math.prod(shape)) ** (0.5 if name == "SUM" else -0.3)
        output = self.near(shape, scale) if rescale else self.like(x, shape)
        return self.op(name, [x, self.integers(axes)], output, "Reducer", keepDims=keep_dims)

    def reshape(self, x, *shape):
        return self.op("RESHAPE", [x, self.integers(shape)], self.like(x, shape))

    def flatten(self, x):
        return self.reshape(x, 1, math.prod(x.shape))

    def concatenate(self, parts, axis):
        shape = np.concatenate([np.zeros(part.shape) for part in parts], axis).shape
        return self.op("CONCATENATION", parts, self.like(parts[0], shape), "Concatenation", axis=axis)

    def requantize(self, x, like):
        return self.op("QUANTIZE", [x], self.like(like, x.shape))

    def pad(self, x, paddings, value=None):
        output = self.like(x, np.pad(np.zeros(x.shape), paddings).shape)
        if value is None:
            return self.op("PAD", [x, self.integers(paddings)], output)
        return self.op(
            "PADV2", [x, self.integers(paddings), self.tensor([], x.scale, x.zero_point, data=value)], output
        )

    def softmax(self, x, beta=1.0):
        return self.op("SOFTMAX", [x], self._unit_range(x.shape, signed=False), "Softmax", beta=beta)

    def _unit_range(self, shape, *, signed):
        if self.dtype == "int16":
            return self.tensor(shape, 2**-15, 0)
        return self.tensor(shape, 1 / 128, 0) if signed else self.tensor(shape, 1 / 256, -128)

    def unary(self, name, x, options=None, **fields):
        if name in ("LOGISTIC", "TANH", "L2_NORMALIZATION"):
            output = self._unit_range(x.shape, signed=name != "LOGISTIC")
        else:
            output = self.near(x.shape, x.scale * 0.8)
        return self.op(name, [x], output, options, **fields)


def dense_model(sizes=(8, 5, 3), seed=0, per_channel=True):
    """Dense layers with ReLU between them; `sizes` begins with the input's."""
    net = Net(seed)
    x = net.input(1, sizes[0])
    for position, units in enumerate(sizes[1:], 2):
        x = net.dense(x, units, "RELU" if position < len(sizes) else "NONE", per_channel=per_channel)
    return net.finish(x)


def conv_model(seed=0):
    """Convolution, depthwise, pool, reshape, dense and softmax: 7x5x2 in, 4 out."""
    net = Net(seed)
    x = net.depthwise(net.conv(net.input(1, 7, 5, 2), 3, activation="RELU"))
    return net.finish(net.softmax(net.dense(net.flatten(net.pool("MAX_POOL_2D", x)), 4)))


def edged_model(dtype="float32", seed=0):
    """A dense layer, 6 in and 3 out, whose input and output are float32 or uint8."""
    net = Net(seed)
    scale, zero_point = (0.05, 125) if dtype == "uint8" else (None, None)
    outer = net.input(1, 6, dtype=dtype, scale=scale, zero_point=zero_point)
    y = net.dense(net.op("QUANTIZE", [outer], net.tensor(outer.shape, 0.05, -3)), 3)
    if dtype == "uint8":
        return net.finish(
            net.op("QUANTIZE", [y], net.tensor(y.shape, y.scale, y.zero_point + 128, dtype=dtype))
        )
    return net.finish(net.op("DEQUANTIZE", [y], net.tensor(y.shape, dtype=dtype)))


def float_model(weights="float32"):
    """A dense layer that computes in float. With int8 weights it is a hybrid model."""
    net = Net()
    matrix = net.tensor((3, 4), 0.1 if weights == "int8" else None, 0, dtype=weights, data=np.ones((3, 4)))
    inputs = [net.input(1, 4, dtype="float32"), matrix, None]
    return net.finish(
        net.op("FULLY_CONNECTED", inputs, net.tensor((1, 3), dtype="float32"), "FullyConnected")
    )


def halving_model():
    """A dense layer, 4 in and 3 out, with power-of-two scales: one result in 16 is an exact half."""
    net = Net()
    x, weights = (
        net.input(1, 4, scale=0.25),
        net.tensor((3, 4), 0.25, 0, data=net.rng.integers(-5, 6, (3, 4))),
    )
    return net.finish(
        net.op("FULLY_CONNECTED", [x, weights, None], net.tensor((1, 3), 1.0, 0), "FullyConnected")
    )


def random_windows(size, count=20, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, (count, size), dtype=np.int8)
