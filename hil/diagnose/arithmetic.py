"""One operator's integer arithmetic on the host, with the steps that a kernel may get wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hil.model import arithmetic as exact
from hil.model import replay
from hil.model.graph import CHANNEL_AXIS, Operator
from hil.model.levels import Levels

# How a whole network rounds. "desktop" is like "single-in-dense", but with its dense layers in float64.
Scheme = Literal["desktop", "single-in-dense", "single", "double"]

WEIGHTED = replay.REPLAYABLE
_ADD_LEFT_SHIFT = 20


@dataclass(frozen=True, eq=False)
class FaultModel:
    """A departure from the right arithmetic. The default is none."""

    # How often each operand's offset is added: 1 is right, 0 missing, -1 reversed.
    input_signs: tuple[int, int] = (1, 1)
    input_zero_point: int | None = None  # in place of the input's own
    output_sign: int = 1
    relu_follows: bool = False  # the ReLU's floor moves with the output offset
    padding: int | None = None  # the int8 value beyond the border, where that is not skipped
    # For each [position, channel], the channel whose multiplier, and whose shift, is used.
    multiplier_of: NDArray[Any] | None = None
    shift_of: NDArray[Any] | None = None
    no_bias: bool = False
    transposed: str | None = None  # a dense layer's weights: "stored" by input, or "read" as if they were
    overflows: bool = False  # single rounding keeps only 32 bits before its last shift


NO_FAULT = FaultModel()


def is_replayable(op: Operator) -> bool:
    """Whether `compute` knows the operator's arithmetic. That of int16 has other widths and roundings."""
    return op.name in (*WEIGHTED, "ADD", "MUL") and op.source.dtype == op.output.dtype == "int8"


def rounding_of(op: Operator, scheme: Scheme) -> replay.Rounding:
    if scheme in ("single", "double"):
        return "single" if scheme == "single" else "double"
    if op.name != "FULLY_CONNECTED":
        return "double"
    return "float64" if scheme == "desktop" else "single"


def compute(
    op: Operator, inputs: Sequence[Levels], rounding: replay.Rounding, fault: FaultModel = NO_FAULT
) -> Levels:
    """`inputs` are the operands that are not constants, one row per window."""
    steps = (_weighted if op.name in WEIGHTED else _elementwise)(op, inputs, rounding, fault)
    low, high = exact.fused_range(op)
    offset = fault.output_sign * op.output.zero_point
    if fault.relu_follows and op.options.get("fused_activation_function") == "RELU":
        low = offset
    return np.clip(steps + offset, min(low, high), high).astype(np.int8).reshape(len(inputs[0]), -1)


def _rescale(
    values: exact.Integers, multipliers: Any, shifts: Any, rounding: replay.Rounding, fault: FaultModel
) -> exact.Integers:
    if rounding == "double":
        return exact.round_twice(values, multipliers, shifts)
    if not fault.overflows:
        return exact.round_once(values, multipliers, shifts)
    doubled = (values * np.asarray(multipliers, np.int64) >> (30 - np.asarray(shifts))).astype(np.int32)
    return np.asarray((doubled + np.int32(1)) >> 1, np.int64)


def _with_faulty_constants(op: Operator, fault: FaultModel) -> Operator:
    source, weights, *bias = op.inputs
    if fault.transposed:
        rows = weights.values
        rows = (
            rows.T.reshape(rows.shape) if fault.transposed == "stored" else rows.reshape(rows.shape[::-1]).T
        )
        weights = replace(weights, data=rows)
    if fault.no_bias:
        bias = [replace(each, data=np.zeros_like(each.values)) for each in bias]
    return replace(op, inputs=(source, weights, *bias))


def _weighted(
    op: Operator, inputs: Sequence[Levels], rounding: replay.Rounding, fault: FaultModel
) -> exact.Integers:
    op = _with_faulty_constants(op, fault)
    zero_point = op.source.zero_point if fault.input_zero_point is None else fault.input_zero_point
    offset = -zero_point * fault.input_signs[0]
    if fault.padding is not None:
        weights = np.moveaxis(op.inputs[1].values.astype(np.int64), CHANNEL_AXIS[op.name], 0)
        totals = weights.reshape(len(weights), -1).sum(axis=1)
        sums = replay.accumulate(op, inputs[0], -fault.padding) + (fault.padding + offset) * totals
    else:
        sums = replay.accumulate(op, inputs[0], offset)
    reals, own = exact.real_multipliers(op), np.arange(sums.shape[-1])
    if rounding == "float64":
        return exact.round_away(sums * reals).astype(np.int64)
    multipliers, shifts = exact.quantize_multipliers(reals)
    multipliers = multipliers[own if fault.multiplier_of is None else fault.multiplier_of]
    return _rescale(
        sums, multipliers, shifts[own if fault.shift_of is None else fault.shift_of], rounding, fault
    )


def _elementwise(
    op: Operator, inputs: Sequence[Levels], rounding: replay.Rounding, fault: FaultModel
) -> exact.Integers:
    given, rank, operands = iter(inputs), len(op.output.shape), []
    for tensor, sign in zip(op.inputs, fault.input_signs, strict=True):
        values = next(given) if tensor.data is None else tensor.values
        shape = (-1, *(1,) * (rank - len(tensor.shape)), *tensor.shape)
        operands.append(values.astype(np.int64).reshape(shape) - sign * tensor.zero_point)

    def scaled(values: exact.Integers, real: float) -> exact.Integers:
        return _rescale(values, *exact.quantize_multiplier(real), rounding, fault)

    first, second = (tensor.scale for tensor in op.inputs)
    if op.name == "MUL":
        return scaled(operands[0] * operands[1], first * second / op.output.scale)
    common = 2 * max(first, second)
    total = scaled(operands[0] << _ADD_LEFT_SHIFT, first / common)
    total = total + scaled(operands[1] << _ADD_LEFT_SHIFT, second / common)
    return scaled(total, common / (2**_ADD_LEFT_SHIFT * op.output.scale))
