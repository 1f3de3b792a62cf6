"""Seeded random models with odd sizes. Each case takes a Net and returns its outputs."""

import numpy as np

from tests.support.models import Net

ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
CASES = {}
DESKTOP_ONLY = set()  # TFLM lacks the operator, or this form of it


def case(name=None, *, tflm=True):
    def register(function):
        CASES[name or function.__name__] = function
        if not tflm:
            DESKTOP_ONLY.add(name or function.__name__)
        return function

    return register


def build(name, seed):
    net = Net([seed, *name.encode()])
    outputs = CASES[name](net)
    return net.finish(*(outputs if isinstance(outputs, list) else [outputs]))


def windows_for(size, count=6, dtype="int8"):
    """Every int8 level in turn, the two extremes, then noise."""
    limits = np.iinfo(dtype)
    levels, extremes = (
        np.arange(size).astype(np.int8),
        np.full((2, size), [[limits.min], [limits.max]], dtype),
    )
    noise = np.random.default_rng(0).integers(limits.min, limits.max + 1, (count - 3, size), dtype)
    return np.vstack([levels, extremes, noise])


def pick(net, *choices):
    return choices[net.rng.integers(len(choices))]


def sizes(net, count, low=1, high=7):
    return tuple(net.rng.integers(low, high + 1, count).tolist())


def weighted_options(net):
    return {"activation": pick(net, *ACTIVATIONS), "per_channel": pick(net, True, True, False)}


def slide(net, channels, *, dilated=False, kernel=None, batch=1):
    """An image, and a window that fits it."""
    kernel, dilation = kernel or sizes(net, 2, 1, 4), sizes(net, 2, 2, 3) if dilated else (1, 1)
    padding = pick(net, "SAME", "VALID")
    least = [(k - 1) * d + 1 if padding == "VALID" else 1 for k, d in zip(kernel, dilation, strict=True)]
    image = net.input(
        batch, *(n + extra for n, extra in zip(least, sizes(net, 2, 0, 6), strict=True)), channels
    )
    return image, {"kernel": kernel, "stride": sizes(net, 2, 1, 3), "dilation": dilation, "padding": padding}


@case()
def dense(net):
    x = net.input(1, *sizes(net, 1, 1, 40))
    return [
        net.dense(x, *sizes(net, 1, 1, 11), pick(net, *ACTIVATIONS), per_channel=per_channel, bias=bias)
        for per_channel in (True, False)
        for bias in (True, False)
    ]


@case()
def dense_rows(net):
    x = net.input(1, *sizes(net, 2, 2, 9))
    return [net.dense(x, 5, keep_num_dims=True), net.dense(x, 3, per_channel=False)]


def convolution_case(name, **form):
    @case(f"conv_{name}")
    def conv(net):
        x, window = slide(net, *sizes(net, 1), **form)
        return net.conv(x, *sizes(net, 1), **window, **weighted_options(net))

    @case(f"depthwise_{name}")
    def depthwise(net):
        x, window = slide(net, *sizes(net, 1, 1, 9), **form)
        return [net.depthwise(x, n, **window, **weighted_options(net)) for n in (1, pick(net, 2, 3, 4))]


convolution_case("plain")
convolution_case("dilated", dilated=True)
convolution_case("1x1", kernel=(1, 1))
convolution_case("3x3", kernel=(3, 3))
convolution_case("batch", batch=2)


@case()
def conv_1d(net):
    x = net.input(1, *sizes(net, 1, 9, 20), pick(net, 3, 4))
    row = net.op("EXPAND_DIMS", [x, net.integers(-3)], net.like(x, (1, 1, *x.shape[1:])))
    y = net.conv(row, 5, (1, pick(net, 2, 3, 5)), (1, pick(net, 1, 2)), padding=pick(net, "SAME", "VALID"))
    y = net.pool("MAX_POOL_2D", y, (1, 2), (1, 2))
    return net.op("SQUEEZE", [y], net.like(y, (1, *y.shape[2:])), "Squeeze", squeezeDims=[-3])


