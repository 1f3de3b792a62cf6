"""A whole network on the host: our arithmetic where faults are modelled, and an interpreter elsewhere."""

from collections.abc import Mapping

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.diagnose.arithmetic import NO_FAULT, FaultModel, Scheme, compute, is_replayable, rounding_of
from hil.errors import InputError
from hil.model.graph import Graph, Operator, input_starts
from hil.model.levels import Levels
from hil.model.reader import core_tflite
from hil.suite.interpreters import Engine, run_interpreter

Tensors = dict[int, Levels]  # by index, one row per window

_RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


def operands(op: Operator, tensors: Tensors) -> list[Levels]:
    return [tensors[tensor.index] for tensor in op.inputs if tensor.in_arena]


def outputs_among(graph: Graph, tensors: Tensors) -> Levels:
    return np.hstack([tensors[tensor.index] for tensor in graph.outputs])


class Network:
    def __init__(self, graph: Graph, tflite: bytes | None) -> None:
        self.graph = graph
        self._tflite = tflite
        self._alone: dict[int, bytes] = {}

    @property
    def obstacle(self) -> str | None:
        """What keeps the whole network from being replayed."""
        if self.graph.refusal:
            return "an operator that it lacks"
        if self.graph.state:
            return "state"
        if any(tensor.in_arena and tensor.dtype != "int8" for tensor in self.graph.tensors):
            return "activations wider than int8"
        return None

    def trace(
        self, windows: Levels, scheme: Scheme, faults: Mapping[int, FaultModel] | None = None
    ) -> Tensors:
        """`faults` are by operator index."""
        if self.obstacle:
            raise InputError(f"hil cannot replay faults through a model with {self.obstacle}.")
        parts = np.split(windows, input_starts(self.graph.inputs)[1:], axis=1)
        tensors = {tensor.index: part for tensor, part in zip(self.graph.inputs, parts, strict=True)}
        for op in self.graph.operators:
            given = operands(op, tensors)
            if is_replayable(op):
                output = compute(op, given, rounding_of(op, scheme), (faults or {}).get(op.index, NO_FAULT))
            else:
                output = given[0] if op.name in _RESHAPES else self.run_alone(op, given)
            tensors[op.output.index] = output
        return tensors

    def outputs(
        self, windows: Levels, scheme: Scheme, faults: Mapping[int, FaultModel] | None = None
    ) -> Levels:
        return outputs_among(self.graph, self.trace(windows, scheme, faults))

    def run_alone(self, op: Operator, given: list[Levels], engine: Engine = "litert") -> Levels:
        """An interpreter's output for one operator, from its `operands`. Any state is reset."""
        assert self._tflite is not None
        inputs = dict(zip((tensor.index for tensor in op.inputs if tensor.in_arena), given, strict=True))
        if op.output.index not in self._alone:
            self._alone[op.output.index] = _cut_out(core_tflite(self._tflite), list(inputs), op.output.index)
        return run_interpreter(self._alone[op.output.index], np.hstack(list(inputs.values())), engine)


def _cut_out(core: bytes, inputs: list[int], output: int) -> bytes:
    """A model of the one operator that makes a tensor."""
    model = schema.ModelT.InitFromPackedBuf(bytearray(core))
    main = model.subgraphs[0]
    main.operators = [operator for operator in main.operators if output in operator.outputs]
    main.inputs, main.outputs = inputs, [output]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
