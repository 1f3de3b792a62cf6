import sys

import numpy as np
import pytest

from hil.errors import InputError
from hil.model.reader import read_graph
from hil.suite.interpreters import run_interpreter, trace_interpreter
from hil.suite.opening import builtin_suite
from tests.support.models import Net, conv_model, dense_model, edged_model, pack, random_windows, unpack

TFLM = pytest.param("tflm", marks=pytest.mark.needs("tflm"))
TENSORFLOW = pytest.param("tensorflow", marks=pytest.mark.needs("tensorflow"))


@pytest.mark.sweep
@pytest.mark.parametrize("engine", ["litert", TENSORFLOW])
def test_desktop_reference_kernels_give_the_built_in_outputs(engine):
    for model in builtin_suite().models:
        assert np.array_equal(run_interpreter(model.tflite, model.int8_windows, engine), model.outputs)


@pytest.mark.needs("tflm")
def test_double_rounding_puts_a_few_built_in_windows_off_by_one():
    for model, exact in zip(builtin_suite().models, (536, 537), strict=True):
        error = np.abs(run_interpreter(model.tflite, model.int8_windows, "tflm").astype(int) - model.outputs)
        assert ((error.max(axis=1) == 0).sum(), error.max()) == (exact, 1)


@pytest.mark.parametrize("engine", ["litert-optimized", "xnnpack"])
def test_faster_kernels_are_close_and_silent(engine, capfd):
    model = builtin_suite().models[1]
    assert (
        np.abs(run_interpreter(model.tflite, model.int8_windows, engine).astype(int) - model.outputs).max()
        <= 2
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("engine", ["litert", TENSORFLOW, TFLM])
def test_a_trace_holds_every_layer(engine, capfd):
    tflite, windows = conv_model(), random_windows(70, 5)
    graph, trace = read_graph(tflite, "m"), trace_interpreter(tflite, windows, engine)
    assert np.array_equal(trace[graph.inputs[0].index], windows)
    assert np.array_equal(trace[graph.outputs[0].index], run_interpreter(tflite, windows, engine))
    depthwise, pool = (trace[operator.output.index] for operator in graph.operators[1:3])
    assert np.array_equal(depthwise.reshape(5, 7, 5, 3)[:, :2, :2].max(axis=(1, 2)), pool[:, :3])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("engine", ["litert", TFLM])
def test_several_inputs_and_outputs_lie_end_to_end(engine):
    net = Net()
    first, second = net.input(1, 2, 3), net.input(1, 4)
    tflite = net.finish(net.reshape(second, 1, 2, 2), net.flatten(first))
    windows = random_windows(10, 3)
    assert np.array_equal(run_interpreter(tflite, windows, engine), np.roll(windows, 4, axis=1))


def test_edges_are_stripped():
    windows = random_windows(6)
    outputs = run_interpreter(edged_model("float32"), windows, "litert")
    assert (outputs.dtype, outputs.shape) == (np.int8, (20, 3))


def test_an_old_model_with_a_wrong_quantized_dimension_runs():
    model = unpack(conv_model())
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[1].inputs[2]].quantization.quantizedDimension = 3
    windows = random_windows(70)
    assert np.array_equal(
        *(run_interpreter(tflite, windows, "litert") for tflite in (pack(model), conv_model()))
    )


@pytest.mark.parametrize(
    ("engine", "module", "package"),
    [("tflm", "tflite_micro", "tflite-micro"), ("tensorflow", "tensorflow", "tensorflow")],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, engine, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install .*{package}"):
        run_interpreter(conv_model(), random_windows(70), engine)


def test_an_interpreter_that_aborts_takes_nothing_with_it():
    net = Net()
    flat_softmax = net.finish(net.softmax(net.input(1, 1000)))
    with pytest.raises(InputError, match=r"(?s)litert cannot run the model: it crashed.*softmax"):
        run_interpreter(flat_softmax, np.zeros((1, 1000), np.int8), "litert")
    assert run_interpreter(conv_model(), random_windows(70), "litert").shape == (20, 4)


@pytest.mark.needs("tflm")
def test_a_refusal_has_the_interpreters_own_words():
    net = Net()
    too_many_parts = net.finish(net.concatenate([net.input(1, 3)] * 12, 1))
    with pytest.raises(InputError, match=r"(?s)kMaxInputNum.*--reference litert"):
        run_interpreter(too_many_parts, random_windows(3), "tflm")


def test_a_window_that_is_too_wide_is_refused_and_not_cut():
    with pytest.raises(InputError, match="cannot run the model"):
        run_interpreter(dense_model((4, 3)), np.zeros((2, 5), np.int8), "litert")
