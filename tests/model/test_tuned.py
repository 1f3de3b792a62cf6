"""`--kernels hil` against the interpreters, over seeded sweeps of shapes and constants."""

import math
from dataclasses import replace

import numpy as np
import pytest

from hil.model.codegen import KernelTarget
from hil.model.codegen.schedule import schedule_graph, scratch_block_bytes
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.suite.recording import record_model, reference_of
from hil.suite.suite import Suite
from tests.model.boards import assert_exact, recorded
from tests.model.cases import pick, sizes, slide
from tests.support.models import RMS_LEVEL, Net
from tests.support.running import F103, F407, run_here

TFLM = pytest.mark.needs("tflm")
TUNED = KernelTarget(frozenset(), dsp=True, tuned=True, rounding="single-in-dense")


class RoughNet(Net):
    """Its zero points lie anywhere, and its layers have extreme, dead and barely alive channels."""

    lowest_weight = -127

    def tensor(self, shape, scale=None, zero_point=None, **fields):
        if scale is not None and zero_point is None:
            zero_point = pick(self, -128, 127, *self.rng.integers(-128, 128, 4).tolist())
        return super().tensor(shape, scale, zero_point, **fields)

    def weights(self, source, shape, axis=0, per_channel=True, bias=True):
        rng, channels = self.rng, shape[axis]
        depth = math.prod(shape) // channels
        rows = rng.integers(self.lowest_weight, 128, (channels, depth))
        scales = rng.uniform(0.2, 0.6, channels) / (RMS_LEVEL * math.sqrt(depth))
        biases = rng.integers(-3000, 3000, channels)
        for channel in np.flatnonzero(rng.random(channels) < pick(self, 0, 0.5)):
            kind = pick(self, "dead", "extreme", "two levels", "halves")
            if kind == "dead":
                rows[channel] = 0
            elif kind == "extreme":
                rows[channel] = np.resize(pick(self, (127,), (self.lowest_weight,), (127, -127)), depth)
                scales[channel] /= math.sqrt(depth)
            elif kind == "two levels" and per_channel:
                scales[channel], biases[channel] = 2.0**-24, pick(self, -1, 1) * 3 * 2**23
            elif kind == "halves" and per_channel:  # a short shift makes the second rounding tie often
                rows[channel], scales[channel] = rng.integers(-1, 2, depth), rng.uniform(0.05, 0.3)
                biases[channel] //= 100
            biases[channel] -= source.zero_point * -rows[channel].sum()
        rows[:, rng.random(depth) < pick(self, 0, 0, 0.4)] = 0
        scales = scales[: channels if per_channel else 1].astype(np.float32)
        data = np.moveaxis(rows.reshape(channels, *np.delete(shape, axis)), 0, axis)
        weights = self.tensor(shape, scales, 0, data=data, axis=axis)
        return weights, self.tensor(
            [channels], scales * np.float32(source.scale), 0, dtype="int32", data=biases
        )

    def near(self, shape, scale):
        """So that a multiplier is its weights' scale."""
        return self.tensor(shape, scale)


