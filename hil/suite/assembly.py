"""Putting a suite together from a model, the user's files and an interpreter."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.classes import class_count
from hil.model.graph import Graph
from hil.model.levels import are_levels
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_any_graph
from hil.spec import SuiteOptions
from hil.suite.input_generator import seeded_windows
from hil.suite.interpreters import require, run_interpreter
from hil.suite.limits import check_amount, check_tensors
from hil.suite.model_files import read_model_file
from hil.suite.readers.expected import read_expected
from hil.suite.readers.labels import read_labels
from hil.suite.readers.numbers import window_shape
from hil.suite.readers.windows import read_windows
from hil.suite.recording import (
    both_forms,
    choice_notes,
    choose_recorder,
    known_fault,
    reference_of,
    state_notes,
)
from hil.suite.suite import FloatArray, Reference, Suite, SuiteModel

# May refuse a model before its windows are made or read, which for a large image takes gigabytes.
GraphCheck = Callable[[Graph], None]


def suite_of_tflite(
    path: Path,
    options: SuiteOptions,
    make_quantizer: Callable[[Graph], InputQuantizer] = InputQuantizer.for_graph,
    check: GraphCheck | None = None,
) -> Suite:
    tflite = read_model_file(path)
    graph = read_any_graph(tflite, str(path))
    if check:
        check(graph)
    check_tensors(path, graph)
    quantizer = make_quantizer(graph)
    name = "".join(letter if letter.isprintable() else "?" for letter in path.stem)
    outputs = np.empty((0, graph.output_size), graph.output_dtype)
    model, notes = SuiteModel(name, tflite, graph, quantizer, None, None, outputs, None), graph.notes
    if not options.expected:
        recorder = choose_recorder(options.reference, graph)
        notes += () if options.reference else choice_notes(graph, recorder)
        options = replace(options, reference=recorder)
    if not options.inputs:
        if options.expected or options.labels:
            raise InputError(
                f"{options.expected or options.labels} belongs to windows that were not given.",
                "Pass them with --inputs.",
            )
        windows = _seeded(tflite, graph, quantizer, options)
        model = _with_windows(model, windows)
        notes += (f"No --inputs were given, so hil made its own windows, from seed {options.seed}.",)
    return amend_suite(Suite(name, Reference("stored", ""), (model,), notes=notes), options)


def _seeded(tflite: bytes, graph: Graph, quantizer: InputQuantizer, options: SuiteOptions) -> FloatArray:
    """LiteRT picks the windows wherever it can run the model, so that every reference gets the same ones."""
    recorder = choose_recorder(options.reference)
    require(recorder)
    if known_fault(graph, "litert"):
        return seeded_windows(tflite, graph, quantizer, options.windows, options.seed, recorder)
    try:
        return seeded_windows(tflite, graph, quantizer, options.windows, options.seed)
    except InputError:
        if recorder == "litert":
            raise
        return seeded_windows(tflite, graph, quantizer, options.windows, options.seed, recorder)


def amend_suite(suite: Suite, options: SuiteOptions) -> Suite:
    """Puts the user's files in place of the suite's own, and records again if that is needed or asked for."""
    _check_options(suite, options)
    amended = [_with_files(model, options) for model in suite.models]
    models = [model.select(slice(options.windows)) for model, _ in amended]
    notes = [*suite.notes, *(note for _, said in amended for note in said)]
    if options.windows and options.windows > (most := max(model.count for model in models)):
        notes.append(f"There are only {most:,} windows, fewer than --windows asks for.")
    notes += [
        f"Model {model.name} has state, so its windows are one sequence, and each run starts with a reset."
        for model in models
        if model.has_state
    ]

    reference, graphs = suite.reference, [model.graph for model in models if model.graph]
    if options.expected or (options.reference and suite.firmware == "user"):
        origin = choose_recorder(options.reference, *graphs)
        # Outputs that only TFLM can have given count as TFLM's, so that the board rounds as it does.
        reference = Reference(origin if options.reference or origin == "tflm" else "stored", "")
    elif options.inputs or options.reference not in (None, reference.interpreter):
        # New windows keep the suite's way of rounding. LiteRT replaces TensorFlow, which is optional.
        kept = reference.interpreter if reference.interpreter in ("tflm", "xnnpack") else None
        recorder = choose_recorder(options.reference or kept, *graphs)
        reference = reference_of(recorder)
        for position, model in enumerate(models):
            assert model.tflite is not None
            assert model.int8_windows is not None
            models[position] = replace(
                model, outputs=run_interpreter(model.tflite, model.int8_windows, recorder)
            )
            notes += state_notes(models[position], recorder)
    return replace(suite, reference=reference, models=tuple(models), notes=tuple(dict.fromkeys(notes)))


def _check_options(suite: Suite, options: SuiteOptions) -> None:
    if options.windows is not None and options.windows < 1:
        raise InputError("--windows must be at least 1.")
    given = options.inputs or options.expected or options.labels
    if given and len(suite.models) > 1:
        raise InputError(
            f"The suite {suite.name} has several models, and {given} can belong to only one.",
            f"Choose it with --model: {', '.join(model.name for model in suite.models)}.",
        )
    if suite.firmware == "user" and options.inputs and not options.expected:
        raise InputError(
            f"{suite.name} comes with no .tflite, so no interpreter can give the outputs for new windows.",
            "Pass them with --expected.",
        )


def _with_files(model: SuiteModel, options: SuiteOptions) -> tuple[SuiteModel, tuple[str, ...]]:
    graph, notes = model.graph, tuple[str, ...]()
    if options.inputs:
        shape = window_shape(graph.inputs) if graph else (model.input_size,)
        windows, notes = read_windows(options.inputs, shape, options.forms, graph)
        if are_levels(windows) and ("float" in options.forms or not graph):
            raise InputError(
                f"{options.inputs} holds {windows.dtype} windows: quantized ones cannot be sent as float.",
                "Give real values as floats" + (", or omit --input float." if graph else "."),
            )
        model = _with_windows(model, windows)
    if options.expected:
        shape = window_shape(graph.outputs) if graph else (model.output_size,)
        outputs, said = read_expected(options.expected, shape, model.count, graph)
        model, notes = replace(model, outputs=outputs), notes + said
    if options.labels:
        labels, said = read_labels(options.labels, model.count, class_count(model.output_size))
        model, notes = replace(model, labels=labels), notes + said
        if graph and len(graph.outputs) > 1:
            notes += ("For accuracy, the class is the largest value of all outputs together.",)
    return model, notes


def _with_windows(model: SuiteModel, windows: NDArray[Any]) -> SuiteModel:
    """The old outputs and labels do not belong to new windows; zeros hold the outputs' place."""
    check_amount(f"The output of model {model.name}", values=len(windows) * model.output_size)
    int8, floats = both_forms(windows, model.quantizer) if model.quantizer else (None, windows)
    outputs = np.zeros((len(windows), model.output_size), model.outputs.dtype)
    return replace(model, int8_windows=int8, float_windows=floats, outputs=outputs, labels=None)
