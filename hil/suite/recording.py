"""Giving a model its windows, and asking an interpreter for the outputs."""

import platform
from typing import Any

from numpy.typing import NDArray

from hil.model.levels import Levels, are_levels
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_any_graph
from hil.spec import Recorder
from hil.suite.interpreters import interpreter_version, run_interpreter
from hil.suite.suite import FloatArray, LabelArray, Reference, SuiteModel


def reference_of(recorder: Recorder) -> Reference:
    version = interpreter_version(recorder)
    # XNNPACK has other kernels for each architecture, and they need not round alike.
    return Reference(recorder, f"{version} on {platform.machine()}" if recorder == "xnnpack" else version)


def both_forms(windows: NDArray[Any], quantizer: InputQuantizer) -> tuple[Levels, FloatArray | None]:
    """Windows that are already quantized have no float form."""
    return (windows, None) if are_levels(windows) else (quantizer.quantize(windows), windows)


def record_model(
    name: str,
    tflite: bytes,
    quantizer: InputQuantizer,
    windows: Levels | FloatArray,
    *,
    labels: LabelArray | None = None,
    recorder: Recorder = "litert",
) -> SuiteModel:
    int8, floats = both_forms(windows, quantizer)
    outputs = run_interpreter(tflite, int8, recorder)
    return SuiteModel(name, tflite, read_any_graph(tflite, name), quantizer, int8, floats, outputs, labels)
