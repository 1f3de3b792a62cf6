import os
from functools import partial

import pytest

from hil.cli.quantize import in_own_process
from hil.errors import InputError
from hil.model.reader import read_graph
from tests.support.cli import hil
from tests.support.suites import keras_task, write


@pytest.mark.slow
@pytest.mark.needs("tensorflow")
def test_a_poor_calibration_is_reported(tmp_path):
    task, out = keras_task(tmp_path), tmp_path / "new" / "m.tflite"
    test_data = ("--inputs", task["inputs"], "--labels", task["labels"])
    done = hil("quantize", task["model"], "--calibration", task["weak"], "--out", out, *test_data)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Accuracy, float       60 of 60 (100.0%)" in done.stdout
    assert "Warning: The calibration data misses class 2" in done.stdout
    assert "Warning: The calibration clips the test data: 20 of 180" in done.stdout
    assert read_graph(out.read_bytes(), "m").notes == ()


def test_the_keras_model_is_not_overwritten(tmp_path):
    model = write(tmp_path / "m.keras", "weeks of training")
    done = hil("quantize", model, "--calibration", model, "--out", model)
    assert (done.returncode, model.read_text()) == (2, "weeks of training")
    assert "would overwrite it" in done.stderr


def test_a_crash_of_the_converter_is_a_message():
    with pytest.raises(InputError, match="TensorFlow crashed"):
        in_own_process(partial(os._exit, 139))
