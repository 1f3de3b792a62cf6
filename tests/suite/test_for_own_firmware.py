"""Suites that only the user's own firmware can run: a foreign operator, and XNNPACK as the reference."""

import platform

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from hil.cli import inspect, record
from hil.errors import InputError
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import open_suite
from hil.target.board import find_board
from tests.support.cli import invoke
from tests.support.models import Net, conv_model
from tests.support.running import F407


def reversing_model(float_edges):
    net = Net()
    x = net.input(1, 6, dtype="float32" if float_edges else None)
    if float_edges:
        x = net.op("QUANTIZE", [x], net.tensor((1, 6), 0.05))
    backwards = net.integers([[[0, at] for at in reversed(range(6))]])
    return net.finish(net.op("GATHER_ND", [x, backwards], net.like(x), "GatherNd"))


@pytest.mark.parametrize("float_edges", [False, True])
def test_an_operator_that_hil_lacks_stops_only_its_own_code(tmp_path, float_edges):
    path = tmp_path / "reverse.tflite"
    path.write_bytes(reversing_model(float_edges))
    shown = invoke(inspect.command, path)
    assert (shown.exit_code, "GATHER_ND" in shown.stdout, "--elf" in shown.output) == (0, True, True)
    recorded = invoke(record.command, path, "--out", tmp_path / "suite")
    assert (recorded.exit_code, "--elf FILE" in recorded.output) == (0, True)
    suite = open_suite(str(tmp_path / "suite"))
    assert np.array_equal(suite.models[0].outputs, suite.models[0].int8_windows[:, ::-1])
    with pytest.raises(InputError, match="does not support: GATHER_ND"):
        build_runtime(suite, find_board(F407), RunSpec())


def test_xnnpack_records_what_the_default_interpreter_gives(tmp_path):
    (tmp_path / "conv.tflite").write_bytes(conv_model())
    suite = open_suite(str(tmp_path / "conv.tflite"), reference="xnnpack", windows=8)
    assert str(suite.reference).endswith(f" on {platform.machine()}")
    interpreter = Interpreter(model_content=conv_model())
    interpreter.allocate_tensors()
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    for window, outputs in zip(suite.models[0].int8_windows, suite.models[0].outputs, strict=True):
        interpreter.set_tensor(given["index"], window.reshape(given["shape"]))
        interpreter.invoke()
        assert np.array_equal(interpreter.get_tensor(taken["index"]).ravel(), outputs)
    with pytest.raises(InputError, match="cannot follow XNNPACK"):
        build_runtime(suite, find_board(F407), RunSpec())
