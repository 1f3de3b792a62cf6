"""Putting a suite together from a model, the user's files and an interpreter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.classes import class_count
from hil.model.graph import Graph
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.suite.input_generator import DEFAULT_SEED, seeded_windows
from hil.suite.interpreters import require, run_interpreter
from hil.suite.limits import check_amount, read_model_file
from hil.suite.readers.expected import read_expected
from hil.suite.readers.labels import read_labels
from hil.suite.readers.numbers import window_shape
from hil.suite.readers.windows import read_windows
from hil.suite.recording import both_forms, choose_recorder, reference_of
from hil.suite.suite import FloatArray, Reference, Suite, SuiteModel


@dataclass(frozen=True)
class Wishes:
    """The options that say what a suite should hold, under their names on the command line."""

    inputs: Path | None = None
    expected: Path | None = None
    labels: Path | None = None
    reference: str | None = None
    forms: tuple[str, ...] = ()
    windows: int | None = None
    seed: int = DEFAULT_SEED


def suite_of_tflite(
    path: Path, wishes: Wishes, make_quantizer: Callable[[Graph], InputQuantizer] = InputQuantizer.for_graph
) -> Suite:
    tflite = read_model_file(path)
    graph = read_graph(tflite, str(path))
    quantizer = make_quantizer(graph)
    name = "".join(letter if letter.isprintable() else "?" for letter in path.stem)
    outputs = np.empty((0, graph.output_size), np.int8)
    model, notes = SuiteModel(name, tflite, graph, quantizer, None, None, outputs, None), graph.notes
    if not wishes.inputs:
        if wishes.expected or wishes.labels:
            raise InputError(
                f"{wishes.expected or wishes.labels} belongs to windows that were not given.",
                "Pass them with --inputs.",
            )
        windows = _seeded(tflite, graph, quantizer, wishes)
        model = _with_windows(model, windows)
        notes += (f"No --inputs were given, so hil made its own windows, from seed {wishes.seed}.",)
    wishes = wishes if wishes.expected else replace(wishes, reference=choose_recorder(wishes.reference))
    return amend_suite(Suite(name, Reference("stored", ""), (model,), notes=notes), wishes)


def _seeded(tflite: bytes, graph: Graph, quantizer: InputQuantizer, wishes: Wishes) -> FloatArray:
    """LiteRT picks the windows wherever it can run the model, so that every reference gets the same ones."""
    recorder = choose_recorder(wishes.reference)
    require(recorder)
    try:
        return seeded_windows(tflite, graph, quantizer, wishes.windows, wishes.seed)
    except InputError:
        if recorder == "litert":
            raise
        return seeded_windows(tflite, graph, quantizer, wishes.windows, wishes.seed, recorder)


def amend_suite(suite: Suite, wishes: Wishes) -> Suite:
    """Puts the user's files in place of the suite's own, and records again if that is needed or asked for."""
    _check_wishes(suite, wishes)
    amended = [_with_files(model, wishes) for model in suite.models]
    models = [model.select(slice(wishes.windows)) for model, _ in amended]
    notes = [*suite.notes, *(note for _, said in amended for note in said)]
    if wishes.windows and wishes.windows > (most := max(model.count for model in models)):
        notes.append(f"There are only {most:,} windows, fewer than --windows asks for.")

    reference = suite.reference
    if wishes.expected or (wishes.reference and suite.firmware == "user"):
        reference = Reference(choose_recorder(wishes.reference) if wishes.reference else "stored", "")
    elif wishes.inputs or wishes.reference not in (None, reference.interpreter):
        # New windows keep TFLM's rounding if the suite had it. LiteRT stands in for TensorFlow, an extra.
        recorder = choose_recorder(wishes.reference or ("tflm" if reference.interpreter == "tflm" else None))
        reference = reference_of(recorder)
        for position, model in enumerate(models):
            assert model.tflite is not None
            assert model.int8_windows is not None
            models[position] = replace(
                model, outputs=run_interpreter(model.tflite, model.int8_windows, recorder)
            )
    return replace(suite, reference=reference, models=tuple(models), notes=tuple(dict.fromkeys(notes)))


def _check_wishes(suite: Suite, wishes: Wishes) -> None:
    if wishes.windows is not None and wishes.windows < 1:
        raise InputError("--windows must be at least 1.")
    given = wishes.inputs or wishes.expected or wishes.labels
    if given and len(suite.models) > 1:
        raise InputError(
            f"The suite {suite.name} has several models, and {given} can belong to only one.",
            f"Choose it with --model: {', '.join(model.name for model in suite.models)}.",
        )
    if suite.firmware == "user" and wishes.inputs and not wishes.expected:
        raise InputError(
            f"{suite.name} comes with no .tflite, so no interpreter can give the outputs for new windows.",
            "Pass them with --expected.",
        )


def _with_files(model: SuiteModel, wishes: Wishes) -> tuple[SuiteModel, tuple[str, ...]]:
    graph, notes = model.graph, tuple[str, ...]()
    if wishes.inputs:
        shape = window_shape(graph.inputs) if graph else (model.input_size,)
        windows, notes = read_windows(wishes.inputs, shape, wishes.forms, graph)
        if windows.dtype == np.int8 and ("float" in wishes.forms or not graph):
            raise InputError(
                f"{wishes.inputs} holds int8 windows, which are quantized and cannot be sent as float.",
                "Give real values as floats" + (", or leave out --input float." if graph else "."),
            )
        model = _with_windows(model, windows)
    if wishes.expected:
        shape = window_shape(graph.outputs) if graph else (model.output_size,)
        outputs, said = read_expected(wishes.expected, shape, model.count, graph)
        model, notes = replace(model, outputs=outputs), notes + said
    if wishes.labels:
        labels, said = read_labels(wishes.labels, model.count, class_count(model.output_size))
        model, notes = replace(model, labels=labels), notes + said
        if graph and len(graph.outputs) > 1:
            notes += ("Accuracy takes the largest value of all outputs together for the class.",)
    return model, notes


def _with_windows(model: SuiteModel, windows: NDArray[Any]) -> SuiteModel:
    """The old outputs and labels do not belong to new windows; zeros hold the outputs' place."""
    check_amount(f"The output of model {model.name}", values=len(windows) * model.output_size)
    int8, floats = both_forms(windows, model.quantizer) if model.quantizer else (None, windows)
    outputs = np.zeros((len(windows), model.output_size), np.int8)
    return replace(model, int8_windows=int8, float_windows=floats, outputs=outputs, labels=None)
