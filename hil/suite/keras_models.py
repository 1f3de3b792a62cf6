"""Loading a Keras model without running code from its file, and converting it."""

import importlib
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.model.graph import Shape
from hil.suite.conversion import FloatModel, as_dataset, gist
from hil.suite.quiet import quiet
from hil.suite.suite import FloatArray

KerasModel = Any

# Keras 2 wrote these arguments, and Keras 3 refuses them. With these values they change nothing.
_DROPPED_ARGUMENTS = {
    **dict.fromkeys(("LSTM", "GRU", "SimpleRNN", "RNN"), ("time_major", False)),
    **dict.fromkeys(
        ("DepthwiseConv1D", "DepthwiseConv2D", "SeparableConv1D", "SeparableConv2D"), ("groups", 1)
    ),
    **dict.fromkeys(("Conv1DTranspose", "Conv2DTranspose"), ("groups", 1)),
}
_GATES_APART, _GATES_TOGETHER = 1, 2  # a cell's `implementation`: a dense layer for each gate, or one for all
_CODE_CURE = (
    "hil loads whole, built models made of Keras's own layers, and runs no code from the file: replace "
    "Lambda and custom layers, or convert it to a float .tflite yourself, which `hil quantize` takes too."
)
_KERAS_2_CURE = (
    "Convert it to a float .tflite under the TensorFlow that saved it, or with the tf_keras package: "
    "tf.lite.TFLiteConverter.from_keras_model(model).convert(). `hil quantize` takes that file."
)
_SAVE_CURE = 'Save the whole model again, with model.save("model.keras").'


class FromKeras(FloatModel):
    def __init__(self, model: KerasModel) -> None:
        self._model = model
        self.input_shape: Shape = tuple(model.inputs[0].shape[1:])
        self.output_shape: Shape = tuple(model.outputs[0].shape[1:])
        self._recurrent = _recurrent_layers(model)
        if looping := [layer for layer in self._recurrent if not layer.unroll]:
            names = ", ".join(f"{layer.name} ({type(layer).__name__})" for layer in looping)
            self.notes = (
                f"Unrolled {names} into dense and elementwise operators, one set for each time step, since "
                "the converter cannot quantize a loop. As in Keras, each window starts from zero state.",
            )

    def run(self, windows: FloatArray) -> FloatArray:
        batch_size = self._model.inputs[0].shape[0] or 256
        with quiet():
            outputs = self._model.predict(windows.reshape(-1, *self.input_shape), batch_size, verbose=0)
            (only,) = importlib.import_module("keras").tree.flatten(outputs)
        return np.asarray(only, np.float32).reshape(len(windows), -1)

    def _convert(self, batches: FloatArray, per_channel: bool) -> bytes:
        tf, keras = map(importlib.import_module, ("tensorflow", "keras"))
        model = self._model
        if self._recurrent:
            for layer in self._recurrent:
                _unroll(layer)
            # With a fixed batch size the first state is a constant, and needs no operator to make it.
            window = keras.Input(batch_shape=(1, *self.input_shape))
            model = keras.Model(window, model(window))
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: as_dataset(batches)
        converter._experimental_disable_per_channel = not per_channel  # there is no public switch
        return bytes(converter.convert())


