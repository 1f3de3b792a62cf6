"""What an operator's unit provides: the shape of its output, and the kernel calls that compute it."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from numpy.typing import NDArray

from hil.model.arithmetic import Reference, quantize_multiplier
from hil.model.graph import Operator, Shape, Tensor
from hil.model.levels import level_range
from hil.spec import Rounding

MAX_WIDE_SHIFT = 7

_WITHOUT_STATUS = ("arm_softmax_s8", "arm_softmax_s8_s16")


@dataclass(frozen=True)
class KernelTarget:
    functions: frozenset[str]  # all that the CMSIS-NN tree declares
    dsp: bool
    reference: Reference = "desktop"
    smlad: bool = False  # dense layers use fc-smlad, which needs `dsp`
    tuned: bool = False  # layers use the kernels of operators/tuned where they can
    rounding: Rounding = "double"  # that of the build, which those kernels' constants must follow
    # By operator: the bytes of the arena that are unused while it runs, which a kernel may take for speed.
    spare_bytes: Mapping[int, int] = field(default_factory=dict, hash=False)
    # The default tree's needs for scratch are known. With other kernels, the code first has `asks_scratch`,
    # and is generated again if their answers, in bytes by operator, differ.
    asks_scratch: bool = False
    scratch_answers: Mapping[int, int] = field(default_factory=dict, hash=False)

    def rounds_once(self, op: Operator) -> bool:
        return self.rounding == "single" or (
            self.rounding == "single-in-dense" and op.name == "FULLY_CONNECTED"
        )

    def context(self, op: Operator, usual_bytes: int = 0) -> "Struct":
        """The cmsis_nn_context of a kernel that has a function to ask for its scratch."""
        return context(self.scratch_answers.get(op.index, usual_bytes))


@dataclass(frozen=True, eq=False)
class Array:
    """Constants in flash. The section decides where the size report counts them."""

    values: NDArray[Any]
    section: Literal["HIL_WEIGHTS", "HIL_QUANTIZATION"]
    writable_pointer: bool = False  # CMSIS-NN leaves const off some pointers that it only reads

    @property
    def key(self) -> Hashable:
        """Equal arrays are stored once: each step of an unrolled recurrent layer has the same weights."""
        return self.section, self.values.dtype.name, hashlib.sha256(self.values.tobytes()).digest()


@dataclass(frozen=True)
class Struct:
    """A constant structure, passed by address."""

    type: str
    fields: Mapping[str, "Value"]


@dataclass(frozen=True)
class Part:
    """A pointer into a tensor."""

    tensor: Tensor
    start: int


@dataclass(frozen=True)
class Scratch:
    """Arena memory that lasts for one layer, aligned to a word."""

    size: int
    start: int = 0  # within the layer's scratch, if it has several parts


# A str is a C expression of ours; None is NULL; a mapping or tuple is a nested initializer.
Value = (
    int | str | None | Tensor | Part | Array | Struct | Scratch | Mapping[str, "Value"] | tuple["Value", ...]
)


@dataclass(frozen=True)
class Call:
    function: str
    arguments: Mapping[str, Value]  # in order; each name is given to the constant that it needs
    worker: str | None = None  # the kernel that `function` picks, if it is a wrapper
    scratch_query: "Call | None" = None  # the kernel's *_get_buffer_size

    @property
    def returns_status(self) -> bool:
        return self.function.startswith("arm_") and self.function not in _WITHOUT_STATUS

    def asking(self, function: str, *names: str) -> "Call":
        """The same call, whose scratch is the result of `function` on these of its arguments."""
        return replace(self, scratch_query=Call(function, {name: self.arguments[name] for name in names}))


@dataclass(frozen=True)
class Unit:
    """The code for one kind of operator.

    Both functions call require() on what they cannot do. No calls means that the output is the input.
    """

    output_shape: Callable[[Operator], Shape]
    lower: Callable[[Operator, KernelTarget], list[Call]]
    types: tuple[str, ...] = ("int8",)  # that its output may have


class UnsupportedError(Exception):
    """Why one operator cannot be run. The reader gathers these into one InputError."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise UnsupportedError(otherwise)


def require_levels(tensor: Tensor, types: Sequence[str]) -> None:
    require(tensor.dtype in types, f"tensor {tensor.index} is {tensor.dtype}, not {' or '.join(types)}")
    require(tensor.size > 0, f"tensor {tensor.index} is empty")
    low, high = level_range(tensor.dtype)
    # The converter gives scale 0 to int16 zeros, such as a recurrent layer's first state.
    has_scale = len(tensor.scales) == 1 and (tensor.scale > 0 or tensor.data is not None)
    require(
        has_scale and low <= tensor.zero_point <= high,
        f"tensor {tensor.index} needs one positive scale and an {tensor.dtype} zero point",
    )


def require_operands(op: Operator, *tensors: Tensor) -> None:
    """For arithmetic: the tensors have the output's type, and int16 is symmetric, as its kernels assume."""
    for tensor in (*tensors, op.output):
        require_levels(tensor, (op.output.dtype,))
        require(
            tensor.dtype == "int8" or tensor.zero_point == 0,
            f"tensor {tensor.index} is {tensor.dtype} with a zero point other than 0",
        )


def typed(function: str, tensor: Tensor) -> str:
    """The name of one of our kernels for the tensor's type."""
    return function if tensor.dtype == "int8" else f"{function}_s16"


def suffix(tensor: Tensor) -> str:
    """How CMSIS-NN's names end for the tensor's type."""
    return f"s{8 * tensor.item_bytes}"


def integers(tensor: Tensor) -> list[int]:
    """An operand that lists axes or sizes."""
    require(
        tensor.data is not None and tensor.dtype in ("int32", "int64") and tensor.size <= 64,
        f"tensor {tensor.index} must be a short, constant list of integers",
    )
    return [int(value) for value in tensor.values.flat]


def rescaling(real: float, value_bits: int = 9) -> tuple[int, int]:
    """A multiplier and a shift for values of up to that many bits."""
    multiplier, shift = quantize_multiplier(real)
    require(shift <= 31 - value_bits, "its scales are so far apart that rescaling overflows")
    return multiplier, shift


def wide_rescaling(real: float) -> tuple[int, int]:
    """A multiplier and a shift for the 64-bit sums of an int16 layer."""
    return rescaling(real, 31 - MAX_WIDE_SHIFT)


def rescale_struct(rescale: tuple[int, int]) -> Struct:
    return Struct("cmsis_nn_per_tensor_quant_params", {"multiplier": rescale[0], "shift": rescale[1]})


def same_shape(op: Operator) -> Shape:
    return op.inputs[0].shape


def dims(n: int, h: int, w: int, c: int) -> Struct:
    return Struct("cmsis_nn_dims", {"n": n, "h": h, "w": w, "c": c})


def context(scratch_bytes: int = 0) -> Struct:
    return Struct(
        "cmsis_nn_context", {"buf": Scratch(scratch_bytes) if scratch_bytes else None, "size": scratch_bytes}
    )


def margins(tensor: Tensor) -> list[tuple[int, int]]:
    """An operand that lists what to pad or crop before and after each axis."""
    sizes = integers(tensor)
    require(all(size >= 0 for size in sizes), f"tensor {tensor.index} has a negative padding")
    return list(zip(sizes[::2], sizes[1::2], strict=True))
