from dataclasses import replace

import numpy as np
import pytest

from hil.suite.lint import weaknesses
from hil.suite.opening import builtin_suite, open_suite
from hil.suite.recording import record_model
from tests.support.models import Net, conv_model, dense_model
from tests.support.running import F407, hil_json
from tests.support.suites import recorded_suite, write


def recorded_again(model, windows):
    return record_model(model.name, model.tflite, model.quantizer, windows, labels=None, recorder="litert")


@pytest.mark.parametrize("windows", [None, 20])
def test_the_built_in_suite_has_none(windows):
    assert [
        text for model in builtin_suite().models for text in weaknesses(model.select(slice(windows)))
    ] == []


@pytest.mark.parametrize("tflite", [dense_model((20, 9, 4)), conv_model()], ids=["dense", "conv"])
def test_the_boundary_windows_that_we_add_are_no_weakness(tflite, tmp_path):
    (model,) = open_suite(str(write(tmp_path / "m.tflite", tflite))).models
    assert [text for text in weaknesses(model) if "inputs of" in text] == []


def test_inputs_in_the_wrong_units_saturate():
    model = builtin_suite().models[1]
    loud = recorded_again(model, model.float_windows * 30)
    assert any("inputs of model b saturate" in text for text in weaknesses(loud))
    assert any("inputs of model b saturate" in text for text in weaknesses(replace(loud, float_windows=None)))


def test_saturated_outputs_prove_little():
    net = Net()
    x = net.input(1, 5)
    (model,) = recorded_suite(net.finish(net.op("QUANTIZE", [x], net.tensor(x.shape, x.scale / 500)))).models
    assert any("proves little" in text for text in weaknesses(model))


def test_one_class_and_one_output_are_named():
    model = builtin_suite().models[0]
    healthy = model.select(np.flatnonzero(model.outputs.argmax(axis=1) == 0))
    assert "gives class 0 for every window" in next(weaknesses(replace(healthy, labels=None)))
    constant = replace(model, outputs=np.full((model.count, 1), -39, np.int8))
    assert "the same outputs for every window (all -39)" in next(weaknesses(constant.select([0, 1])))


@pytest.mark.slow
def test_a_pass_warns_when_every_window_gives_the_same_outputs(tmp_path):
    quiet = write(tmp_path / "x.npy", np.zeros((10, 4), np.float32))
    done, result = hil_json(
        "run", "--model", "a", "--inputs", quiet, "--virtual", "--board", F407, "--link", "memory"
    )
    assert done.returncode == 0
    assert sum("for every window" in text for text in result["warnings"]) == 1
    assert "Warning: Model a gives the same outputs" in done.stdout
