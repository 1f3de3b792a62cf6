"""From a Keras model to a full-int8 .tflite, and what that costs in accuracy."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.model.classes import ClassRule, real_threshold
from hil.model.graph import Shape
from hil.model.quantize import real_outputs
from hil.suite.interpreters import require
from hil.suite.limits import MAX_DATA_BYTES, check_file
from hil.suite.quiet import quiet
from hil.suite.suite import FloatArray, SuiteModel

KerasModel = Any


@dataclass(frozen=True)
class Cost:
    """Counts of windows, apart from `saturated` and `values`, which count single inputs."""

    windows: int
    float_correct: int | None
    int8_correct: int | None
    same_class: int
    saturated: int
    values: int
    largest_error: float  # between a float output and the dequantized int8 one


def load_keras(path: Path) -> KerasModel:
    """Safe mode refuses a model that carries Python code, as a Lambda layer does."""
    if path.suffix not in (".keras", ".h5", ".hdf5"):
        raise InputError(
            f"{path} is not a .keras or .h5 file.", 'Save the model with model.save("model.keras").'
        )
    check_file(path, MAX_DATA_BYTES)
    require("tensorflow")
    with quiet():
        keras = importlib.import_module("keras")
        try:
            model = keras.saving.load_model(path, compile=False, safe_mode=True)
            inputs, outputs = model.inputs, model.outputs
        except Exception as error:  # Keras raises a dozen kinds, from zipfile, h5py, json and itself
            raise InputError(
                f"Keras cannot load {path}: {_gist(error)}",
                "hil loads whole, built models made of Keras's own layers, and runs no code from the file: "
                "replace Lambda and custom layers, and save with model.save().",
            ) from None
    if len(inputs) != 1 or len(outputs) != 1 or None in (*input_shape(model), *output_shape(model)):
        raise InputError(
            f"{path} has several inputs or outputs, or a dynamic size other than the batch.",
            "Give keras.Input a full shape. Convert a model with several inputs or outputs with "
            "tf.lite.TFLiteConverter; `hil run` takes the result.",
        )
    return model


def input_shape(model: KerasModel) -> Shape:
    return tuple(model.inputs[0].shape[1:])


def output_shape(model: KerasModel) -> Shape:
    return tuple(model.outputs[0].shape[1:])


def run_float(model: KerasModel, windows: FloatArray) -> FloatArray:
    """The float model's outputs, one flat row for each flat window."""
    with quiet():
        outputs = model.predict(windows.reshape(-1, *input_shape(model)), batch_size=256, verbose=0)
        (only,) = importlib.import_module("keras").tree.flatten(outputs)
    return np.asarray(only, np.float32).reshape(len(windows), -1)


def convert_to_int8(model: KerasModel, calibration: FloatArray, *, per_channel: bool) -> bytes:
    """Every operator and both edges are int8, or the converter refuses."""
    batches = calibration.reshape(-1, 1, *input_shape(model))
    with quiet():
        tf = importlib.import_module("tensorflow")
        try:
            converter = tf.lite.TFLiteConverter.from_keras_model(model)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([batch] for batch in batches)
            converter._experimental_disable_per_channel = not per_channel  # there is no public switch
            return bytes(converter.convert())
        except Exception as error:  # the converter's errors share no base class
            raise InputError(f"TensorFlow cannot convert the model to full int8: {_gist(error)}") from None


def measure_cost(model: KerasModel, recorded: SuiteModel) -> Cost:
    """Compares the float model with the int8 outputs recorded for the same float windows."""
    windows, quantizer, labels = recorded.float_windows, recorded.quantizer, recorded.labels
    assert windows is not None
    assert quantizer is not None
    assert recorded.graph is not None
    normalized = windows if quantizer.mean is None else windows - quantizer.mean
    normalized = normalized if quantizer.deviation is None else normalized / quantizer.deviation
    exact, rounded = run_float(model, normalized), real_outputs(recorded.graph, recorded.outputs)
    in_float = ClassRule(real_threshold(recorded.graph.outputs[0].real_range[0])).classes(exact)
    in_int8 = recorded.class_rule.classes(recorded.outputs)
    return Cost(
        windows=len(windows),
        float_correct=None if labels is None else int((in_float == labels).sum()),
        int8_correct=None if labels is None else int((in_int8 == labels).sum()),
        same_class=int((in_float == in_int8).sum()),
        saturated=quantizer.saturated(windows),
        values=windows.size,
        largest_error=float(np.abs(exact - rounded).max()),
    )


def _gist(error: Exception) -> str:
    """TensorFlow's messages can hold a whole stack and a whole model."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:300]
