"""A model as hil sees it: the integer operators, in order, with every shape fixed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model.levels import level_range

Shape = tuple[int, ...]

# The operators that have weights, and the axis of the weights that counts output channels.
CHANNEL_AXIS = {"FULLY_CONNECTED": 0, "CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "TRANSPOSE_CONV": 0}


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int  # in the .tflite
    name: str  # printable, and for people only: it never enters generated code
    shape: Shape
    dtype: str  # "int8", "int32", "float32"...
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    quantized_dimension: int = 0
    data: NDArray[Any] | None = None  # None unless it is a constant
    keras_name: str = ""  # of an input or output, from the file's signature; printable too
    initial: NDArray[Any] | None = None  # None unless it is state, which lasts from one window to the next

    @property
    def is_state(self) -> bool:
        return self.initial is not None

    @property
    def in_arena(self) -> bool:
        return self.data is None and not self.is_state

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.item_bytes

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]

    @property
    def values(self) -> NDArray[Any]:
        if self.data is None:
            raise ValueError(f"tensor {self.index} must be a constant")
        return self.data

    @property
    def real_range(self) -> tuple[float, float]:
        """What a constant holds, or what an activation can hold."""
        if self.data is None:
            low, high = level_range(self.dtype)
            return (low - self.zero_point) * self.scale, (high - self.zero_point) * self.scale
        channels = np.moveaxis(np.atleast_1d(self.data), self.quantized_dimension, -1)
        real = (channels - np.array(self.zero_points)) * np.array(self.scales)
        return float(real.min()), float(real.max())


@dataclass(frozen=True, eq=False)
class Operator:
    index: int  # in the .tflite, from 0; each output of a split is an Operator of its own
    name: str  # "FULLY_CONNECTED"
    inputs: tuple[Tensor, ...]  # absent ones, such as a bias, are left out
    outputs: tuple[Tensor, ...]
    options: Mapping[str, Any]  # under the schema's names, such as "stride_w"; enumerations are their names

    @property
    def source(self) -> Tensor:
        """The operand that holds the input, which two operators do not put first."""
        return self.inputs[{"SPLIT": 1, "TRANSPOSE_CONV": 2}.get(self.name, 0)]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def macs(self) -> int:
        if self.name == "BATCH_MATMUL":
            return self.output.size * self.source.shape[-2 if self.options.get("adj_x") else -1]
        if self.name in ("SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"):
            matrices = sum(t.size for t in self.inputs if t.data is not None and len(t.shape) == 2)
            return matrices * self.output.size // self.output.shape[-1]
        if self.name not in CHANNEL_AXIS:
            return 0
        weights = self.inputs[1]
        if self.name == "TRANSPOSE_CONV":
            return self.source.size * weights.size // weights.shape[3]
        return self.output.size * weights.size // weights.shape[CHANNEL_AXIS[self.name]]


@dataclass(frozen=True, eq=False)
class Graph:
    """Several inputs lie end to end in one flat window, in the file's order, and so do several outputs."""

    operators: tuple[Operator, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    notes: tuple[str, ...] = ()  # edges that were stripped and chains that were folded
    # The file's own inputs and outputs, which are float32 or uint8 where an edge was stripped.
    outer_inputs: tuple[Tensor, ...] = ()
    outer_outputs: tuple[Tensor, ...] = ()
    # Why hil cannot generate its code, as a cause and a cure. The operators are then unchecked.
    refusal: tuple[str, str] | None = None

    @property
    def input_size(self) -> int:
        return sum(tensor.size for tensor in self.inputs)

    @property
    def output_size(self) -> int:
        return sum(tensor.size for tensor in self.outputs)

    @property
    def input_dtype(self) -> str:
        """The type of all inputs: the reader refuses a mixture. The same is true of outputs."""
        return self.inputs[0].dtype

    @property
    def output_dtype(self) -> str:
        return self.outputs[0].dtype

    @property
    def input_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.inputs)

    @property
    def output_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.outputs)

    @property
    def state(self) -> tuple[Tensor, ...]:
        """With any of these, a window's outputs depend on all the windows before it."""
        return tuple(tensor for tensor in self.tensors if tensor.is_state)

    @property
    def state_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.state)

    @property
    def macs(self) -> int:
        return sum(operator.macs for operator in self.operators)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """Every tensor once, in order of first use."""
        used = [tensor for op in self.operators for tensor in (*op.inputs, *op.outputs)]
        return tuple({tensor.index: tensor for tensor in (*self.inputs, *used)}.values())


def input_starts(inputs: Sequence[Tensor]) -> list[int]:
    """Where each input's values begin in a flat window."""
    return [0, *accumulate(tensor.size for tensor in inputs[:-1])]
