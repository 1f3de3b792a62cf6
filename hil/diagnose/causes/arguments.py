"""A call of the dense kernel gets other arguments than its layer has."""

from collections.abc import Iterator

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.dense_calls import DenseCall
from hil.diagnose.evidence import Evidence
from hil.model.arithmetic import fused_range, real_multipliers
from hil.model.graph import Operator
from hil.model.levels import Levels

_SCALE_TOLERANCE = 1e-8  # far less than any output can show


def prove(evidence: Evidence) -> Finding | None:
    wrong = evidence.first_wrong_call
    if wrong is None or not wrong.call.follows_from_its_arguments():
        return None
    differences = list(_differences(wrong.call, wrong.op, wrong.expected_input))
    if not differences:
        return None
    cause, _, cure = differences[0]
    return Finding(
        f"The call for layer {wrong.op.index} gets {', and '.join(what for _, what, _ in differences)}.",
        "the arguments were read at the call, and a right kernel gives the board's bytes for them",
        cure,
        None if cause == "input-quantization" else wrong.op.index,
        cause,
    )


def _differences(call: DenseCall, op: Operator, expected_input: Levels) -> Iterator[tuple[str, str, str]]:
    """Each is a cause, the words that follow "gets", and a cure."""
    weights = op.inputs[1].values
    if call.weights.shape != weights.shape:
        got, wanted = (
            f"{shape[1]} inputs and {shape[0]} outputs" for shape in (call.weights.shape, weights.shape)
        )
        yield "arguments", f"{got}, where the layer has {wanted}", "correct the sizes that it is given"
        return
    if not np.array_equal(call.input, expected_input):
        count = f"{(call.input != expected_input).sum()} of {len(expected_input)} values"
        if op.index == 0:
            cure = "check how the window is normalized, scaled, rounded and clamped before that call"
            yield "input-quantization", f"an input that is not the quantized window in {count}", cure
        else:
            cure = "pass it that buffer, and write nothing to it in between"
            yield "arguments", f"an input that is not the output of the layer before it in {count}", cure
    offsets = (
        ("input", call.input_offset, -op.source.zero_point, "minus the input's"),
        ("output", call.output_offset, op.output.zero_point, "the output's"),
    )
    for side, got_offset, offset, whose in offsets:
        if got_offset != offset:
            what = f"the {side} offset {got_offset} instead of {offset}"
            yield "zero-point", what, f"the {side} offset is {whose} zero point"
    scales = np.ldexp(call.multipliers.astype(np.float64), call.shifts.clip(-99, 99) - 31)
    if not np.allclose(scales, real_multipliers(op), rtol=_SCALE_TOLERANCE, atol=0):
        cure = "pass this layer's own multipliers and shifts, in that order"
        yield "channel-scale", "other multipliers or shifts than the layer's", cure
    if not np.array_equal(call.weights, weights):
        yield "weights", "other weights than the layer's", "pass this layer's own, with one row per output"
    if len(op.inputs) > 2 and not np.array_equal(call.bias, op.inputs[2].values):
        yield "weights", "other biases than the layer's" if call.bias.any() else "no biases", "pass its own"
    if call.output_range != fused_range(op):
        what = "the output range {} to {} instead of {} to {}".format(*call.output_range, *fused_range(op))
        yield "arguments", what, "a ReLU clamps at the output's zero point, and any other layer at -128"


CAUSE = Cause("arguments", 95, prove)
