"""A function of one int8 value is a table of 256, computed on the host in the reference's arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model.arithmetic import INT8_MAX, INT8_MIN, Integers, Reference, saturate
from hil.model.graph import Operator
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators.unit import Array, Call, KernelTarget, Unit, Value, require_operands, same_shape

# From the input's levels minus its zero point, to the output's levels before they are clamped to int8.
Curve = Callable[[Operator, Integers, Reference], NDArray[Any]]


def table_unit(curve: Curve, wide: Callable[[Operator, KernelTarget], Call] | None = None) -> Unit:
    """`wide` gives the call for int16, which has too many levels for a table."""

    def lower(op: Operator, target: KernelTarget) -> list[Call]:
        require_operands(op, op.source)
        if wide and op.output.dtype != "int8":
            return [wide(op, target)]
        steps = np.arange(INT8_MIN, INT8_MAX + 1, dtype=np.int64) - op.source.zero_point
        with np.errstate(all="ignore"):
            table = saturate(curve(op, steps, target.reference))
        arguments: dict[str, Value] = {
            "table": Array(table, "HIL_QUANTIZATION"),
            "input": op.source,
            "output": op.output,
            "size": op.output.size,
        }
        return [Call("hil_look_up", arguments)]

    return Unit(same_shape, lower, COMPUTED_TYPES if wide else ("int8",))
