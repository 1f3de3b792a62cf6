"""Quantizing a float .tflite, for a user who does not have the Keras model that it came from."""

import importlib

import numpy as np

from hil.errors import InputError
from hil.model.flatbuffer import parse
from hil.suite.conversion import FloatModel, as_dataset, gist
from hil.suite.quiet import quiet
from hil.suite.suite import FloatArray

_FROM_THE_SOURCE = "Give `hil quantize` the Keras model or the float32 .tflite that it was made from."


class FromTflite(FloatModel):
    def __init__(self, tflite: bytes, name: str) -> None:
        file = parse(tflite, name)
        if any(tensor.scales for tensor in file.tensors) or "float16" in {
            each.dtype for each in file.tensors
        }:
            raise InputError(
                f"{name} is quantized already, at least in its weights.",
                f"If it is full int8, `hil run` takes it as it is. Otherwise: {_FROM_THE_SOURCE}",
            )
        shapes = [file.tensors[index].shape for index in (*file.inputs, *file.outputs)]
        if len(file.inputs) != 1 or len(file.outputs) != 1 or any(shape[:1] != (1,) for shape in shapes):
            raise InputError(
                f"{name} has several inputs or outputs, or a batch size other than 1.",
                "Convert its source to full int8 with tf.lite.TFLiteConverter; `hil run` takes the result.",
            )
        if file.variables or any(node.name in ("WHILE", "IF", "VAR_HANDLE") for node in file.nodes):
            raise InputError(
                f"{name} has a loop or state, which can be quantized only while the model is converted.",
                "Give `hil quantize` the Keras model: it unrolls an LSTM or a GRU.",
            )
        self._tflite, self._name = tflite, name
        self._input, self._output = file.inputs[0], file.outputs[0]
        self.input_shape, self.output_shape = (shape[1:] for shape in shapes)

    def run(self, windows: FloatArray) -> FloatArray:
        outputs = []
        with quiet():
            try:
                interpreter = importlib.import_module("tensorflow").lite.Interpreter(
                    model_content=self._tflite
                )
                interpreter.allocate_tensors()
                for batch in windows.reshape(-1, 1, *self.input_shape):
                    interpreter.set_tensor(self._input, batch)
                    interpreter.invoke()
                    outputs.append(interpreter.get_tensor(self._output).ravel())
            except (ValueError, RuntimeError) as error:
                raise InputError(f"TensorFlow cannot run {self._name}: {gist(error)}") from None
        return np.array(outputs, np.float32)

    def _convert(self, batches: FloatArray, per_channel: bool) -> bytes:
        """Runs the converter's last two steps, since it has no public way to start from a .tflite."""
        tf = importlib.import_module("tensorflow")
        calibrator = importlib.import_module("tensorflow.lite.python.optimize.calibrator")
        convert = importlib.import_module("tensorflow.lite.python.convert")
        calibrated = calibrator.Calibrator(self._tflite).calibrate(lambda: as_dataset(batches))
        return bytes(
            convert.mlir_quantize(
                calibrated,
                disable_per_channel=not per_channel,
                fully_quantize=True,
                input_data_type=tf.int8,
                output_data_type=tf.int8,
            )
        )