@case()
def depthwise_without_bias(net):
    return net.depthwise(net.input(1, 5, 3, 5), kernel=pick(net, (3, 3), (2, 3)), bias=False)


@case()
def conv_grouped(net):
    groups = pick(net, 2, 3)
    x, window = slide(net, groups * pick(net, 1, 2, 3), dilated=pick(net, False, True))
    return net.conv(x, groups * pick(net, 1, 3), **window, groups=groups)


@case()
def conv_transposed(net):
    x, kernel, stride, padding = (
        net.input(1, *sizes(net, 3, 1, 4)),
        sizes(net, 2, 2, 4),
        sizes(net, 2, 1, 2),
        pick(net, "SAME", "VALID"),
    )
    axes = zip(x.shape[1:3], kernel, stride, strict=True)
    shape = (1, *(n * s if padding == "SAME" else (n - 1) * s + k for n, k, s in axes), 3)
    weights, bias = net.weights(x, (3, *kernel, x.shape[3]))
    operands = [net.integers(shape), weights, x, bias][: pick(net, 3, 4)]
    fields = {
        "padding": padding,
        "strideH": stride[0],
        "strideW": stride[1],
        "activation": pick(net, "NONE", "RELU"),
    }
    return net.op("TRANSPOSE_CONV", operands, net.near(shape, x.scale), "TransposeConv", **fields)


@case()
def pools(net):
    x, window = slide(net, *sizes(net, 1, 1, 9), batch=pick(net, 1, 2))
    del window["dilation"]
    return [
        net.pool(name, x, **window, activation=pick(net, *ACTIVATIONS))
        for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")
    ]


@case()
def mean_along_every_axis(net):
    x = net.input(*sizes(net, 4, 2, 4))
    choices = [[0], [1], [2], [-1], [1, 2], [3, 1], [0, 1, 2, 3]]
    return [
        net.reduce("MEAN", x, axes, pick(net, True, False), rescale=pick(net, True, False))
        for axes in choices
    ]


@case()
def other_reductions(net):
    x, axes = net.input(1, *sizes(net, 3, 2, 5)), pick(net, [1], [1, 2], [3], [1, 3])
    return [net.reduce(name, x, axes, rescale=name == "SUM") for name in ("SUM", "REDUCE_MAX", "REDUCE_MIN")]


def binary_case(name):
    @case(name.lower())
    def binary(net):
        shape = (1, *sizes(net, 3, 2, 5))
        a, b = net.input(*shape), net.input(*shape)
        narrow = net.input(*(pick(net, 1, n) for n in shape))
        column, row = net.input(shape[2], 1), net.constant(shape[3])
        pairs = [
            (a, b),
            (a, a),
            (narrow, a),
            (a, row),
            (column, row),
            (net.constant(), b),
            (net.constant(*shape), b),
        ]
        return [net.binary(name, *pair, pick(net, *ACTIVATIONS)) for pair in pairs]


for binary_name in ("ADD", "SUB", "MUL"):
    binary_case(binary_name)


@case()
def other_binaries(net):
    x = net.input(1, *sizes(net, 3, 2, 5))
    row = net.input(x.shape[3], scale=x.scale, zero_point=x.zero_point)
    return [
        net.op("MAXIMUM", [x, row], net.like(x)),
        net.op("MINIMUM", [row, x], net.like(x)),
        net.op("SQUARED_DIFFERENCE", [x, net.constant(x.shape[2], 1)], net.near(x.shape, 0.2)),
        net.op("PRELU", [x, net.constant(1, 1, x.shape[3])], net.near(x.shape, 0.1)),
    ]


@case()
def pads(net):
    x = net.input(*sizes(net, pick(net, 2, 3, 4), 1, 4))
    return [net.pad(x, net.rng.integers(0, 3, (len(x.shape), 2)), value) for value in (None, -77)]


@case()
def concatenation_along_every_axis(net):
    x = net.input(*sizes(net, 4, 1, 3))

    def other(axis):
        shape = list(x.shape)
        shape[axis] = pick(net, 1, 2, 3)
        return net.requantize(net.input(*shape), x)

    return [net.concatenate([x, other(axis), x][: pick(net, 2, 3)], axis) for axis in (0, 1, 2, -1)]


