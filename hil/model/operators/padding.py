"""PAD and PADV2."""

from hil.model.graph import Operator, Shape
from hil.model.operators.strided import copy, fill, layout
from hil.model.operators.unit import Call, KernelTarget, Unit, margins, require


def _output_shape(op: Operator) -> Shape:
    return tuple(
        size + sum(pair) for size, pair in zip(op.inputs[0].shape, margins(op.inputs[1]), strict=True)
    )


def _lower(op: Operator, target: KernelTarget) -> list[Call]:
    source, level = op.inputs[0], op.output.zero_point
    if len(op.inputs) > 2:
        require(
            op.inputs[2].data is not None and op.inputs[2].dtype == "int8", "it does not pad with a constant"
        )
        level = op.inputs[2].values.item()
    pairs = zip(source.shape, margins(op.inputs[1]), strict=True)
    middle = layout(op.output)[tuple(slice(before, before + size) for size, (before, _) in pairs)]
    return [fill(op.output, level), copy(source, layout(source), op.output, middle)]


UNITS = {"PAD": Unit(_output_shape, _lower), "PADV2": Unit(_output_shape, _lower)}
