"""int16 and int32 tensors: in kernels, and at a model's edges through readers, suites and links."""

from dataclasses import replace

import numpy as np
import pytest

from hil.errors import InputError
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.suite.opening import open_suite
from hil.suite.recording import choose_recorder
from hil.suite.store import load_suite, save_suite
from tests.model.boards import assert_exact, recorded
from tests.model.wide_cases import CANNOT_RUN, INT16_CASES, build
from tests.support.models import Net
from tests.support.running import F103, F407, run_here
from tests.support.suites import assert_same_models, write

TFLM = pytest.mark.needs("tflm")
SLOW = pytest.mark.slow


def convolution(dtype="int16"):
    """A model that LiteRT gets right too: 18 values in, and 4 out."""
    net = Net(dtype=dtype)
    return net.finish(net.conv(net.input(1, 3, 3, 2), 4, padding="VALID"))


def refusal(net, *outputs):
    with pytest.raises(InputError) as caught:
        read_graph(net.finish(*outputs), "m")
    return str(caught.value)


@pytest.mark.sweep
@SLOW
@pytest.mark.parametrize(
    ("interpreter", "board", "seeds", "build_options"),
    [
        pytest.param("tflm", F407, [0], {}, marks=TFLM),
        ("litert", F407, [2], {"toolchain": "clang"}),
        pytest.param("tflm", F103, [3], {}, marks=TFLM),
    ],
)
def test_random_int16_models_match(interpreter, board, seeds, build_options):
    kinds = [name for name in INT16_CASES if name != CANNOT_RUN[interpreter]]
    models = {f"{name}-{seed}": build(name, seed) for name in kinds for seed in seeds}
    names = list(models)
    size = len(names) if board == F407 else len(names) // 2  # what its flash holds
    for start in range(0, len(names), size):
        suite = recorded({name: models[name] for name in names[start : start + size]}, interpreter)
        assert all(len(np.unique(model.outputs)) > 3 for model in suite.models)
        assert_exact(suite, board, **build_options)


@pytest.mark.parametrize("name", ["convolution", "int32_in_and_int16_out"])
def test_wide_windows_pass_in_both_forms_over_the_uart_and_survive_saving(tmp_path, name):
    tflite = convolution() if name == "convolution" else build(name, 0)
    suite = open_suite(str(write(tmp_path / "m.tflite", tflite)))
    (model,) = suite.models
    assert (model.int8_windows.dtype, model.outputs.dtype) == (model.graph.input_dtype, np.int16)
    assert len(np.unique(model.outputs, axis=0)) > model.count * 0.9
    save_suite(suite, tmp_path / "suite")
    assert_same_models(load_suite(tmp_path / "suite"), suite)

    boundaries = replace(suite, models=(model.select(slice(-8, None)),))
    for form in ("int8", "float"):
        run = run_here(boundaries, F103, links=("uart",), forms=(form,))
        assert (run.verdict, run.same_class) == ("pass", 8)


@pytest.mark.parametrize("dtype", ["int16", "int32"])
def test_wild_values_saturate_a_wide_input(dtype):
    quantizer = InputQuantizer(np.float32([0.5]), np.int32([0]), dtype=dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    levels = quantizer.quantize([[np.nan], [-1e30], [np.inf], [-300.25], [16000.1]])
    assert (levels.dtype, levels.ravel().tolist()) == (dtype, [low, low, high, -601, 32000])


@pytest.mark.parametrize("ending", ["npy", "csv", "bin"])
def test_int16_windows_and_outputs_are_read_from_files(tmp_path, ending):
    (model,) = recorded({"m": convolution()}, count=5).models
    paths = {"inputs": tmp_path / f"x.{ending}", "expected": tmp_path / f"y.{ending}"}
    savers = {
        "npy": np.save,
        "csv": lambda to, rows: np.savetxt(to, rows, "%d", ","),
        "bin": lambda to, rows: rows.tofile(to),
    }
    savers[ending](paths["inputs"], model.int8_windows[1:])
    savers[ending](paths["expected"], model.outputs[1:])
    (read,) = open_suite(str(write(tmp_path / "m.tflite", model.tflite)), forms=("int8",), **paths).models
    assert read.int8_windows.dtype == read.outputs.dtype == np.int16
    assert np.array_equal(read.int8_windows, model.int8_windows[1:])
    assert np.array_equal(read.outputs, model.outputs[1:])


def test_a_wrong_high_byte_is_a_mismatch():
    suite = recorded({"m": convolution()})
    suite.models[0].outputs[4, 1] ^= 0x100
    run = run_here(suite, F103)
    assert (run.verdict, run.wrong_windows, run.diagnosis.cause) == ("fail", (4,), "stored-outputs")


@TFLM
def test_tflm_is_the_default_for_an_int16_dense_layer_if_it_can_run_the_model():
    dense = read_graph(build("dense", 0), "m")
    assert [choose_recorder(name, dense) for name in (None, "litert")] == ["tflm", "litert"]
    assert choose_recorder(None, dense, read_graph(build("other_reductions", 0), "m")) == "litert"


def test_a_model_that_no_interpreter_gets_right_is_refused():
    graphs = [read_graph(build(name, 0), name) for name in CANNOT_RUN.values()]
    with pytest.raises(
        InputError, match=r"litert cannot quantize to int32 .*; tflm cannot run an int16 REDUCE"
    ):
        choose_recorder(None, *graphs)


def test_a_float_edge_around_an_int16_core_is_stripped():
    net = Net(dtype="int16")
    y = net.dense(net.op("QUANTIZE", [net.input(1, 6, dtype="float32")], net.tensor((1, 6), 1e-4)), 3)
    graph = read_graph(net.finish(net.op("DEQUANTIZE", [y], net.tensor(y.shape, dtype="float32"))), "m")
    assert (graph.input_dtype, graph.output_dtype, len(graph.operators)) == ("int16", "int16", 1)


def test_forms_that_the_kernels_would_get_wrong_are_refused():
    net = Net(dtype="int16")
    net.bias_dtype = "int32"
    assert "misread as int64" in refusal(net, net.depthwise(net.input(1, 3, 3, 2)))
    net = Net(dtype="int16")
    assert "zero point other than 0" in refusal(net, net.dense(net.input(1, 4, zero_point=5), 2))
    net = Net(dtype="int16")
    assert "(HARD_SWISH): tensor 1 is int16, not int8" in refusal(
        net, net.unary("HARD_SWISH", net.input(1, 4))
    )
    net = Net()
    y = net.dense(net.input(1, 4), 2)
    assert "outputs of several types" in refusal(
        net, y, net.op("QUANTIZE", [y], net.tensor(y.shape, 1e-3, dtype="int16"))
    )
