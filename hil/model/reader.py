"""From the bytes of a .tflite file to a graph that hil can generate code for, or to the reason why not."""

from dataclasses import replace
from typing import get_args

import numpy as np

from hil.errors import InputError
from hil.model import validation
from hil.model.arithmetic import ACTIVATION_BOUNDS, Reference
from hil.model.core import strip_edges, write_core
from hil.model.flatbuffer import (
    ABSENT,
    MAX_RANK,
    MAX_TENSOR_VALUES,
    ModelFile,
    Node,
    damaged,
    parse,
    too_large,
)
from hil.model.folding import fold, is_shape_arithmetic
from hil.model.graph import Graph, Operator, Tensor
from hil.model.levels import LEVEL_TYPES
from hil.model.operators import UNITS
from hil.model.operators.stateful import LSTM
from hil.model.operators.unit import KernelTarget, UnsupportedError, require, require_levels
from hil.model.pad_folding import fold_padding
from hil.model.state import resolve_state

_SPLITS = ("SPLIT", "SPLIT_V", "UNPACK")
_WITH_GAPS = ("SVDF", LSTM)  # an absent operand may come before one that is there


def read_graph(tflite: bytes, name: str) -> Graph:
    """Reads a model. Every refusal comes from here: code can be generated for any graph that this returns."""
    return fold_padding(_graph_of(parse(tflite, name), name))


def read_any_graph(tflite: bytes, name: str) -> Graph:
    """Also takes a model that hil cannot generate code for, and then sets the graph's `refusal`."""
    try:
        return read_graph(tflite, name)
    except validation.CannotGenerate as error:
        graph = _unchecked_graph(parse(tflite, name), name)
        if graph is None:
            raise
        return replace(graph, refusal=(error.cause, error.cure))


def core_tflite(tflite: bytes) -> bytes:
    """The model that the board runs, for any interpreter: levels in and out, every shape fixed.

    Tensors keep their numbers. Operators do not, since edges and shape arithmetic are gone. A PAD
    that the board folds is still there, so that the interpreter checks the folding.
    """
    file = parse(tflite, "The model")
    try:
        return write_core(file, _graph_of(file, "The model"))
    except validation.CannotGenerate:
        graph = _unchecked_graph(file, "The model")
        if graph is None:
            raise
    # With no edge to strip, the file keeps every subgraph that its operators may call.
    return write_core(file, graph) if graph.notes else tflite


def _unchecked_graph(file: ModelFile, name: str) -> Graph | None:
    """The operators and shapes as the file states them. None unless levels go in and come out."""
    core, notes = strip_edges(file)
    core = resolve_state(core, name)
    validation.refuse_dynamic_sizes(file, name)

    def tensors(indices: tuple[int, ...]) -> tuple[Tensor, ...]:
        return tuple(core.tensors[index] for index in indices if index != ABSENT)

    graph = Graph(
        operators=tuple(
            Operator(node.index, node.name, tensors(node.inputs), tensors(node.outputs), node.options)
            for node in core.nodes
        ),
        inputs=tensors(core.inputs),
        outputs=tensors(core.outputs),
        notes=tuple(notes),
        outer_inputs=tuple(file.tensors[index] for index in file.inputs),
        outer_outputs=tuple(file.tensors[index] for index in file.outputs),
    )
    try:
        for tensor in (*graph.inputs, *graph.outputs):
            require_levels(tensor, LEVEL_TYPES)
        is_valid = all(op.source and op.output and op.macs >= 0 for op in graph.operators)
    except (UnsupportedError, LookupError, ArithmeticError):
        return None
    if not is_valid or not all(0 < tensor.size <= MAX_TENSOR_VALUES for tensor in graph.tensors):
        return None
    validation.refuse_mixed_edges(core, name)
    return graph


def _graph_of(file: ModelFile, name: str) -> Graph:
    core, notes = strip_edges(file)
    core = resolve_state(core, name)
    validation.refuse_other_types(core, name)
    validation.refuse_unknown_operators(core, name)
    validation.refuse_dynamic_sizes(file, name)
    builder = _GraphBuilder(core, name)
    with np.errstate(all="ignore"):
        for node in core.nodes:
            builder.add_operator(node)
    outputs = builder.finish()
    validation.refuse_mixed_edges(core, name)
    if builder.folded:
        notes.append(
            f"Fixed the batch size at 1 and folded its shape arithmetic: {', '.join(builder.folded)}."
        )
    return Graph(
        operators=tuple(builder.operators),
        inputs=tuple(core.tensors[index] for index in core.inputs),
        outputs=outputs,
        notes=tuple(notes),
        outer_inputs=tuple(file.tensors[index] for index in file.inputs),
        outer_outputs=tuple(file.tensors[index] for index in file.outputs),
    )


