"""Turns a model's variables into state tensors, each with the values that it starts from.

SVDF and the LSTM keep state in tensors that are marked as variable. A streaming model has resource variables
instead: VAR_HANDLE names one, and a subgraph that CALL_ONCE runs gives it its first value.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from hil.errors import InputError
from hil.model.flatbuffer import MAX_TENSOR_VALUES, ModelFile, Node, damaged, too_large
from hil.model.graph import Tensor
from hil.model.levels import LEVEL_TYPES, to_levels

# Only an interpreter runs these. On a board the generated reset function does their work.
SET_UP_OPERATORS = ("CALL_ONCE", "VAR_HANDLE")


def resolve_state(file: ModelFile, name: str) -> ModelFile:
    """The file without set-up operators, and with a state tensor in the place of each variable.

    It is the input of a READ_VARIABLE, and the output of an ASSIGN_VARIABLE.
    """
    tensors = list(file.tensors)
    for index in file.variables:
        if tensors[index].dtype in LEVEL_TYPES:
            tensors[index] = _at_zero(tensors[index], name)
    handles, first_values = _handles(file, name), _first_values(file.initializer, name)
    places: dict[Hashable, int] = {}  # by variable: the index of its first handle, which its state takes over
    nodes = []
    for node in file.nodes:
        if node.name in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
            handle, value = _operands(node, handles, name)
            variable = handles[handle]
            if variable not in places:
                places[variable] = handle
                state = _at_zero(file.tensors[value], name)
                if (first := first_values.get(variable)) is not None:
                    state = replace(state, shape=first.shape, dtype=first.dtype, initial=first.values)
                tensors[handle] = replace(state, index=handle, name=file.tensors[handle].name)
            ends = (places[variable],), (value,)
            source, destination = ends if node.name == "READ_VARIABLE" else ends[::-1]
            node = replace(node, inputs=source, outputs=destination)
        if node.name not in SET_UP_OPERATORS:
            nodes.append(node)
    return replace(file, tensors=tuple(tensors), nodes=tuple(nodes))


def _at_zero(tensor: Tensor, name: str) -> Tensor:
    """As state that starts as in the interpreters: int8 at its zero point, and other types at 0."""
    if tensor.size > MAX_TENSOR_VALUES:
        raise too_large(
            name, f"a variable has {tensor.size:,} values, and the limit is {MAX_TENSOR_VALUES:,}"
        )
    level = tensor.zero_point if tensor.dtype == "int8" and tensor.zero_points else 0
    dtype = tensor.dtype if tensor.dtype in LEVEL_TYPES else "int8"  # any other is refused later
    return replace(tensor, data=None, initial=np.full(tensor.shape, to_levels(level, dtype)))


def _handles(file: ModelFile, name: str) -> dict[int, Hashable]:
    """By tensor: the variable that it names."""
    nodes = [node for node in file.nodes if node.name == "VAR_HANDLE"]
    if any(len(node.outputs) != 1 for node in nodes):
        raise damaged(name, "a VAR_HANDLE does not have one output")
    return {
        node.outputs[0]: (node.options.get("container") or b"", node.options.get("shared_name"))
        for node in nodes
    }


def _operands(node: Node, handles: dict[int, Hashable], name: str) -> tuple[int, int]:
    """The handle, and the tensor that is read from the variable or assigned to it."""
    operands = (*node.inputs, *node.outputs)
    if len(operands) != 2 or operands[0] not in handles or operands[1] < 0:
        raise damaged(name, f"operator {node.index} ({node.name}) names no variable")
    return operands[0], operands[1]


def _first_values(initializer: ModelFile | None, name: str) -> dict[Hashable, Tensor]:
    if initializer is None:
        return {}
    handles, values = _handles(initializer, name), {}
    for node in initializer.nodes:
        if node.name == "ASSIGN_VARIABLE":
            handle, value = _operands(node, handles, name)
            values[handles[handle]] = initializer.tensors[value]
        is_constant = node.name == "ASSIGN_VARIABLE" and initializer.tensors[value].data is not None
        if not is_constant and node.name != "VAR_HANDLE":
            raise InputError(
                f"{name} computes the first value of a variable, with {node.name}.",
                "Give each variable a constant initializer, and convert the model again.",
            )
    return values
