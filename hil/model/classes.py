"""Which class a model's outputs stand for. firmware/kernels/classes.h applies the same rule on the board.

Several outputs are scores, and the class is the position of the largest. A single output is a binary
classifier, and the class is 1 above a threshold. Where that is ambiguous, each candidate is right.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hil.model.graph import Tensor

_EVEN_ODDS = 0.5


def class_count(output_size: int) -> int:
    return max(output_size, 2)


def real_threshold(lowest: float) -> float:
    """The threshold of a single output that goes down to `lowest`: 0.5 for a probability, 0 for a logit."""
    return _EVEN_ODDS if lowest > -_EVEN_ODDS else 0.0


@dataclass(frozen=True)
class ClassRule:
    """Turns outputs, one row per window, into classes."""

    # Of a single output, in its units. The default suits an int8 sigmoid.
    threshold: float = 0.0
    is_guess: bool = False  # the quantization is unknown, so a single output may be of either class

    @classmethod
    def for_levels(cls, outputs: Sequence[Tensor]) -> Self:
        """The rule for the quantized values of these tensors. Pass none if the quantization is unknown."""
        if sum(tensor.size for tensor in outputs) != 1:
            return cls(is_guess=not outputs)
        (output,) = outputs
        return cls(real_threshold(output.real_range[0]) / output.scale + output.zero_point)

    @property
    def highest_of_class_0(self) -> int:
        """The threshold as a whole level, for C."""
        return math.floor(self.threshold)

    def classes(self, outputs: NDArray[Any]) -> NDArray[np.int32]:
        """The lowest right class of each window."""
        if outputs.shape[1] == 1:
            return np.asarray(outputs[:, 0] > self.threshold, np.int32)
        return np.asarray(outputs.argmax(axis=1), np.int32)

    def accepts(self, outputs: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether each of `classes`, which may be any numbers, is right for its window's outputs."""
        if outputs.shape[1] == 1:
            may_be_0 = (outputs[:, 0] <= self.threshold) | self.is_guess
            may_be_1 = (outputs[:, 0] >= self.threshold) | self.is_guess
            return np.asarray(((classes == 0) & may_be_0) | ((classes == 1) & may_be_1))
        exists = (classes >= 0) & (classes < outputs.shape[1])
        chosen = outputs[np.arange(len(outputs)), np.where(exists, classes, 0)]
        return np.asarray(exists & (chosen == outputs.max(axis=1)))
