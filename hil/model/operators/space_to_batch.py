"""SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, which the converter puts around a dilated convolution.

Each phase of the block, such as every third row from the second, is one batch. One operator undoes the other.
"""

import math
from collections.abc import Iterator

import numpy as np

from hil.model.graph import Operator, Shape, Tensor
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators.strided import View, copy, fill, layout
from hil.model.operators.unit import Call, KernelTarget, Unit, integers, margins, require

_MAX_PHASES = 1024


def _block(op: Operator) -> list[int]:
    block = integers(op.inputs[1])
    require(
        min(block) > 0 and math.prod(block) <= _MAX_PHASES, f"its block must hold 1 to {_MAX_PHASES} values"
    )
    return block


def _axes(op: Operator) -> Iterator[tuple[int, int, int]]:
    """The input's size, the block's size and the total margin, along each axis that the block covers."""
    block = _block(op)
    return zip(op.inputs[0].shape[1 : 1 + len(block)], block, map(sum, margins(op.inputs[2])), strict=True)


def _batched_shape(op: Operator) -> Shape:
    shape, axes = op.inputs[0].shape, list(_axes(op))
    require(all((size + pad) % step == 0 for size, step, pad in axes), "its block does not divide its input")
    sizes = [(size + pad) // step for size, step, pad in axes]
    return shape[0] * math.prod(_block(op)), *sizes, *shape[1 + len(axes) :]


def _spatial_shape(op: Operator) -> Shape:
    shape, sizes = op.inputs[0].shape, [size * step - crop for size, step, crop in _axes(op)]
    require(shape[0] % math.prod(_block(op)) == 0, "its block does not divide its batch")
    return shape[0] // math.prod(_block(op)), *sizes, *shape[1 + len(sizes) :]


def _phases(op: Operator, spatial: Tensor, batched: Tensor) -> Iterator[tuple[View, View]]:
    """The values of each phase, where they lie in the one tensor and in the other."""
    block, befores = _block(op), [before for before, _ in margins(op.inputs[2])]
    for batch, phase in zip(np.split(layout(batched), math.prod(block)), np.ndindex(*block), strict=True):
        spaced, run = [slice(None)], [slice(None)]
        for size, step, before, offset in zip(spatial.shape[1:], block, befores, phase, strict=False):
            skipped, first = divmod(offset - before, step)
            spaced.append(slice(first, None, step))
            run.append(slice(-skipped, len(range(first, size, step)) - skipped))
        if (values := layout(spatial)[tuple(spaced)]).size:
            yield values, batch[tuple(run)]


def _to_batch(op: Operator, target: KernelTarget) -> list[Call]:
    source, output = op.inputs[0], op.output
    padding = [fill(output, output.zero_point)] if output.size > source.size else []
    return padding + [copy(source, spaced, output, run) for spaced, run in _phases(op, source, output)]


def _to_space(op: Operator, target: KernelTarget) -> list[Call]:
    source, output = op.inputs[0], op.output
    return [copy(source, run, output, spaced) for spaced, run in _phases(op, output, source)]


UNITS = {
    "SPACE_TO_BATCH_ND": Unit(_batched_shape, _to_batch, COMPUTED_TYPES),
    "BATCH_TO_SPACE_ND": Unit(_spatial_shape, _to_space, COMPUTED_TYPES),
}
