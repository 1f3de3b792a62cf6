"""The sizes on which kernels are timed. A shape suits each family that has as many axes."""

import math
import re
from typing import Literal

from hil.errors import InputError

Shape = tuple[int, ...]
Family = Literal[
    "dense", "dot", "conv", "depthwise", "depthwise-s2", "add", "average-pool", "max-pool", "custom"
]

_WINDOW_AXES = ("height", "width", "channels", "kernel")

AXES: dict[Family, tuple[str, ...]] = {
    "dense": ("inputs", "outputs"),
    "dot": ("length",),
    "conv": ("height", "width", "channels", "kernel", "filters"),
    "depthwise": _WINDOW_AXES,
    "depthwise-s2": _WINDOW_AXES,
    "add": ("length",),
    "average-pool": _WINDOW_AXES,
    "max-pool": _WINDOW_AXES,
    "custom": (),
}

# Each family has sizes that fill whole words and sizes that leave every loop a remainder.
SWEEP: tuple[Shape, ...] = (
    *((4, 4), (7, 3), (64, 16), (127, 31), (640, 128)),
    *((7,), (64,), (1021,)),
    *((7, 5, 3, 3, 5), (8, 8, 8, 3, 8), (8, 8, 16, 1, 16)),
    *((7, 5, 3, 3), (8, 8, 16, 3), (8, 8, 8, 5)),
)

MAX_SIZE = 16_384  # beyond it, a sum of extreme values may not fit 32 bits
MAX_VALUES = 2**21  # of weights, inputs or outputs: the flash of the largest chip
MAX_MACS = 20_000_000


def family_of(shape: Shape) -> Family:
    """The first family that the shape suits."""
    return next(family for family in AXES if suits(shape, family))


def suits(shape: Shape, family: Family) -> bool:
    return len(shape) == len(AXES[family])


def macs_of(shape: Shape) -> int:
    """Counts the multiply-accumulates.

    A convolution's kernel is square, and its output is as high and as wide as its input.
    """
    return math.prod(shape) * (shape[3] if len(shape) > 3 else 1)


def parse_shape(text: str) -> Shape:
    sizes = re.split("[x,]", text.strip("[]").replace(" ", ""))
    known = any(len(axes) == len(sizes) for axes in AXES.values())
    if not known or not all(re.fullmatch("[1-9][0-9]{0,8}", size) for size in sizes):
        firsts = {axes: family_of((1,) * len(axes)) for axes in AXES.values() if axes}
        forms = ", ".join(f"{'x'.join(axes).upper()} ({family})" for axes, family in firsts.items())
        raise InputError(f"{text!r} is not a shape.", f"Give positive numbers: {forms.replace('X', 'x')}.")
    shape = tuple(map(int, sizes))
    places = math.prod(shape[:2]) if len(shape) > 3 else 1
    depth = shape[2] * shape[3] ** 2 if len(shape) == 5 else 1
    values = max(macs_of(shape) // places, places * max(shape[2:3] + shape[4:], default=1))
    if max(*shape, depth) > MAX_SIZE or values > MAX_VALUES or macs_of(shape) > MAX_MACS:
        raise InputError(
            f"The shape {text} is too large.",
            f"The limits are {MAX_SIZE:,} for a size or a filter's weights, "
            f"{MAX_VALUES:,} values per tensor, "
            f"and {MAX_MACS:,} multiply-accumulates.",
        )
    return shape
