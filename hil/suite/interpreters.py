"""The interpreters that give expected outputs."""

import importlib.util
from dataclasses import dataclass
from functools import lru_cache
from importlib import metadata
from typing import Literal, get_args

import numpy as np

from hil.errors import InputError
from hil.model.graph import Graph, Tensor
from hil.model.levels import Levels
from hil.model.reader import core_tflite, read_any_graph
from hil.spec import Recorder
from hil.suite.engine_process import EngineError, run_job
from hil.suite.engines import InterpreterJob

# "xnnpack" is LiteRT with its default kernels. The last shows what a user's own script may have run.
Engine = Literal[Recorder, "litert-optimized"]
REFERENCES: tuple[Recorder, ...] = get_args(Recorder)

# The time-out, about a hundred times what the slowest kernels need.
_START_SECONDS = 180
_SECONDS_PER_WINDOW = 1e-3
_SECONDS_PER_MAC = 1e-6
_SOFTMAX_ABORTS_FROM = 512


@dataclass(frozen=True)
class _Package:
    module: str
    install: str


_PACKAGES = {
    "litert": _Package("ai_edge_litert", "pip install ai-edge-litert"),
    "tensorflow": _Package("tensorflow", "pip install tensorflow==2.21.0  (hil's `train` extra)"),
    "tflm": _Package(
        "tflite_micro", "pip install --pre tflite-micro  (hil's `tflm` extra; Linux x86-64 only)"
    ),
}


def is_installed(engine: Engine) -> bool:
    return importlib.util.find_spec(_package(engine).module) is not None


def require(engine: Engine) -> None:
    if not is_installed(engine):
        raise InputError(f"{engine} is not installed.", install_advice(engine))


def install_advice(engine: Engine) -> str:
    return f"Install it: {_package(engine).install}"


def interpreter_version(engine: Engine) -> str:
    require(engine)
    module = _package(engine).module
    # TensorFlow comes under several package names.
    return metadata.version(
        metadata.packages_distributions()[module][0] if module == "tensorflow" else module
    )


def run_interpreter(tflite: bytes, windows: Levels, engine: Engine) -> Levels:
    """The outputs of the model's core, one row per window. State is reset before the first window."""
    graph, core = _prepared(tflite)
    return np.hstack(_run(core, graph, windows, engine, trace=None))


def trace_interpreter(tflite: bytes, windows: Levels, engine: Engine, warm_up: int = 0) -> dict[int, Levels]:
    """Every input and operator's output by tensor index, with one row per window after the warm-up ones."""
    graph, core = _prepared(tflite)
    tensors = [*graph.inputs, *(op.output for op in graph.operators if op.output.in_arena)]
    columns = _run(core, graph, windows, engine, trace=tensors, warm_up=warm_up)
    traced = {tensor.index: column for tensor, column in zip(tensors, columns, strict=True)}
    plain = _run(core, graph, windows, engine, trace=None, warm_up=warm_up)
    if not all(
        np.array_equal(traced[t.index], output) for t, output in zip(graph.outputs, plain, strict=True)
    ):
        raise InputError(f"{engine} gives other outputs when it keeps its tensors, so it cannot be traced.")
    return traced


@lru_cache(maxsize=1)
def _prepared(tflite: bytes) -> tuple[Graph, bytes]:
    """Prepares a model once, since choosing windows and proving a cause each run it hundreds of times."""
    return read_any_graph(tflite, "The model"), core_tflite(tflite)


def _package(engine: Engine) -> _Package:
    return _PACKAGES.get(engine, _PACKAGES["litert"])


def _run(
    core: bytes,
    graph: Graph,
    windows: Levels,
    engine: Engine,
    *,
    trace: list[Tensor] | None,
    warm_up: int = 0,
) -> list[Levels]:
    """One array for each tensor in `trace`, or else for each output."""
    require(engine)
    values = sum(tensor.size for tensor in graph.tensors)
    job = InterpreterJob(
        engine, core, windows, graph.inputs, tuple(trace or graph.outputs), trace is not None, values, warm_up
    )
    seconds = _START_SECONDS + len(windows) * (_SECONDS_PER_WINDOW + (graph.macs + values) * _SECONDS_PER_MAC)
    try:
        return run_job(job, seconds)
    except EngineError as error:
        cure = f"Try --reference {' or '.join(name for name in REFERENCES if name != engine)}."
        if any(
            op.name == "SOFTMAX" and op.output.shape[-1] >= _SOFTMAX_ABORTS_FROM for op in graph.operators
        ):
            cure = (
                f"Reference kernels abort on a softmax over {_SOFTMAX_ABORTS_FROM} or more nearly equal "
                "values. Leave the softmax out of the model, or give real windows with --inputs."
            )
        raise InputError(f"{engine} cannot run the model: {error}", cure) from None
