"""A whole network on the host: our arithmetic where faults are modelled, and an interpreter elsewhere."""

from collections.abc import Mapping

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.diagnose.arithmetic import NO_FAULT, REPLAYABLE, FaultModel, Scheme, compute, rounding_of
from hil.errors import InputError
from hil.model.graph import Graph, Operator, input_starts
from hil.model.reader import core_tflite
from hil.suite.interpreters import run_interpreter
from hil.suite.suite import Int8Array

Tensors = dict[int, Int8Array]  # by index, one row per window

_RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


def operands(op: Operator, tensors: Tensors) -> list[Int8Array]:
    return [tensors[tensor.index] for tensor in op.inputs if tensor.data is None]


def outputs_among(graph: Graph, tensors: Tensors) -> Int8Array:
    return np.hstack([tensors[tensor.index] for tensor in graph.outputs])


class Network:
    def __init__(self, graph: Graph, tflite: bytes | None) -> None:
        self.graph = graph
        self._tflite = tflite
        self._alone: dict[int, bytes] = {}

    def trace(
        self, windows: Int8Array, scheme: Scheme, faults: Mapping[int, FaultModel] | None = None
    ) -> Tensors:
        """`faults` are by operator index."""
        if self.graph.refusal:
            raise InputError("hil cannot replay a model with an operator that it lacks.")
        parts = np.split(windows, input_starts(self.graph.inputs)[1:], axis=1)
        tensors = {tensor.index: part for tensor, part in zip(self.graph.inputs, parts, strict=True)}
        for op in self.graph.operators:
            given = operands(op, tensors)
            if op.name in REPLAYABLE:
                output = compute(op, given, rounding_of(op, scheme), (faults or {}).get(op.index, NO_FAULT))
            else:
                output = given[0] if op.name in _RESHAPES else self._interpret(op, tensors)
            tensors[op.output.index] = output
        return tensors

    def outputs(
        self, windows: Int8Array, scheme: Scheme, faults: Mapping[int, FaultModel] | None = None
    ) -> Int8Array:
        return outputs_among(self.graph, self.trace(windows, scheme, faults))

    def _interpret(self, op: Operator, tensors: Tensors) -> Int8Array:
        assert self._tflite is not None
        inputs = list(dict.fromkeys(tensor.index for tensor in op.inputs if tensor.data is None))
        if op.output.index not in self._alone:
            self._alone[op.output.index] = _cut_out(core_tflite(self._tflite), inputs, op.output.index)
        windows = np.hstack([tensors[index] for index in inputs])
        return run_interpreter(self._alone[op.output.index], windows, "litert")


def _cut_out(core: bytes, inputs: list[int], output: int) -> bytes:
    """A model of the one operator that makes a tensor."""
    model = schema.ModelT.InitFromPackedBuf(bytearray(core))
    main = model.subgraphs[0]
    main.operators = [operator for operator in main.operators if output in operator.outputs]
    main.inputs, main.outputs = inputs, [output]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
