"""The ReLUs and the other piecewise-linear functions, of which QUANTIZE between levels is the simplest."""

import numpy as np

from hil.model.arithmetic import Integers, Reference, activation_range, round_twice, scale_ratio
from hil.model.graph import Operator
from hil.model.levels import LEVEL_TYPES, level_range
from hil.model.operators.table import table_unit
from hil.model.operators.unit import (
    Call,
    KernelTarget,
    Struct,
    Unit,
    Value,
    require_levels,
    rescaling,
    same_shape,
)


def _rescale(op: Operator, steps: Integers, reference: Reference, slope: float = 1.0) -> Integers:
    ratio = scale_ratio(reference, op.output, op.source.scale, slope)
    return round_twice(steps, *rescaling(ratio)) + op.output.zero_point


def _relu(op: Operator, steps: Integers, reference: Reference) -> Integers:
    if (op.name, reference) == ("RELU6", "tflm"):  # it clamps at the input's levels and never rescales
        return np.clip(steps + op.source.zero_point, *activation_range(op.name, op.source))
    return np.clip(_rescale(op, steps, reference), *activation_range(op.name, op.output))


def _leaky_relu(op: Operator, steps: Integers, reference: Reference) -> Integers:
    return np.where(
        steps < 0, _rescale(op, steps, reference, op.options["alpha"]), _rescale(op, steps, reference)
    )


def _requantize(op: Operator, steps: Integers, reference: Reference) -> Integers:
    return round_twice(steps, *rescaling(op.source.scale / op.output.scale)) + op.output.zero_point


def _requantizing_call(op: Operator, ratios: tuple[float, float], bounds: tuple[int, int]) -> Call:
    """For wider types than int8. `ratios` scale the values above and below real zero."""
    source, output = op.source, op.output
    fields: dict[str, Value] = {
        "input_width": source.item_bytes,
        "output_width": output.item_bytes,
        "input_offset": -source.zero_point,
        "output_offset": output.zero_point,
        "positive": rescaling(ratios[0]),
        "negative": rescaling(ratios[1]),
        "activation": bounds,
    }
    params = Struct("hil_requantize_params_t", fields)
    return Call("hil_requantize", {"params": params, "input": source, "output": output, "size": output.size})


def _wide_relu(op: Operator, target: KernelTarget) -> Call:
    if (op.name, target.reference) == ("RELU6", "tflm"):
        return _requantizing_call(op, (1.0, 1.0), activation_range(op.name, op.source))
    ratio = scale_ratio(target.reference, op.output, op.source.scale)
    return _requantizing_call(op, (ratio, ratio), activation_range(op.name, op.output))


def _wide_leaky_relu(op: Operator, target: KernelTarget) -> Call:
    above, below = (
        scale_ratio(target.reference, op.output, op.source.scale, slope)
        for slope in (1.0, op.options["alpha"])
    )
    return _requantizing_call(op, (above, below), level_range(op.output.dtype))


def _quantize(op: Operator, target: KernelTarget) -> list[Call]:
    """The one operator that takes any type to any other."""
    require_levels(op.source, LEVEL_TYPES)
    if op.source.dtype == op.output.dtype == "int8":
        return table_unit(_requantize).lower(op, target)
    ratio = op.source.scale / op.output.scale
    return [_requantizing_call(op, (ratio, ratio), level_range(op.output.dtype))]


UNITS = {
    "RELU": table_unit(_relu, _wide_relu),
    "RELU6": table_unit(_relu, _wide_relu),
    "RELU_N1_TO_1": table_unit(_relu),
    "RELU_0_TO_1": table_unit(_relu),
    "LEAKY_RELU": table_unit(_leaky_relu, _wide_leaky_relu),
    "ABS": table_unit(lambda op, steps, reference: _rescale(op, np.abs(steps), reference)),
    "QUANTIZE": Unit(same_shape, _quantize, LEVEL_TYPES),
}
