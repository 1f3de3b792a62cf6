"""Float windows to levels, bit for bit as firmware/kernels/quantize.c does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.model.graph import Graph, Tensor
from hil.model.levels import Levels, level_range, to_levels

Floats = NDArray[np.float32]

# "up" is floor(x + 0.5); "away" is TFLite's QUANTIZE; "even" is lrintf and numpy's round.
Ties = Literal["up", "away", "even"]

_FAR_OUT = 2.0**33  # steps: out of range whatever the type and the zero point
_BLOCK_VALUES = 2**18  # bounds the memory that intermediate arrays take


@dataclass(frozen=True, eq=False)
class InputQuantizer:
    """(x - mean) / deviation / scale in float32, rounded, plus the zero point, clamped. NaN gives the least.

    Each array has one entry for each value of a window.
    """

    scale: Floats
    zero_point: NDArray[np.integer[Any]]
    mean: Floats | None = None
    deviation: Floats | None = None
    ties: Ties = "away"
    dtype: str = "int8"

    @classmethod
    def for_graph(
        cls,
        graph: Graph,
        *,
        mean: ArrayLike | None = None,
        deviation: ArrayLike | None = None,
        ties: Ties = "away",
    ) -> Self:
        def spread(values: ArrayLike | None) -> Floats | None:
            return None if values is None else np.full(graph.input_size, np.ravel(values), np.float32)

        scale, zero_point = scales_and_zero_points(graph.inputs)
        return cls(scale, zero_point, spread(mean), spread(deviation), ties, graph.input_dtype)

    def quantize(self, windows: ArrayLike) -> Levels:
        return np.concatenate([to_levels(self._levels(block), self.dtype) for block in _blocks(windows)])

    def out_of_range(self, windows: ArrayLike) -> NDArray[np.bool_]:
        """Which values the clamp changes."""
        blocks, (low, high) = map(self._levels, _blocks(windows)), level_range(self.dtype)
        return np.concatenate([(levels < low) | (levels > high) for levels in blocks])

    def saturated(self, windows: ArrayLike) -> int:
        return int(np.count_nonzero(self.out_of_range(windows)))

    def dequantize(self, levels: ArrayLike) -> Floats:
        real = (np.asarray(levels, np.float32) - self.zero_point.astype(np.float32)) * self.scale
        if self.deviation is not None:
            real *= self.deviation
        if self.mean is not None:
            real += self.mean
        return real.astype(np.float32, copy=False)

    def _levels(self, windows: NDArray[Any]) -> NDArray[np.int64]:
        with np.errstate(all="ignore"):
            real = windows.astype(np.float32)
            if self.mean is not None:
                real -= self.mean
            if self.deviation is not None:
                real /= self.deviation
            steps = np.fmin(np.fmax(real / self.scale, -_FAR_OUT), _FAR_OUT)
        return np.asarray(self._round(steps).astype(np.int64) + self.zero_point)

    def _round(self, steps: Floats) -> Floats:
        if self.ties == "up":
            return np.asarray(np.floor(steps + np.float32(0.5)))
        if self.ties == "even":
            return np.asarray(np.rint(steps))
        fraction, whole = np.modf(steps)
        return np.asarray(whole + np.trunc(2 * fraction))


def scales_and_zero_points(tensors: Sequence[Tensor]) -> tuple[Floats, NDArray[np.int32]]:
    """One of each for every value of the tensors laid end to end."""
    sizes = [tensor.size for tensor in tensors]
    return (
        np.repeat(np.array([tensor.scale for tensor in tensors], np.float32), sizes),
        np.repeat(np.array([tensor.zero_point for tensor in tensors], np.int32), sizes),
    )


def real_outputs(graph: Graph, outputs: NDArray[Any]) -> Floats:
    """The real values that a model's outputs stand for, one row per window."""
    scales, zero_points = scales_and_zero_points(graph.outputs)
    return np.asarray((outputs.astype(np.int64) - zero_points) * scales, np.float32)


def _blocks(windows: ArrayLike) -> list[NDArray[Any]]:
    array = np.asarray(windows)
    return np.array_split(array, 1 + min(array.size // _BLOCK_VALUES, len(array)) if array.ndim > 1 else 1)
