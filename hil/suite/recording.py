"""Chooses the interpreter that records a model, and asks it for the outputs of the model's windows."""

import platform
from typing import Any

from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.graph import Graph, Operator
from hil.model.levels import Levels, are_levels
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_any_graph
from hil.spec import Recorder
from hil.suite.interpreters import (
    REFERENCES,
    install_advice,
    interpreter_version,
    is_installed,
    run_interpreter,
)
from hil.suite.suite import FloatArray, LabelArray, Reference, SuiteModel

_DESKTOP = ("litert", "tensorflow")
_DEFAULTS: tuple[Recorder, ...] = ("litert", "tflm")


def _fault(op: Operator, engine: str) -> str | None:
    """What is known to be wrong with the interpreter's results for this operator."""
    if op.name == "SVDF" and op.inputs[-1].dtype == "int8" and engine != "tflm":
        return "gives wrong results, and no error, for SVDF with int8 state"
    if op.name == "SUM" and engine == "tensorflow":
        return "gives wrong results for SUM, such as for negative sums"
    if op.name == "UNIDIRECTIONAL_SEQUENCE_LSTM" and engine in _DESKTOP:
        return "rounds an LSTM differently from the kernels of microcontrollers"
    if op.name in ("REDUCE_MAX", "REDUCE_MIN") and op.output.dtype == "int16" and engine == "tflm":
        return f"cannot run an int16 {op.name}"
    if op.name == "QUANTIZE" and op.output.dtype == "int32" and engine != "tflm":
        return "cannot quantize to int32"
    has_narrow_bias = op.output.dtype == "int16" and op.inputs[-1].dtype == "int32"
    if op.name == "CONV_2D" and has_narrow_bias and engine == "tensorflow":
        return "misreads the int32 bias of an int16 convolution"
    return None


def known_fault(graph: Graph, engine: str) -> str | None:
    """Why the interpreter cannot be the reference for this model, as a sentence without its full stop."""
    for op in graph.operators:
        if fault := _fault(op, engine):
            return f"{engine} {fault} (operator {op.index})"
    return None


def choose_recorder(name: str | None, *graphs: Graph) -> Recorder:
    """The interpreter that the user named, if it is right for these models, or else the best that is."""
    if name not in (None, *REFERENCES):
        raise InputError(f"There is no reference interpreter {name}.", f"Choose {', '.join(REFERENCES)}.")
    right = [each for each in REFERENCES if not any(known_fault(graph, each) for graph in graphs)]
    if name in right:
        return name
    prefers_tflm = any(map(_has_int16_dense_layer, graphs)) and is_installed("tflm")
    best = [each for each in (("tflm", *_DEFAULTS) if prefers_tflm else _DEFAULTS) if each in right]
    if best and name is None:
        return best[0]
    faults = [known_fault(graph, each) for each in ([name] if name else _DEFAULTS) for graph in graphs]
    cause = f"{'; '.join(filter(None, faults))}."
    if not best:
        raise InputError(cause, "No interpreter is right for all of this model. Change one of those layers.")
    cure = f"Use --reference {best[0]}."
    raise InputError(cause, cure if is_installed(best[0]) else f"{cure} {install_advice(best[0])}")


def _has_int16_dense_layer(graph: Graph) -> bool:
    """The desktop rounds one in float64. hil can follow that, but no kernel that users ship does."""
    return any(op.name == "FULLY_CONNECTED" and op.output.dtype == "int16" for op in graph.operators)


def choice_notes(graph: Graph, recorder: Recorder) -> tuple[str, ...]:
    """Says why the first default was passed over, and refuses if its substitute is not installed."""
    if recorder == _DEFAULTS[0]:
        return ()
    reason = known_fault(graph, _DEFAULTS[0]) or "CMSIS-NN rounds an int16 dense layer as TFLM does"
    if not is_installed(recorder):
        raise InputError(f"{reason}, so this model needs {recorder}.", install_advice(recorder))
    return (f"{reason}, so the reference is {recorder}.",)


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
