import importlib
from types import SimpleNamespace

import numpy as np
import pytest

from hil.errors import InputError
from hil.suite.keras_models import load_keras
from hil.suite.quantizing import quantize_model
from hil.suite.recording import reference_of
from hil.suite.suite import Suite
from tests.support.running import F407, run_here
from tests.support.suites import keras_task, write

pytestmark = pytest.mark.needs("tensorflow")


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return SimpleNamespace(**keras_task(tmp_path_factory.mktemp("task")))


def quantize(model, calibration, **options):
    defaults = {"calibration_labels": None, "inputs": None, "labels": None, "per_channel": True}
    return quantize_model(model, calibration, **defaults | options)


@pytest.mark.sweep
@pytest.mark.parametrize(("per_channel", "scales"), [(True, 3), (False, 1)])
def test_good_calibration_keeps_the_accuracy(task, per_channel, scales):
    result = quantize(task.model, task.inputs, labels=task.labels, per_channel=per_channel)
    assert len(result.recorded.graph.operators[0].inputs[1].scales) == scales
    assert (result.cost.float_correct, result.cost.int8_correct, result.cost.same_class) == (60, 60, 60)
    assert 0 < result.cost.largest_error < 0.1
    assert result.warnings == ()


def test_labels_show_a_missed_class(task, tmp_path):
    labels = write(tmp_path / "l.npy", np.arange(60) % 2)
    (warning,) = quantize(task.model, task.inputs, calibration_labels=labels).warnings
    assert "misses class 2, based on its labels" in warning


def test_code_in_a_model_is_not_run(task, tmp_path):
    keras = importlib.import_module("keras")
    model = keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: x * 2)])
    for name in ("code.keras", "code.h5"):
        model.save(tmp_path / name)
        with pytest.raises(InputError, match="runs no code from the file"):
            quantize(tmp_path / name, task.inputs)


def test_refusals(task, tmp_path):
    for model, windows, message in [
        (write(tmp_path / "m.keras", "junk"), task.inputs, "Keras cannot load"),
        (task.inputs, task.inputs, "is a NumPy file"),
        (task.model, write(tmp_path / "q.npy", np.zeros((2, 3), np.int8)), "takes real values"),
        (
            task.model,
            write(tmp_path / "n.npy", np.float32([[0, 0, 0], [1, np.nan, 1]])),
            "window 1 holds NaN",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            quantize(model, windows)


def sequence_files(folder, layer):
    keras = importlib.import_module("keras")
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4, 3)), layer(keras.layers), keras.layers.Dense(2)])
    return model, write(folder / "x.npy", np.random.default_rng(0).uniform(-1, 1, (40, 4, 3)))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "layer",
    [lambda layers: layers.LSTM(5), lambda layers: layers.Bidirectional(layers.GRU(4, dropout=0.1))],
    ids=["lstm", "gru"],
)
def test_a_plain_recurrent_layer_is_unrolled_and_is_exact_on_a_board(tmp_path, layer):
    model, windows = sequence_files(tmp_path, layer)
    model.save(tmp_path / "m.keras")
    result = quantize(tmp_path / "m.keras", windows)
    assert result.notes[0].startswith("Unrolled ")
    assert result.cost.largest_error < 0.05, result.warnings
    suite = Suite("m", reference_of("litert"), (result.recorded.select(slice(4)),))
    assert run_here(suite, F407, forms=("int8",)).verdict == "pass"


@pytest.mark.slow
def test_a_keras_2_file_is_loaded_or_named(tmp_path):
    model, windows = sequence_files(tmp_path, lambda layers: layers.LSTM(2))

    def as_keras_2(time_major):
        model.save(tmp_path / "m.h5")
        with importlib.import_module("h5py").File(tmp_path / "m.h5", "r+") as file:
            argument = f'"time_major": {time_major}, "unroll"'
            file.attrs["model_config"] = file.attrs["model_config"].replace('"unroll"', argument)
            file.attrs["keras_version"] = "2.13.1"
        return tmp_path / "m.h5"

    values = np.load(windows).astype(np.float32)
    np.testing.assert_allclose(load_keras(as_keras_2("false")).run(values), model(values), atol=1e-5)
    with pytest.raises(InputError, match=r"(?s)saved by Keras 2\.13\.1.*time_major.*tf_keras") as refusal:
        load_keras(as_keras_2("true"))
    assert "custom layers" not in str(refusal.value)
    model.save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(InputError, match="but no model"):
        load_keras(tmp_path / "m.weights.h5")


@pytest.mark.slow
def test_a_float_tflite_is_quantized_and_a_quantized_one_is_not(task, tmp_path):
    tf, keras = map(importlib.import_module, ("tensorflow", "keras"))
    in_float = tf.lite.TFLiteConverter.from_keras_model(keras.saving.load_model(task.model)).convert()
    result = quantize(write(tmp_path / "f.tflite", in_float), task.inputs, labels=task.labels)
    assert (result.cost.float_correct, result.cost.int8_correct) == (60, 60)
    assert result.recorded.graph.notes == ()  # so both edges are int8
    with pytest.raises(InputError, match="quantized already"):
        quantize(write(tmp_path / "q.tflite", result.tflite), task.inputs)
