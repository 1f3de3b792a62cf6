"""The work of `hil quantize`: convert a user's float model, and check the calibration by its results."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.model.classes import ClassRule, class_count, real_threshold
from hil.model.levels import are_levels
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.model.validation import CONVERTER_SETTINGS
from hil.suite.conversion import Cost, FloatModel, measure_cost
from hil.suite.file_kinds import KERAS, recognize
from hil.suite.float_tflite import FromTflite
from hil.suite.interpreters import require
from hil.suite.keras_models import load_keras
from hil.suite.limits import MAX_DATA_BYTES, check_file
from hil.suite.model_files import read_model_file
from hil.suite.readers.labels import read_labels
from hil.suite.readers.windows import read_windows
from hil.suite.recording import choose_recorder, record_model
from hil.suite.suite import FloatArray, LabelArray, SuiteModel

# Held-out data always reaches a little further than a sample does.
_HARMLESS_CLIPPING = 0.001
_MOST_CLASSES_LISTED = 10


@dataclass(frozen=True)
class Quantized:
    """`recorded` and `cost` are None if hil cannot run the converted model; a warning says why."""

    tflite: bytes
    recorded: SuiteModel | None
    cost: Cost | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Data:
    windows: FloatArray
    labels: LabelArray | None
    notes: tuple[str, ...]


def quantize_model(
    path: Path,
    calibration: Path,
    *,
    calibration_labels: Path | None,
    inputs: Path | None,
    labels: Path | None,
    per_channel: bool,
) -> Quantized:
    """Without `inputs` the calibration windows are the test data too, and `labels` are theirs."""
    model = _load(path)
    sample = _read_data(model, calibration, calibration_labels or (None if inputs else labels))
    test = _read_data(model, inputs, labels) if inputs else sample
    tflite = model.to_int8(sample.windows, per_channel=per_channel)
    notes = tuple(dict.fromkeys(sample.notes + test.notes + model.notes))
    warnings = _missed_classes(model, sample, test)
    try:
        graph = read_graph(tflite, "The converted model")
    except InputError as error:
        # The usual cure for float operators is this very command.
        cure = "Replace the layers that they come from." if error.cure == CONVERTER_SETTINGS else error.cure
        unmeasured = f"Accuracy was not measured. {error.cause}\n{cure}"
        return Quantized(tflite, None, None, notes, (*warnings, unmeasured))
    recorded = record_model(
        path.stem,
        tflite,
        InputQuantizer.for_graph(graph),
        test.windows,
        labels=test.labels,
        recorder=choose_recorder(None, graph),
    )
    cost = measure_cost(model, recorded)
    return Quantized(tflite, recorded, cost, notes, (*warnings, *_clipping(cost, sample, test)))


def _load(path: Path) -> FloatModel:
    if not path.is_dir():
        check_file(path, MAX_DATA_BYTES)
    model = None if recognize(path) is KERAS else FromTflite(read_model_file(path), str(path))
    require("tensorflow")
    return model or load_keras(path)


def _read_data(model: FloatModel, path: Path, labels: Path | None) -> _Data:
    windows, notes = read_windows(path, model.input_shape, ("float",))
    if are_levels(windows):
        raise InputError(
            f"{path} holds int8 windows, but a float model takes real values.", "Save them as floats."
        )
    if not np.isfinite(windows).all():
        raise InputError(
            f"{path}: window {np.isfinite(windows).all(axis=1).argmin()} holds NaN or an infinity."
        )
    if labels is None:
        return _Data(windows, None, notes)
    classes, said = read_labels(labels, len(windows), class_count(math.prod(model.output_shape)))
    return _Data(windows, classes, notes + said)


def _missed_classes(model: FloatModel, sample: _Data, test: _Data) -> list[str]:
    """Without labels, the float model says which class each calibration window is of."""
    outputs = model.output_shape
    has_labels = sample.labels is not None or test.labels is not None
    could_classify = len(outputs) == 1 and outputs[0] > 1 and outputs != model.input_shape
    if not has_labels and not could_classify:
        return []
    seen = sample.labels
    if seen is None:
        answers = model.run(sample.windows)
        seen = ClassRule(real_threshold(float(answers.min()))).classes(answers)
    missed = np.setdiff1d(np.arange(class_count(math.prod(outputs))), seen).tolist()
    if not missed:
        return []
    listed = ", ".join(map(str, missed[:_MOST_CLASSES_LISTED]))
    if len(missed) > _MOST_CLASSES_LISTED:
        listed += "..."
    evidence = "its labels" if sample.labels is not None else "the float model's answers"
    return [
        f"The calibration data misses class {listed}, based on {evidence}. "
        "Add windows of every class, or their values may fall outside the calibrated ranges."
    ]


def _clipping(cost: Cost, sample: _Data, test: _Data) -> list[str]:
    if cost.saturated <= _HARMLESS_CLIPPING * cost.values:
        return []
    return [
        f"The calibration clips the test data: {cost.saturated:,} of {cost.values:,} inputs saturate. "
        f"It spans {sample.windows.min():.4g} to {sample.windows.max():.4g}, and the test data "
        f"{test.windows.min():.4g} to {test.windows.max():.4g}. Add the strongest signals to the calibration."
    ]