def options(net):
    activation = pick(net, "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
    return {"activation": activation, "per_channel": pick(net, True, True, False)}


def padded(net, x):
    """Sometimes an explicit PAD, which the convolution takes over."""
    return pick(net, x, x, None) or net.pad(x, [(0, 0), sizes(net, 2, 0, 2), sizes(net, 2, 0, 2), (0, 0)])


def conv(net):
    depth, batch = pick(net, 1, 3, *sizes(net, 2, 2, 20)), pick(net, 1, 1, 2)
    x, window = slide(net, depth, dilated=pick(net, False, False, True), batch=batch)
    return net.conv(padded(net, x), *sizes(net, 1, 1, 9), **window, **options(net))


def wide_conv(net):
    x = net.input(1, *sizes(net, 1, 3, 5), *sizes(net, 1, 9, 22), pick(net, 1, 3, 4, 6))
    stride, padding = pick(net, (1, 1), (2, 2)), pick(net, "SAME", "VALID")
    return net.conv(x, *sizes(net, 1, 1, 5), stride=stride, padding=padding, **options(net))


def pointwise(net):
    x = net.input(pick(net, 1, 2), *sizes(net, 2, 2, 5), *sizes(net, 1, 1, 80))
    return net.conv(x, *sizes(net, 1, 1, 12), (1, 1), pick(net, (1, 1), (1, 1), (1, 2)), **options(net))


def depthwise(net):
    height = pick(net, *sizes(net, 3, 3, 8), *sizes(net, 1, 17, 36))
    x = net.input(pick(net, 1, 1, 2), height, *sizes(net, 1, 3, 15), *sizes(net, 1, 4, 10))
    stride, padding = pick(net, (1, 1), (2, 2)), pick(net, "SAME", "VALID")
    return net.depthwise(padded(net, x), stride=stride, padding=padding, **options(net))


def small_depthwise(net):
    x = net.input(1, *sizes(net, 2, 1, 2), *sizes(net, 1, 4, 9))
    return net.depthwise(x, stride=pick(net, (1, 1), (2, 2)), **options(net))


def depthwise_of_one_channel(net):
    x = net.input(1, *sizes(net, 2, 4, 9), 1)
    return net.depthwise(x, *sizes(net, 1, 1, 8), sizes(net, 2, 1, 4), sizes(net, 2, 1, 2), **options(net))


def dense(net):
    x = net.input(1, pick(net, 1, 1, 2, 3), 4 * pick(net, *range(1, 20)))
    return net.dense(x, pick(net, 8, 23, 24, 31, 32), keep_num_dims=True, **options(net))


def dense_by_tensor(net):
    """Whole groups that share a rescaling, with depths that do and do not fill the unrolled loops."""
    x = net.input(1, pick(net, 1, 1, 3), 4 * pick(net, 1, 8, 16, *sizes(net, 3, 2, 19)))
    activation = options(net)["activation"]
    return net.dense(x, pick(net, 16, 24, 40), activation, keep_num_dims=True, per_channel=False)


def dense_rows(net):
    return net.dense(net.input(*sizes(net, 1, 4, 9), *sizes(net, 1, 1, 50)), *sizes(net, 1), **options(net))


def pool(net):
    x, window = slide(net, *sizes(net, 1, 4, 11), batch=pick(net, 1, 2))
    del window["dilation"]
    activation = options(net)["activation"]
    return [net.pool(name, x, **window, activation=activation) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")]


def largest_average(net):
    return net.pool("AVERAGE_POOL_2D", net.input(1, 16, 16, 4), (16, 16))


def add(net):
    shape = (1, *sizes(net, 3, 2, 6))
    a, b = net.input(*shape), net.input(*pick(net, shape, shape, shape[3:], (1, shape[1], 1, 1), (1,)))
    a, b = pick(net, (a, b), (b, a), (a, net.constant(*b.shape)))
    return [net.binary(name, a, b, options(net)["activation"]) for name in ("ADD", "SUB")]


# Each kind of layer, and the kernel that should take most layers of that kind.
KINDS = {
    conv: "hil_tuned_conv",
    wide_conv: "hil_tuned_conv",
    pointwise: "hil_tuned_conv",
    depthwise: "hil_tuned_depthwise",
    small_depthwise: "hil_tuned_depthwise",
    depthwise_of_one_channel: "hil_tuned_conv",
    dense: "hil_tuned_dense",
    dense_by_tensor: "hil_tuned_dense",
    dense_rows: "hil_tuned_conv",
    pool: "hil_tuned_max_pool",
    add: "hil_tuned_add",
}


def model_of(kind, seed, count, net_type=RoughNet):
    """One model with several independent layers of a kind."""
    net = net_type([seed, *kind.__name__.encode()])
    outputs = [kind(net) for _ in range(count)]
    return net.finish(*(ref for each in outputs for ref in (each if isinstance(each, list) else [each])))


def sweep(seed, count=8):
    models = {kind.__name__: model_of(kind, seed, count) for kind in KINDS}
    return models | {"largest_average": model_of(largest_average, seed, 1)}


def kernels_of(tflite, target=TUNED):
    return [step.calls[-1].function for step in schedule_graph(read_graph(tflite, "model"), target).steps]


@pytest.mark.parametrize("kind", KINDS)
def test_the_sweep_reaches_our_kernels(kind):
    assert kernels_of(model_of(kind, 0, 8)).count(KINDS[kind]) >= 5


@pytest.mark.parametrize(
    ("row", "per_channel", "has_room", "interpreter"),
    [
        ("hil_dense_by_tensor", False, False, "litert"),
        ("hil_dense_by_tensor_widened", False, True, "litert"),
        ("hil_dense_by_channel", True, False, "litert"),
        pytest.param("hil_dense_by_channel_with_ties", False, False, "tflm", marks=TFLM),
    ],
)
@pytest.mark.sweep
def test_a_dense_row_is_exact_from_each_step_of_its_loop(row, per_channel, has_room, interpreter):
    target = replace(TUNED, rounding="double") if interpreter == "tflm" else TUNED
    models = {}
    for steps in range(1, 10):
        net = Net(steps)
        x = net.dense(net.input(1, 4 * steps), 24, per_channel=per_channel)
        # A larger layer after it leaves room in the arena.
        models[f"steps{steps}"] = tflite = net.finish(net.dense(x, 256) if has_room else x)
        first = schedule_graph(read_graph(tflite, "model"), target).steps[0]
        assert first.calls[0].arguments["layer"].fields["row"] == row
    assert_exact(recorded(models, interpreter, 5), F407, kernels="hil")


@pytest.mark.slow
def test_a_sweep_matches_litert():
    assert_exact(recorded(sweep(0), count=5), F407, kernels="hil")


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("seed", "interpreter", "build"),
    [
        (1, "litert", {"toolchain": "clang"}),
        (2, "litert", {"optimize": "0"}),
        pytest.param(3, "tflm", {}, marks=TFLM),
        pytest.param(4, "tflm", {"toolchain": "clang", "optimize": "s"}, marks=TFLM),
    ],
)
def test_more_sweeps(seed, interpreter, build):
    assert_exact(recorded(sweep(seed, 12), interpreter, 5), F407, kernels="hil", **build)


def test_layers_that_our_kernels_cannot_compute_exactly_keep_their_usual_ones():
    class OffFormat(RoughNet):
        lowest_weight = -128

    net = Net()
    x = net.input(1, 2, 2, 600, zero_point=-128)
    weights = net.tensor((2, 1, 1, 600), 5e-6, 0, data=np.full((2, 1, 1, 600), 127))
    bias = net.tensor([2], 5e-6 * x.scale, 0, dtype="int32", data=[0, 0])
    fields = {"padding": "VALID", "strideH": 1, "strideW": 1, "dilationHFactor": 1, "dilationWFactor": 1}
    long_sum = net.op("CONV_2D", [x, weights, bias], net.near((1, 2, 2, 2), x.scale), "Conv2D", **fields)
    models = {
        "sum over 24 bits": net.finish(long_sum),
        "weights of -128": model_of(pointwise, 0, 6, OffFormat),
        "dense weights of -128": model_of(dense, 0, 4, OffFormat),
        "depthwise weights of -128": model_of(depthwise, 0, 3, OffFormat),
    }
    assert kernels_of(models["sum over 24 bits"]) == ["arm_convolve_wrapper_s8"]
    assert "arm_convolve_wrapper_s8" in kernels_of(models["weights of -128"])
    assert_exact(recorded(models, count=4), F407, kernels="hil")


@pytest.mark.sweep
@pytest.mark.parametrize("rounding", ["single", "double"])
def test_a_forced_rounding_gives_what_cmsis_nn_gives(rounding):
    """No interpreter rounds once in a convolution, and LiteRT never twice in a dense layer."""
    net = RoughNet(5)
    kinds = (pointwise, depthwise, dense, dense_rows, lambda net: add(net)[0])
    suite = recorded({"mixed": net.finish(*(kind(net) for kind in kinds for _ in range(5)))}, count=8)
    usual, ours = (
        run_here(suite, F407, diagnose=False, rounding=rounding, kernels=kernels, forms=("int8",))
        for kernels in ("cmsis-nn", "hil")
    )
    assert len(ours.outputs) == 8
    assert not np.array_equal(ours.outputs, suite.models[0].outputs)
    np.testing.assert_array_equal(ours.outputs, usual.outputs)


def test_filters_are_copied_to_sram_only_where_the_arena_has_room():
    net = Net()
    wide = net.conv(net.input(1, 8, 8, 32), 32, (1, 1))
    graph = read_graph(net.finish(net.conv(net.conv(wide, 4, (1, 1)), 4, (1, 1))), "model")
    schedule = schedule_graph(graph, TUNED)
    assert [bool(step.calls[0].arguments["layer"].fields["copy_at"]) for step in schedule.steps] == [
        False,
        True,
        True,
    ]
    assert schedule.arena.size == 2 * wide.shape[1] ** 2 * 32 + scratch_block_bytes(8 * 32)


def test_dead_channels_and_inputs_take_no_flash():
    def packed_bytes(weights):
        net = Net()
        x = net.input(1, 2, 2, 32)
        operands = [x, net.tensor(weights.shape, 0.002, 0, data=weights)]
        fields = {"padding": "VALID", "strideH": 1, "strideW": 1, "dilationHFactor": 1, "dilationWFactor": 1}
        tflite = net.finish(net.op("CONV_2D", operands, net.near((1, 2, 2, 16), x.scale), "Conv2D", **fields))
        (step,) = schedule_graph(read_graph(tflite, "model"), TUNED).steps
        return step.calls[0].arguments["layer"].fields["filters"]["packed_bytes"]

    weights = np.full((16, 1, 1, 32), 50)
    assert packed_bytes(weights) == 16 * (32 + 16)
    weights[::2] = weights[..., ::4] = 0
    assert packed_bytes(weights) == 8 * (24 + 16)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "scales"),
    [
        ("ADD", (0.0394, 0.1042, 0.0509)),
        pytest.param("ADD", (0.25, 0.25, 0.5), marks=pytest.mark.slow),  # every other sum is a tie
        pytest.param("SUB", (0.61, 0.38, 0.01), marks=pytest.mark.slow),  # the widest ratios
    ],
)
def test_add_is_exact_for_every_pair_of_levels(name, scales):
    net = Net()
    every_level = net.tensor((1, 1, 256), scales[1], 17, data=np.arange(-128, 128))
    output = net.tensor((1, 32, 256), scales[2], -5)
    tflite = net.finish(
        net.op(name, [net.input(1, 32, 1, scale=scales[0]), every_level], output, name.title())
    )
    windows = np.arange(-128, 128, dtype=np.int8).reshape(8, 32)
    model = record_model(name, tflite, InputQuantizer.for_graph(read_graph(tflite, name)), windows)
    assert kernels_of(tflite, replace(TUNED, dsp=False)) == ["hil_tuned_add"]
    assert_exact(Suite("pairs", reference_of("litert"), (model,)), F103, kernels="hil")


@pytest.mark.slow
@pytest.mark.needs("HIL_TEST_DATA")
def test_mlperf_tiny(test_data):
    names = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]
    suite = recorded(
        {name: (test_data / "models" / f"{name}.tflite").read_bytes() for name in names}, count=4
    )
    suite = replace(suite, models=tuple(model.select([3]) for model in suite.models))
    assert_exact(suite, F407, kernels="hil")
