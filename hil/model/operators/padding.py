"""PAD and PADV2."""

from hil.model.graph import Operator, Shape
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators.strided import copy, fill, layout
from hil.model.operators.unit import Call, KernelTarget, Unit, margins, require


def _output_shape(op: Operator) -> Shape:
    return tuple(
        size + sum(pair) for size, pair in zip(op.inputs[0].shape, margins(op.inputs[1]), strict=True)
    )


def padding_level(op: Operator) -> int:
    if len(op.inputs) < 3:
        return op.output.zero_point
    given = op.inputs[2]
    require(given.data is not None and given.dtype == op.output.dtype, "it does not pad with a constant")
    return int(given.values.item())


def _lower(op: Operator, target: KernelTarget) -> list[Call]:
    source, level = op.inputs[0], padding_level(op)
    pairs = zip(source.shape, margins(op.inputs[1]), strict=True)
    middle = layout(op.output)[tuple(slice(before, before + size) for size, (before, _) in pairs)]
    return [fill(op.output, level), copy(source, layout(source), op.output, middle)]


UNITS = {
    "PAD": Unit(_output_shape, _lower, COMPUTED_TYPES),
    "PADV2": Unit(_output_shape, _lower, COMPUTED_TYPES),
}
