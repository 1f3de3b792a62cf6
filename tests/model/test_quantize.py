from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from hil.model.operators.tuned.quantize import gains_of
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.suite.recording import record_model, reference_of
from hil.suite.suite import Suite
from tests.model.boards import assert_exact
from tests.support.models import Net, random_windows
from tests.support.running import F103, F407

HALVES = [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]
WILD = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45, -0.0, 2.0**31]


def unit_quantizer(size, ties="away"):
    return InputQuantizer(np.ones(size, np.float32), np.zeros(size, np.int32), ties=ties)


def near_ties(quantizer):
    """Each half step from beyond one end of the range to beyond the other, and the floats on either side."""
    ties = quantizer.dequantize(np.resize(np.arange(-131, 131) + 0.5, (9, len(quantizer.scale))))
    return np.vstack([ties, np.nextafter(ties, np.float32(9e9)), np.nextafter(ties, np.float32(-9e9))])


@pytest.mark.parametrize(
    ("ties", "levels"),
    [("up", [-2, -1, 0, 1, 2, 3]), ("away", [-3, -2, -1, 1, 2, 3]), ("even", [-2, -2, 0, 0, 2, 2])],
)
def test_ties(ties, levels):
    assert unit_quantizer(6, ties).quantize([HALVES]).tolist() == [levels]


@pytest.mark.filterwarnings("error")
def test_wild_values_saturate():
    assert unit_quantizer(8).quantize([WILD]).tolist() == [[-128, 127, -128, 127, -128, 0, 0, 127]]
    assert unit_quantizer(8).saturated([WILD]) == 6
    assert unit_quantizer(4).saturated([[127.4, 127.5, -128.4, -128.5]]) == 2


def test_many_windows_and_none_come_back_from_real_values():
    quantizer = replace(
        unit_quantizer(64), mean=np.full(64, 3, np.float32), deviation=np.full(64, 7, np.float32)
    )
    for count in (0, 10_000):
        windows = random_windows(64, count)
        assert np.array_equal(quantizer.quantize(quantizer.dequantize(windows)), windows)


@pytest.mark.parametrize("scale", [0.0625, 0.0437])
def test_ties_away_is_the_interpreters_quantize(scale):
    net = Net()
    tflite = net.finish(
        net.op("QUANTIZE", [net.input(27, 32, dtype="float32")], net.tensor((27, 32), scale, 5))
    )
    quantizer = InputQuantizer(np.full(32, scale, np.float32), np.full(32, 5))
    interpreter = Interpreter(model_content=tflite, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, near_ties(quantizer))
    interpreter.invoke()
    assert np.array_equal(quantizer.quantize(near_ties(quantizer)), interpreter.get_tensor(1))


@pytest.mark.slow
def test_the_firmware_agrees_bit_for_bit_with_and_without_an_fpu():
    net, rng = Net(), np.random.default_rng(0)
    tflite = net.finish(net.flatten(net.input(1, 19, scale=0.0625)), net.flatten(net.input(1, 13)))
    graph, models = read_graph(tflite, "two inputs"), []
    normalization = {"mean": rng.normal(size=32), "deviation": rng.uniform(0.1, 9, 32)}
    for ties, extra in (("up", {}), ("away", {}), ("even", {}), ("up", normalization)):
        quantizer = InputQuantizer.for_graph(graph, ties=ties, **extra)
        windows = np.vstack([near_ties(quantizer), np.resize(np.float32(WILD), (1, 32))])
        models.append(record_model(f"{ties}-{len(extra)}", tflite, quantizer, windows))
    assert_exact(Suite("ties", reference_of("litert"), tuple(models)), F407, F103)


def around_every_boundary(quantizer):
    """Each half step in turn for each value, and the floats near it, out to beyond the estimate's margin."""
    halves = np.arange(-130, 130)[:, None] + 0.5 + np.zeros(len(quantizer.scale))
    on = quantizer.dequantize(halves)
    near = [quantizer.dequantize(halves + offset / 4096) for offset in (-5, -3.9, 3.9, 5)]
    return np.vstack([on, np.nextafter(on, np.float32(9e9)), np.nextafter(on, np.float32(-9e9)), *near])


@pytest.mark.sweep
@pytest.mark.parametrize("board", [F103, pytest.param(F407, marks=pytest.mark.slow)])
def test_the_estimate_of_kernels_hil_gives_the_same_bytes(board):
    rng, models = np.random.default_rng(1), []
    size = 32
    far = {"mean": np.tile([1000, -37.5, 0, 1e-6], 8), "deviation": np.tile([0.2, 1, 1e8, 1e-7], 8)}
    cases = {
        "plain": ("away", 0.0625, {}),
        "even": ("even", 0.0437, {}),
        "normalized": ("up", 0.0211, {"mean": rng.normal(size=size), "deviation": rng.uniform(0.1, 9, size)}),
        "far": ("up", 0.05, far),
        "beyond the estimate": ("up", 0.05, {"mean": 1e6, "deviation": -1}),
    }
    for name, (ties, scale, normalization) in cases.items():
        net = Net(len(models))
        tflite = net.finish(net.flatten(net.input(1, size, scale=scale)))
        quantizer = InputQuantizer.for_graph(read_graph(tflite, name), ties=ties, **normalization)
        assert (gains_of(quantizer, slice(None)) is None) == (name == "beyond the estimate")
        # Column c keeps the constants of value c, and takes every eighth row of the sweep.
        sweep = around_every_boundary(quantizer)
        rows = np.arange(0, len(sweep) - 8, 8)[:, None] + np.arange(size) // 4
        any_bits = rng.integers(0, 2**32, (8, size), np.uint32).view(np.float32)
        windows = np.vstack([sweep[rows, np.arange(size)], any_bits, np.resize(np.float32(WILD), (1, size))])
        models.append(record_model(name, tflite, quantizer, windows))
    result = assert_exact(Suite("ties", reference_of("litert"), tuple(models)), board, kernels="hil")
    assert result.runs[0].build.kernels == "hil"
