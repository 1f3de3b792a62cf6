"""Seeded random models with int16 or int32 tensors, or with state."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.model import cases
from tests.model.cases import ACTIVATIONS, pick, sizes, slide, weighted_options
from tests.support.models import Net

INT16_CASES, STATE_CASES = {}, {}
CANNOT_RUN = {"tflm": "other_reductions", "litert": "int16_in_and_int32_out"}

# These cases of int8 run unchanged on a Net of int16.
for shared in (
    *("dense", "dense_rows", "conv_1d", "conv_grouped", "pools", "add", "sub", "mul", "pads", "slices"),
    *(
        f"{kind}_{form}"
        for kind in ("conv", "depthwise")
        for form in ("plain", "dilated", "1x1", "3x3", "batch")
    ),
    *("concatenation_along_every_axis", "mean_along_every_axis", "batch_matmul", "padded_convolutions"),
    *("softmax", "other_reductions", "outputs_that_share_memory", "network"),
):
    INT16_CASES[shared] = cases.CASES[shared]


def int16_case(function):
    INT16_CASES[function.__name__] = function


def state_case(function):
    STATE_CASES[function.__name__] = function


def build(name, seed, dtype="int16"):
    net = Net([seed, *name.encode()], dtype)
    outputs = (INT16_CASES | STATE_CASES)[name](net)
    return net.finish(*(outputs if isinstance(outputs, list) else [outputs]))


@int16_case
def int32_biases(net):
    net.bias_dtype = "int32"
    x, window = slide(net, *sizes(net, 1))
    y = net.conv(x, 3, **window, **weighted_options(net))
    return [y, *(net.dense(y, 3, pick(net, *ACTIVATIONS), per_channel=each) for each in (True, False))]


@int16_case
def long_sums(net):
    """Longer than the kernels' 32-bit partial sums."""
    x = net.input(1, 3, 3, *sizes(net, 1, 60, 70))
    return [net.conv(x, 2), *(net.dense(net.flatten(x), 3, per_channel=each) for each in (True, False))]


@int16_case
def functions_of_one_value(net):
    x = net.input(1, 300, scale=pick(net, 2.0**-12, 2.0**-11, *np.exp(net.rng.uniform(-11, -6, 4))))
    return [
        *(net.unary(name, x) for name in ("LOGISTIC", "TANH", "RELU", "RELU6", "QUANTIZE")),
        net.unary("LEAKY_RELU", x, "LeakyRelu", alpha=net.rng.uniform(0, 0.5)),
        net.op("MAXIMUM", [x, net.tensor([1], x.scale, data=[-99])], net.like(x)),
        net.op("MINIMUM", [x, net.tensor([1], x.scale, data=[99])], net.like(x)),
        net.op("MUL", [x, net.tensor([1], 0.0, data=[0])], net.like(x), "Mul"),
        net.reduce("SUM", net.reshape(x, 1, 30, 10), [2]),
    ]


def _int8_core(net, x):
    net.dtype, net.bias_dtype = "int8", "int32"
    return net.dense(net.op("QUANTIZE", [x], net.tensor(x.shape, 0.04)), 5)


@int16_case
def int16_in_and_int32_out(net):
    y = _int8_core(net, net.input(1, *sizes(net, 1, 3, 9)))
    odds = net.op("SOFTMAX", [y], net.tensor(y.shape, 2**-16, -32768, dtype="int16"), "Softmax", beta=1.0)
    return [net.op("QUANTIZE", [each], net.near(y.shape, 3e-5, dtype="int32")) for each in (odds, y)]


@int16_case
def int32_in_and_int16_out(net):
    y = _int8_core(net, net.input(1, *sizes(net, 1, 3, 9), scale=3e-9, dtype="int32"))
    return net.op("QUANTIZE", [y], net.near(y.shape, 2e-4, dtype="int16"))


def variable(net, shape, scale, zero_point, dtype=None):
    state = net.tensor(shape, scale, zero_point, dtype=dtype)
    net.main.tensors[state.index].isVariable = True
    return state