def load_keras(path: Path) -> FromKeras:
    """Loads a model in safe mode, which refuses one that holds Python code, as a Lambda layer does."""
    with quiet(), tempfile.TemporaryDirectory() as folder:
        keras, version = importlib.import_module("keras"), None
        try:
            version = _keras_2_version(path)
            loadable = _without_dropped_arguments(path, Path(folder)) if version else path
            model = keras.saving.load_model(loadable, compile=False, safe_mode=True)
            inputs, outputs = model.inputs, model.outputs
        except Exception as error:  # Keras raises a dozen kinds, from zipfile, h5py, json and itself
            raise _unloadable(path, error, version) from None
    if len(inputs) != 1 or len(outputs) != 1 or None in (*inputs[0].shape[1:], *outputs[0].shape[1:]):
        raise InputError(
            f"{path} has several inputs or outputs, or a dynamic size other than the batch.",
            "Give keras.Input a full shape. Convert a model with several inputs or outputs with "
            "tf.lite.TFLiteConverter; `hil run` takes the result.",
        )
    if stateful := [layer.name for layer in _recurrent_layers(model) if layer.stateful]:
        raise InputError(
            f"{path} has stateful=True in {', '.join(stateful)}, and hil converts layers that start each "
            "window from zero.",
            "Build it with stateful=False, and load its weights. Or convert it yourself, with unroll=True "
            "and converter._experimental_variable_quantization = True; `hil run` takes a model with state.",
        )
    return FromKeras(model)


def _unroll(layer: Any) -> None:
    """Changes how a recurrent layer is traced, and not what it computes."""
    layer.unroll = True
    for cell in getattr(layer.cell, "cells", [layer.cell]):
        # Keras draws dropout masks even when it does not train, which leaves a random seed as state.
        cell.dropout = cell.recurrent_dropout = 0.0
        if getattr(cell, "implementation", None) == _GATES_TOGETHER:
            _part_gates_in_first_step(cell)


def _part_gates_in_first_step(cell: Any) -> None:
    """With zero state one gate is unused, and the converter may then leave the gates' SPLIT in float."""
    tf, step = importlib.import_module("tensorflow"), cell.call

    def call(inputs: Any, states: Any, training: bool = False) -> Any:
        is_first = tf.get_static_value(tf.nest.flatten(states)[0]) is not None
        cell.implementation = _GATES_APART if is_first else _GATES_TOGETHER
        return step(inputs, states, training=training)

    cell.call = call


def _recurrent_layers(model: KerasModel) -> list[Any]:
    """Finds recurrent layers at any depth, as inside Bidirectional.

    Only a private method of Keras can do that.
    """
    recurrent = importlib.import_module("keras").layers.RNN
    return [layer for layer in model._flatten_layers() if isinstance(layer, recurrent)]


def _keras_2_version(path: Path) -> str | None:
    h5py = importlib.import_module("h5py")
    if not h5py.is_hdf5(path):
        return None
    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise ValueError("it holds weights or data, but no model.")
        version = file.attrs.get("keras_version", "")
    text = version.decode() if isinstance(version, bytes) else str(version)
    return text[:20] if text.startswith(("1.", "2.")) else None


def _without_dropped_arguments(path: Path, folder: Path) -> Path:
    """A copy of a Keras 2 file, without the arguments that keep Keras 3 from loading it."""

    def drop(layer: dict[str, Any]) -> dict[str, Any]:
        name, harmless = _DROPPED_ARGUMENTS.get(layer.get("class_name", ""), ("", None))
        if name and layer["config"].get(name) == harmless:
            del layer["config"][name]
        return layer

    copy = Path(shutil.copyfile(path, folder / "model.h5"))
    with importlib.import_module("h5py").File(copy, "r+") as file:
        file.attrs["model_config"] = json.dumps(json.loads(file.attrs["model_config"], object_hook=drop))
    return copy


def _unloadable(path: Path, error: Exception, keras_2_version: str | None) -> InputError:
    if keras_2_version:
        cause = f"{path} was saved by Keras {keras_2_version}, and Keras 3 cannot load it: {gist(error)}"
        return InputError(cause, _KERAS_2_CURE)
    if "keras.src.engine" in str(error):  # a module that only Keras 2 has
        return InputError(f"{path} was saved by Keras 2, and Keras 3 cannot load it.", _KERAS_2_CURE)
    has_code = any(words in str(error) for words in ("Lambda", "Could not locate", "Unknown "))
    return InputError(f"Keras cannot load {path}: {gist(error)}", _CODE_CURE if has_code else _SAVE_CURE)
