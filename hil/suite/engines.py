"""The program that runs interpreters, in a process of its own: pickled jobs in, pickled results out.

An interpreter aborts on some models and writes to stderr at any time, and TensorFlow is large.
"""

import importlib
import os
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hil.model.graph import Tensor, input_starts
from hil.model.levels import Levels

_RESOLVERS = {"litert-optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "xnnpack": "AUTO"}
_TFLM_SPARE_BYTES = 1 << 20
_TFLM_BYTES_PER_VALUE = 8  # the value itself, and the int32 scratch that some kernels ask for


@dataclass(frozen=True)
class InterpreterJob:
    engine: str
    tflite: bytes
    windows: Levels
    inputs: tuple[Tensor, ...]
    wanted: tuple[Tensor, ...]  # the outputs, in order, unless `keep_tensors` is set
    keep_tensors: bool
    model_values: int  # in all tensors together
    warm_up: int = 0  # the first windows only move the model's state on, and have no results


class _Desktop:
    def __init__(self, job: InterpreterJob) -> None:
        if job.engine == "tensorflow":
            lite = importlib.import_module("tensorflow").lite
            resolvers = lite.experimental.OpResolverType
        else:
            lite = importlib.import_module("ai_edge_litert.interpreter")
            resolvers = lite.OpResolverType
        self._job = job
        self._interpreter = lite.Interpreter(
            model_content=job.tflite,
            experimental_op_resolver_type=resolvers[_RESOLVERS.get(job.engine, "BUILTIN_REF")],
            experimental_preserve_all_tensors=job.keep_tensors,
        )
        self._interpreter.allocate_tensors()

    def infer(self, inputs: Iterable[Levels]) -> list[Any]:
        for tensor, values in zip(self._job.inputs, inputs, strict=True):
            self._interpreter.set_tensor(tensor.index, values)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(tensor.index) for tensor in self._job.wanted]


class _Micro:
    def __init__(self, job: InterpreterJob) -> None:
        runtime = importlib.import_module("tflite_micro.python.tflite_micro.runtime")
        configs = runtime.InterpreterConfig
        self._job = job
        self._interpreter = runtime.Interpreter.from_bytes(
            job.tflite,
            # Its own guess, ten times the file, is too small for few weights over a large image.
            arena_size=_TFLM_SPARE_BYTES + _TFLM_BYTES_PER_VALUE * job.model_values,
            intrepreter_config=configs.kPreserveAllTensors
            if job.keep_tensors
            else configs.kAllocationRecording,
        )

    def infer(self, inputs: Iterable[Levels]) -> list[Any]:
        for position, values in enumerate(inputs):
            self._interpreter.set_input(values, position)
        self._interpreter.invoke()
        if self._job.keep_tensors:
            return [
                self._interpreter.GetTensor(tensor.index, 0)["tensor_data"] for tensor in self._job.wanted
            ]
        return [self._interpreter.get_output(position) for position in range(len(self._job.wanted))]


def _run(job: InterpreterJob) -> list[Levels]:
    """One array for each wanted tensor, with one row per window."""
    count = len(job.windows)
    results = [np.empty((count - job.warm_up, tensor.size), tensor.dtype) for tensor in job.wanted]
    parts = np.split(job.windows, input_starts(job.inputs)[1:], axis=1)
    feeds = [
        np.ascontiguousarray(part).reshape(count, *tensor.shape)
        for part, tensor in zip(parts, job.inputs, strict=True)
    ]
    session = _Micro(job) if job.engine == "tflm" else _Desktop(job)
    for row in range(count):
        tensors = session.infer(feed[row, ...] for feed in feeds)
        if row >= job.warm_up:
            for result, values in zip(results, tensors, strict=True):
                result[row - job.warm_up] = np.ravel(values)
    return results


def serve() -> None:
    """Answers each job with its results, or with the interpreter's error as text, until stdin ends."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not enter a reply
        while job := _next_job():
            try:
                pickle.dump(_run(job), replies)
            except (ValueError, RuntimeError, ImportError) as error:
                pickle.dump(str(error), replies)
            replies.flush()


def _next_job() -> InterpreterJob | None:
    try:
        job: InterpreterJob = pickle.load(sys.stdin.buffer)
    except EOFError:
        return None
    return job
