"""The constants of hil_tuned_add.

Its estimate is within the margin of the reference's value before the last rounding. In units of 2^-16 of an
output level: each gain is wrong by a half at most, times an input of up to 128; the offset by a half; and
each of the reference's three earlier roundings by an eighth of the larger ratio of scales. That is under 167.
"""

from hil.model.graph import Operator
from hil.model.operators.binary import common_scale_call
from hil.model.operators.unit import Call, KernelTarget, Struct, Value

_ONE = 2**16
_MARGIN = 256
_MOST_RATIOS = 100  # of the input scales together to the output's; the estimate then fits 32 bits


def add_call(op: Operator, target: KernelTarget) -> Call | None:
    first, second = op.inputs
    if first.scale + second.scale > _MOST_RATIOS * op.output.scale:
        return None
    sign = -1 if op.name == "SUB" else 1
    first_gain, second_gain = first.scale / op.output.scale, sign * second.scale / op.output.scale
    offset = op.output.zero_point + 0.5 - first_gain * first.zero_point - second_gain * second.zero_point
    operands = dict(common_scale_call(op).arguments)
    exact = operands.pop("params")
    assert isinstance(exact, Struct)
    layer: dict[str, Value] = {
        "first_gain": round(first_gain * _ONE),
        "second_gain": round(second_gain * _ONE),
        "offset": round(offset * _ONE) + _MARGIN,
        "second_sign": sign,
        "exact": exact.fields,
    }
    return Call("hil_tuned_add", {"layer": Struct("hil_tuned_add_t", layer), **operands})
