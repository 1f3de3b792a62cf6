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


def state_notes(model: SuiteModel, recorder: Recorder) -> tuple[str, ...]:
    """Says so if the recorded outputs do not show the model's state, since a pass then says nothing of it."""
    if not model.has_state or model.count == 1:
        return ()
    assert model.tflite is not None
    assert model.int8_windows is not None
    if (run_interpreter(model.tflite, model.int8_windows[::-1], recorder)[::-1] != model.outputs).any():
        return ()
    return (
        f"These windows give the same outputs in reverse order, so they do not test the state of model "
        f"{model.name}. Give a real recording with --inputs.",
    )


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
