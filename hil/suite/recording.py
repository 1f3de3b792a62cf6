"""Giving a model its windows, and asking an interpreter for the outputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.spec import Recorder
from hil.suite.interpreters import REFERENCES, interpreter_version, run_interpreter
from hil.suite.suite import FloatArray, Int8Array, LabelArray, Reference, SuiteModel


def choose_recorder(name: str | None) -> Recorder:
    if name not in (None, *REFERENCES):
        raise InputError(f"There is no reference interpreter {name}.", f"Choose {', '.join(REFERENCES)}.")
    return name or "litert"


def reference_of(recorder: Recorder) -> Reference:
    return Reference(recorder, interpreter_version(recorder))


def both_forms(windows: NDArray[Any], quantizer: InputQuantizer) -> tuple[Int8Array, FloatArray | None]:
    """Windows of type int8 are already quantized, and have no float form."""
    return (windows, None) if windows.dtype == np.int8 else (quantizer.quantize(windows), windows)


def record_model(
    name: str,
    tflite: bytes,
    quantizer: InputQuantizer,
    windows: Int8Array | FloatArray,
    *,
    labels: LabelArray | None = None,
    recorder: Recorder = "litert",
) -> SuiteModel:
    int8, floats = both_forms(windows, quantizer)
    outputs = run_interpreter(tflite, int8, recorder)
    return SuiteModel(name, tflite, read_graph(tflite, name), quantizer, int8, floats, outputs, labels)
