"""A window over an image, as the hil_geometry_t of firmware/kernels/tuned/tuned.h."""

from hil.model.graph import Shape
from hil.model.operators.unit import Value
from hil.model.operators.window import Window

LANES = 4  # channels in a word


def geometry(image: Shape, window: Window) -> dict[str, Value]:
    """`image` is batch, height, width, channels."""
    names = ("inputs", "outputs", "taps", "stride", "dilation", "padding")
    axes = zip(
        image[1:3], window.output, window.kernel, window.stride, window.dilation, window.padding, strict=True
    )
    y, x = (dict(zip(names, axis, strict=True)) for axis in axes)
    return {"batches": image[0], "y": y, "x": x, "channels": image[3]}


def reaches_padding(image: Shape, window: Window) -> bool:
    axes = zip(image[1:3], window.output, window.kernel, window.stride, window.dilation, strict=True)
    past_the_end = (
        (outputs - 1) * stride + (taps - 1) * step >= size for size, outputs, taps, stride, step in axes
    )
    return any(window.padding) or any(past_the_end)