def svdf(net, x, dtype, zero_point=0):
    units, rank, memory = *sizes(net, 1, 1, 7), pick(net, 1, 2, 3), *sizes(net, 1, 1, 9)
    filters, most = units * rank, np.iinfo(dtype).max
    features, _ = net.weights(x, (filters, x.shape[1]), per_channel=False, bias=False)
    state = variable(net, (x.shape[0], filters * memory), x.scale * 127 / most * 1.1, zero_point, dtype)
    reach = min(most, 2000)  # the references sum in 32 bits
    values = net.rng.integers(-reach, reach + 1, (filters, memory))
    times = net.tensor(values.shape, 1.5 / reach / math.sqrt(memory * rank), 0, dtype=dtype, data=values)
    levels = net.rng.integers(-20, 20, units) * reach * most // 127
    bias = net.tensor([units], state.scale * times.scale, 0, dtype="int32", data=levels)
    output = net.near((x.shape[0], units), x.scale)
    return net.op("SVDF", [x, features, times, bias, state], output, "SVDF", rank=rank, activation="RELU")


@state_case
def svdf_with_int16_state(net):
    return svdf(net, svdf(net, net.input(pick(net, 1, 2), *sizes(net, 1, 1, 20)), "int16"), "int16")


@state_case
def svdf_with_int8_state(net):
    x = net.input(pick(net, 1, 2), *sizes(net, 1, 1, 20))
    return [svdf(net, x, "int8", zero_point) for zero_point in (0, pick(net, -50, 17))]


def lstm_layer(net, x, units, *, time_major=False, clip=10.0, cell_scale=2.0**-11):
    batches = x.shape[1 if time_major else 0]
    hidden = variable(net, (batches, units), net.rng.uniform(0.004, 0.008) / net.fineness, None)
    cell = variable(net, (batches, units), cell_scale, 0, "int16")
    from_input, biases = zip(
        *(net.weights(x, (units, x.shape[2]), per_channel=False) for _ in range(4)), strict=True
    )
    from_hidden = [net.weights(hidden, (units, units), per_channel=False, bias=False)[0] for _ in range(4)]
    operands = [x, *from_input, *from_hidden, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    options = {"activation": "TANH", "cellClip": clip, "timeMajor": time_major}
    output = net.like(hidden, (*x.shape[:2], units))
    return net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, output, "UnidirectionalSequenceLSTM", **options)


@state_case
def lstm(net):
    x = net.input(*sizes(net, 2, 1, 3), *sizes(net, 1, 1, 13))
    for time_major in (False, True):
        options = {"clip": pick(net, 0.0, 0.6, 10.0), "cell_scale": 2.0 ** pick(net, -15, -13, -12, -11, -9)}
        x = lstm_layer(net, x, *sizes(net, 1, 2, 9), time_major=time_major, **options)
    return x


def handle(net, name):
    return net.op(
        "VAR_HANDLE", [], net.tensor([], dtype="resource"), "VarHandle", sharedName=name, container=""
    )


@state_case
def streaming(net):
    """Two ring buffers, as in a wake-word model. One starts from noise, and one from real zero."""
    x = net.input(1, *sizes(net, 1, 1, 2), 1, *sizes(net, 1, 1, 5))
    net.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    first_values = {}
    for name in ("noise", "zero"):
        kept = *sizes(net, 1, 1, 4), 1, x.shape[3]
        place = handle(net, name)
        joined = net.concatenate([net.op("READ_VARIABLE", [place], net.like(x, (1, *kept))), x], 1)
        bounds = [net.integers(each) for each in ([0, x.shape[1], 0, 0], [1, *kept])]
        net.op("ASSIGN_VARIABLE", [place, net.op("SLICE", [joined, *bounds], net.like(x, (1, *kept)))], [])
        noise = net.rng.integers(-128, 128, (1, *kept)) * net.fineness
        first_values[name] = x, noise if name == "noise" else np.full(noise.shape, x.zero_point)
        x = net.conv(joined, *sizes(net, 1, 2, 5), (kept[0] + 1, 1), padding="VALID")
    main, net.main = net.main, schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
    net.model.subgraphs.append(net.main)
    for name, (like, values) in first_values.items():
        value = net.tensor(values.shape, like.scale, like.zero_point, data=values)
        net.op("ASSIGN_VARIABLE", [handle(net, name), value], [])
    net.main = main
    return x