class _GraphBuilder:
    """Visits the operators and works out each shape: with a dynamic batch size, the file's are wrong."""

    def __init__(self, core: ModelFile, name: str) -> None:
        self.core, self.name = core, name
        self.known = {t.index: t for t in core.tensors if not t.in_arena}
        self.operators: list[Operator] = []
        self.folded: list[str] = []
        self.problems: list[str] = []
        self.is_damaged = False
        for index in core.inputs:
            self._define(core.tensors[index])
            try:
                require_levels(core.tensors[index], LEVEL_TYPES)
            except UnsupportedError as error:
                self.problems.append(f"input: {error}")

    def add_operator(self, node: Node) -> None:
        indices, options = list(node.inputs), node.options
        if node.name in _WITH_GAPS:
            options = {
                **options,
                "operands": tuple(at for at, index in enumerate(indices) if index != ABSENT),
            }
            indices = [index for index in indices if index != ABSENT]
        while indices and indices[-1] == ABSENT:
            indices.pop()
        if not all(index in self.known for index in indices):
            raise damaged(self.name, f"operator {node.index} reads a tensor that nothing has written")
        inputs = tuple(self.known[index] for index in indices)
        outputs = tuple(self.core.tensors[index] for index in node.outputs)
        try:
            outputs = self._resolve(Operator(node.index, node.name, inputs, outputs, options))
        except UnsupportedError as error:
            self.problems.append(f"operator {node.index} ({node.name}): {error}")
        # A unit says what is unsupported. An impossible operator, such as one with no operand, raises these.
        except (ValueError, LookupError, TypeError, ArithmeticError):
            self.is_damaged = True
            self.problems.append(
                f"operator {node.index} ({node.name}): its operands and options do not agree"
            )
        if node.name != "ASSIGN_VARIABLE":
            for tensor in outputs:
                self._define(tensor)

    def finish(self) -> tuple[Tensor, ...]:
        if self.problems:
            raise (InputError if self.is_damaged else validation.CannotGenerate)(
                "\n  ".join([f"{self.name} cannot be run:", *self.problems]),
                "Change those layers. If the converter did not write this, the file is damaged.",
            )
        written = {tensor.index for op in self.operators for tensor in op.outputs if tensor.in_arena}
        if len(written & set(self.core.outputs)) < len(self.core.outputs):
            raise InputError(
                f"{self.name} has an output that no integer operator computes, or lists an output twice.",
                "Remove that output from the model.",
            )
        return tuple(self.known[index] for index in self.core.outputs)

    def _resolve(self, op: Operator) -> tuple[Tensor, ...]:
        if is_shape_arithmetic(op.name, op.outputs):
            values = fold(op)
            self.folded.append(f"{op.name} (operator {op.index})")
            return (replace(op.output, shape=values.shape, data=values),)
        require(
            op.name in (*_WITH_GAPS, "READ_VARIABLE") or not any(tensor.is_state for tensor in op.inputs),
            "it reads the state of another operator",
        )
        require(op.name in UNITS, "it converts to float in the middle of the model")
        require(len(op.outputs) == 1 or op.name in _SPLITS, "it does not have one output")
        require(
            op.name == LSTM or op.options.get("fused_activation_function", "NONE") in ACTIVATION_BOUNDS,
            "its activation is not a ReLU",
        )
        if op.name not in _SPLITS:
            return (self._add(op),)
        return tuple(
            self._add(
                replace(op, outputs=(output,), options={**op.options, "part": part, "parts": len(op.outputs)})
            )
            for part, output in enumerate(op.outputs)
        )

    def _add(self, op: Operator) -> Tensor:
        require_levels(op.output, UNITS[op.name].types)
        shape = tuple(int(size) for size in UNITS[op.name].output_shape(op))
        require(len(shape) <= MAX_RANK and all(size > 0 for size in shape), "its output is empty")
        op = replace(op, outputs=(replace(op.output, shape=shape),))
        self._check_size(op.output)
        for reference in get_args(Reference):
            UNITS[op.name].lower(op, KernelTarget(frozenset(), dsp=True, reference=reference))
        self.operators.append(op)
        return op.output

    def _define(self, tensor: Tensor) -> None:
        if tensor.index in self.known:
            raise damaged(self.name, f"tensor {tensor.index} is written twice")
        self._check_size(tensor)
        self.known[tensor.index] = tensor

    def _check_size(self, tensor: Tensor) -> None:
        if tensor.size > MAX_TENSOR_VALUES:
            limit = f"and the limit is {MAX_TENSOR_VALUES:,}"
            raise too_large(self.name, f"tensor {tensor.index} has {tensor.size:,} values, {limit}")