@case()
def softmax(net):
    x = net.input(
        *pick(net, (1,), (3,), (1, 2, 3)),
        *sizes(net, 1, 2, 13),
        scale=net.rng.uniform(0.01, 0.3) / net.fineness,
    )
    return net.softmax(x, pick(net, 1.0, 0.7))


@case()
def log_softmax_and_l2_normalization(net):
    outputs = []
    for size in (1, *sizes(net, 2, 2, 40)):
        x = net.input(*pick(net, (1,), (4,), (1, 2, 3)), size, scale=np.exp(net.rng.uniform(-5, -0.5)))
        outputs.append(net.op("LOG_SOFTMAX", [x], net.tensor(x.shape, 1 / 16, 127)))
        outputs.append(net.unary("L2_NORMALIZATION", x, "L2Norm"))
    return outputs


@case()
def resize_bilinear(net):
    x, outputs = net.input(pick(net, 1, 2), *sizes(net, 3, 1, 5)), []
    for corners, centres in ((False, False), (True, False), (False, True)):
        size = sizes(net, 2, 1, 9)
        output = net.like(x, (x.shape[0], *size, x.shape[3]))
        options = {"alignCorners": corners, "halfPixelCenters": centres}
        outputs.append(
            net.op("RESIZE_BILINEAR", [x, net.integers(size)], output, "ResizeBilinear", **options)
        )
    return outputs


@case()
def batch_matmul(net):
    outputs = []
    for adj_x, adj_y in np.ndindex(2, 2):
        rows, depth, columns = sizes(net, 3, 1, 6)
        stacks = pick(net, ((), ()), ((1, 2), (1, 2)), ((3,), (3,)), ((2, 1), (1, 3)), ((2, 2), ()))
        a = net.input(*stacks[0], *((depth, rows) if adj_x else (rows, depth)))
        b = pick(net, net.input, net.input, net.constant)(
            *stacks[1], *((columns, depth) if adj_y else (depth, columns))
        )
        scale = a.scale * b.scale * 100 * net.fineness * depth**0.5
        output = net.near((*np.broadcast_shapes(*stacks), rows, columns), scale)
        outputs.append(net.op("BATCH_MATMUL", [a, b], output, "BatchMatMul", adjX=adj_x, adjY=adj_y))
    return outputs


@case()
def padded_convolutions(net):
    """Some of these paddings can be folded, and some are too wide."""
    x, outputs = net.input(1, *sizes(net, 2, 1, 6), *sizes(net, 1, 1, 6)), []
    for kernel in ((3, 3), (3, 3), (1, 3), (5, 2), sizes(net, 2, 1, 4)):
        for convolve in (lambda *given, **more: net.conv(given[0], 3, **more), net.depthwise):
            margins = [net.rng.integers(0, size + (net.rng.random() < 0.2), 2) for size in kernel]
            padded = net.pad(x, [[0, 0], *margins, [0, 0]])
            fits = all(np.greater_equal(padded.shape[1:3], kernel))
            padding = pick(net, "VALID", "VALID", "SAME") if fits else "SAME"
            outputs.append(convolve(padded, kernel=kernel, stride=sizes(net, 2, 1, 2), padding=padding))
    return outputs


def every_level(net):
    return net.input(
        1, 256, scale=np.exp(net.rng.uniform(-5, -1)), zero_point=int(net.rng.integers(-128, 128))
    )


@case()
def activations(net):
    x = every_level(net)
    names = ("LOGISTIC", "TANH", "RELU", "RELU6", "HARD_SWISH", "ABS", "QUANTIZE")
    return [
        *(net.unary(name, x) for name in names),
        net.unary("LEAKY_RELU", x, "LeakyRelu", alpha=net.rng.uniform(0, 0.5)),
    ]


@case(tflm=False)
def desktop_activations(net):
    x = every_level(net)
    gelus = [net.unary("GELU", x, "Gelu", approximate=approximate) for approximate in (False, True)]
    return [net.unary("RELU_N1_TO_1", x), net.unary("RELU_0_TO_1", x), *gelus]


