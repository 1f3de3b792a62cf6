"""How the user's code holds a window and its outputs: as levels, as uint8, or as real values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.elf.declarations import CType
from hil.link.batch import Windows
from hil.model.levels import Levels, to_levels
from hil.model.quantize import scales_and_zero_points
from hil.suite.suite import SuiteModel

FLOAT, UINT8 = "float32", "uint8"
UINT8_OFFSET = 128  # as in TensorFlow Lite, where an int8 level is the uint8 one minus this

_DTYPES = {("signed", 1): "int8", ("unsigned", 1): UINT8, ("signed", 2): "int16", ("signed", 4): "int32"}
_UNWRITTEN_FLOAT = 0x7FC5_A500  # a NaN that no arithmetic gives
# There are several ways to write (level - zero point) * scale in float32. They differ by this part of the
# range of levels at most, which for int8 is an 8,000th of a step.
_FLOAT_ROUNDING = 2.0**-21


def dtype_of(element: CType) -> str | None:
    """The name of a type that can hold a model's values."""
    return (
        FLOAT if (element.kind, element.size) == ("float", 4) else _DTYPES.get((element.kind, element.size))
    )


@dataclass(frozen=True)
class Encoding:
    """The type of the values in the board's memory."""

    dtype: str

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    def encode(self, values: Windows) -> bytes:
        if self.dtype == UINT8:
            values = values.astype(np.int16) + UINT8_OFFSET
        return values.astype(self.dtype).tobytes()

    def unwritten(self, levels: Levels) -> bytes:
        """What the outputs hold before a call: these levels, or as floats something that is no level."""
        if self.dtype == FLOAT:
            return np.full(len(levels), _UNWRITTEN_FLOAT, "<u4").tobytes()
        return self.encode(levels)

    def decode(self, content: bytes, model: SuiteModel, unwritten: Levels) -> tuple[Levels, NDArray[Any]]:
        """The nearest levels, and the outputs in quantization steps, which should be whole numbers."""
        steps = np.frombuffer(content, self.dtype)
        if self.dtype != FLOAT:
            steps = steps.astype(np.int64) - (UINT8_OFFSET if self.dtype == UINT8 else 0)
            return to_levels(steps, model.outputs.dtype), steps
        assert model.graph
        scales, zero_points = scales_and_zero_points(model.graph.outputs)
        with np.errstate(invalid="ignore"):
            steps = steps.astype(np.float64) / scales + zero_points
            nearest = np.rint(steps)
            span = np.maximum(np.abs(nearest - zero_points), 256)
            steps = np.where(np.abs(steps - nearest) <= span * _FLOAT_ROUNDING, nearest, steps)
        levels = to_levels(np.nan_to_num(nearest), model.outputs.dtype)
        return np.where(np.frombuffer(content, "<u4") == _UNWRITTEN_FLOAT, unwritten, levels), steps


def unexpected_levels(model: SuiteModel, fill: int) -> Levels:
    """For each output, a level made of the fill, unless some window expects that: then the rarest one.

    The outputs hold these before each call, so one that is never written cannot be right by chance.
    """
    dtype = model.outputs.dtype
    choices = np.repeat(np.roll(np.arange(256, dtype=np.uint8), -fill), dtype.itemsize).view(dtype)
    levels = np.full(model.output_size, choices[0])
    for position in np.flatnonzero((model.outputs == choices[0]).any(axis=0)):
        levels[position] = choices[(model.outputs[:, position, np.newaxis] == choices).sum(axis=0).argmin()]
    return levels
