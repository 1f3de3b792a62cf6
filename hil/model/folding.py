"""Computes, on the host, the shape arithmetic that a dynamic batch size leaves in a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model.graph import Operator, Tensor
from hil.model.operators.slicing import strided_index
from hil.model.operators.unit import integers, require

_MAX_VALUES = 64  # shapes, paddings and crops are a few numbers each
_MAX_RESULT = 4096


def _elementwise(function: Callable[..., Any]) -> Callable[[Operator], Any]:
    return lambda op: function(*(tensor.values for tensor in op.inputs))


_FOLDS: dict[str, Callable[[Operator], Any]] = {
    "SHAPE": lambda op: op.inputs[0].shape,
    "STRIDED_SLICE": lambda op: op.inputs[0].values[strided_index(op)],
    "PACK": lambda op: np.stack([t.values for t in op.inputs], op.options.get("axis", 0)),
    "CONCATENATION": lambda op: np.concatenate([t.values for t in op.inputs], op.options.get("axis", 0)),
    "GATHER": lambda op: np.take(op.inputs[0].values, op.inputs[1].values, op.options.get("axis", 0)),
    "REDUCE_PROD": lambda op: np.prod(
        op.inputs[0].values, tuple(op.inputs[1].values.flat), keepdims=op.options.get("keep_dims", False)
    ),
    "RESHAPE": lambda op: op.inputs[0].values.reshape(op.inputs[1].values),
    "EXPAND_DIMS": lambda op: np.expand_dims(op.inputs[0].values, op.inputs[1].values.item()),
    "FILL": lambda op: np.broadcast_to(op.inputs[1].values, integers(op.inputs[0])),
    "CAST": lambda op: op.inputs[0].values,
    "ADD": _elementwise(lambda a, b: a + b),
    "SUB": _elementwise(lambda a, b: a - b),
    "MUL": _elementwise(lambda a, b: a * b),
    "FLOOR_DIV": _elementwise(lambda a, b: a // b),
    "FLOOR_MOD": _elementwise(lambda a, b: a % b),
}


def is_shape_arithmetic(name: str, outputs: Sequence[Tensor]) -> bool:
    """FILL counts whatever its type: it makes a recurrent layer's first state from the batch size."""
    if name not in _FOLDS or len(outputs) != 1:
        return False
    is_plain_integer = outputs[0].dtype in ("int32", "int64") and not outputs[0].scales
    return name == "FILL" or is_plain_integer


def fold(op: Operator) -> NDArray[Any]:
    if op.name != "SHAPE":
        require(
            all(tensor.data is not None and tensor.size <= _MAX_VALUES for tensor in op.inputs),
            f"it computes in {op.output.dtype} on more than shapes",
        )
    values = np.asarray(_FOLDS[op.name](op))
    require(values.size <= _MAX_RESULT, f"it makes a constant of more than {_MAX_RESULT:,} values")
    return values.astype(op.output.dtype)