@case()
def rsqrt(net):
    x = net.input(1, 256, zero_point=-128)
    return net.op("RSQRT", [x], net.tensor(x.shape, net.rng.uniform(0.005, 0.02), -128))


@case()
def slices(net):
    x = net.input(1, 4, *sizes(net, 2, 3, 5))
    whole = np.zeros(x.shape)
    bounds = [net.integers(values) for values in ([0, -2, 0, 1], [1, 0, 0, 9], [1, 1, -1, 2])]
    masks = {"shrinkAxisMask": 2, "beginMask": 4, "endMask": 4}
    halves = [net.like(x, whole[:, :2].shape) for _ in range(2)]
    uneven = [net.like(x, whole[:, :n].shape) for n in (1, 3)]
    rows = [net.like(x, whole[:, 0].shape) for _ in range(4)]
    net.op("SPLIT", [net.integers(1), x], halves, "Split", numSplits=2)
    net.op("SPLIT_V", [x, net.integers([1, 3]), net.integers(1)], uneven, "SplitV", numSplits=2)
    net.op("UNPACK", [x], rows, "Unpack", num=4, axis=1)
    return [
        net.op(
            "STRIDED_SLICE",
            [x, *bounds],
            net.like(x, whole[:, -2, ::-1, 1::2].shape),
            "StridedSlice",
            **masks,
        ),
        net.op(
            "SLICE",
            [x, net.integers([0, 1, 1, 0]), net.integers([1, 2, -1, 2])],
            net.like(x, whole[:, 1:3, 1:, :2].shape),
        ),
        net.op("PACK", rows[::-2], net.like(x, (*rows[0].shape, 2)), "Pack", valuesCount=2, axis=3),
        halves[1],
        *uneven,
    ]


@case()
def rearrangements(net):
    x, order = net.input(1, *sizes(net, 3, 2, 4)), net.rng.permutation(4)
    larger = (x.shape[1] * 2, x.shape[2] * 3)
    return [
        net.op("TRANSPOSE", [x, net.integers(order)], net.like(x, np.take(x.shape, order).tolist())),
        net.op("REVERSE_V2", [x, net.integers([2])], net.like(x)),
        net.op("BROADCAST_TO", [x, net.integers((2, *x.shape[1:]))], net.like(x, (2, *x.shape[1:]))),
        net.op(
            "RESIZE_NEAREST_NEIGHBOR",
            [x, net.integers(larger)],
            net.like(x, (1, *larger, x.shape[3])),
            "ResizeNearestNeighbor",
            halfPixelCenters=True,
        ),
    ]


@case(tflm=False)
def tile(net):
    x, repeats = net.input(*sizes(net, 3, 1, 3)), sizes(net, 3, 1, 3)
    return net.op("TILE", [x, net.integers(repeats)], net.like(x, np.multiply(x.shape, repeats).tolist()))


