"""Values of a uint8 edge, which hil strips from a model, as values of its int8 core."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.graph import Tensor
from hil.model.levels import Levels
from hil.model.quantize import scales_and_zero_points

UINT8_RANGE = (0, 255)
_OFFSET = 128


def is_uint8(outer: Sequence[Tensor]) -> bool:
    return {tensor.dtype for tensor in outer} == {"uint8"}


def to_core(name: str, values: NDArray[Any], outer: Sequence[Tensor], core: Sequence[Tensor]) -> Levels:
    outer_scales, outer_zero_points = scales_and_zero_points(outer)
    scales, zero_points = scales_and_zero_points(core)
    if (
        core[0].dtype != "int8"
        or not np.allclose(outer_scales, scales, rtol=1e-5, atol=0)
        or any(outer_zero_points - zero_points != _OFFSET)
    ):
        raise InputError(
            f"{name} holds uint8 values, but the model's uint8 edge has another range than its int8 core.",
            "Give the core's int8 values, or real values as float32.",
        )
    return (values.astype(np.int16) - _OFFSET).astype(np.int8)