@case()
def dilation_through_batches(net):
    x, block = net.input(1, *sizes(net, 3, 1, 6)), sizes(net, 2, 2, 3)
    extra = [-n % b for n, b in zip(x.shape[1:3], block, strict=True)]
    paddings = [[b, b + e] for b, e in zip(block, extra, strict=True)]
    shape = (
        block[0] * block[1],
        *((n + sum(p)) // b for n, p, b in zip(x.shape[1:3], paddings, block, strict=True)),
        x.shape[3],
    )
    y = net.op("SPACE_TO_BATCH_ND", [x, net.integers(block), net.integers(paddings)], net.like(x, shape))
    y = net.conv(y, 2, padding="VALID")
    crops = net.integers([[0, e] for e in extra])
    return net.op("BATCH_TO_SPACE_ND", [y, net.integers(block), crops], net.like(y, (*x.shape[:3], 2)))


@case()
def outputs_that_share_memory(net):
    x = net.input(1, 3, 5)
    y = net.dense(x, 3)
    return [net.flatten(x), y, net.flatten(y), net.dense(y, 2)]


@case()
def extreme_scales(net):
    """Zero points at the ends, a multiplier above one, and the dead channels that pruning leaves."""
    x = net.input(1, 3, 3, 5, scale=0.05, zero_point=pick(net, -128, 127))
    scales = np.float32([1.37, 0.011, 1e-6, 3e-10, 1e-13]) * np.float32(net.rng.uniform(1, 1.1, 5))
    values = net.rng.integers(-127, 128, (5, 5)) // [[64], [1], [1], [1], [1]]
    bias = net.tensor([5], scales * np.float32(0.05), 0, dtype="int32", data=[3, -99, 2**26, -(2**30), 2**30])
    matrix, filters = (net.tensor(shape, scales, 0, data=values) for shape in ((5, 5), (5, 1, 1, 5)))
    dense, conv = (net.tensor(shape, 0.043, pick(net, -128, 0, 127)) for shape in ((9, 5), x.shape))
    return [
        net.op("FULLY_CONNECTED", [x, matrix, bias], dense, "FullyConnected"),
        net.op("CONV_2D", [x, filters, bias], conv, "Conv2D", strideH=1, strideW=1),
        net.conv(net.binary("ADD", x, x), 2),
    ]


@case()
def shared_weights(net):
    x = net.input(1, 7)
    operands = net.weights(x, (7, 7))
    for _ in range(3):
        x = net.op("FULLY_CONNECTED", [x, *operands], net.like(x), "FullyConnected")
    return x


@case()
def scales_that_tell_float32_from_float64(net):
    """With these scales, some output depends on the precision in which its multiplier is worked out."""

    def telling(name, scales, level=None, options=None, **fields):
        operands = [net.input(1, 256, scale=scales[0], zero_point=0)]
        if level:
            operands.append(net.tensor([1], scales[2], 0, data=[level]))
        return net.op(name, operands, net.tensor((1, 256), scales[1], 0), options, **fields)

    return [
        *(telling(name, (0.0584806167, 0.0436655283)) for name in ("RELU", "ABS", "QUANTIZE")),
        telling("LEAKY_RELU", (0.0460939594, 0.0571103841), None, "LeakyRelu", alpha=0.0495744497 * 8),
        telling("PRELU", (0.0345964953, 0.0202993322, 0.0329034217), 8),
        telling("MUL", (0.0586146638, 0.0358185023, 0.0425629057), 16, "Mul"),
        telling("SUB", (0.0401885994, 0.0481548235, 0.0417668223), 16, "Sub"),
    ]


def residual(net, x):
    return net.binary("ADD", x, net.conv(net.conv(x, pick(net, 2, 7), activation="RELU"), x.shape[3]))


def squeeze_excite(net, x):
    gate = net.unary("LOGISTIC", net.dense(net.reduce("MEAN", x, [1, 2]), x.shape[3]))
    return net.binary("MUL", x, net.reshape(gate, 1, 1, 1, x.shape[3]))


def inception(net, x):
    branches = [net.conv(x, 2, (1, 1)), net.depthwise(x), net.pool("MAX_POOL_2D", x, (3, 3), (1, 1), "SAME")]
    return net.conv(
        net.concatenate([net.requantize(branch, x) for branch in branches], 3), pick(net, 3, 5), (1, 1)
    )


BLOCKS = (
    residual,
    squeeze_excite,
    inception,
    lambda net, x: net.conv(x, *sizes(net, 1, 2, 6), stride=sizes(net, 2, 1, 2), activation="RELU6"),
    lambda net, x: net.depthwise(
        net.pad(x, [[0, 0], [1, 0], [0, 2], [0, 0]]), kernel=(2, 3), padding="VALID"
    ),
    lambda net, x: net.unary("TANH", net.pool("AVERAGE_POOL_2D", x, padding="SAME")),
)


@case()
def network(net):
    x = net.input(1, *sizes(net, 2, 4, 9), pick(net, 1, 3))
    for _ in range(5):
        x = pick(net, *BLOCKS)(net, x)
    scores = net.dense(net.flatten(x), 5)
    return [net.softmax(scores), scores]
