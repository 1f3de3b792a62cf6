"""The geometry of a window that slides over an image. Every pair is (height, width)."""

from dataclasses import dataclass
from typing import Self

from hil.model.graph import Operator, Shape
from hil.model.operators.unit import Value, require

_MAX_SIZE = 2**15 - 1  # CMSIS-NN keeps coordinates in 16 bits


@dataclass(frozen=True)
class Window:
    kernel: Shape
    stride: Shape
    dilation: Shape
    padding: Shape  # before the image; what comes after it follows from the size of the output
    output: Shape

    @classmethod
    def of(cls, op: Operator, image: Shape, kernel: Shape) -> Self:
        """`image` is batch, height, width, channels."""
        options = op.options
        stride = options["stride_h"], options["stride_w"]
        dilation = options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)
        require(len(image) == 4 and len(kernel) == 2, "its tensors do not have four axes")
        reach = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
        require(
            all(0 < size <= _MAX_SIZE for size in (*image, *kernel, *reach, *stride, *dilation)),
            f"its sizes, strides and dilations must be 1 to {_MAX_SIZE:,}",
        )
        output, padding = [], []
        margins = options.get("margins", ((0, 0), (0, 0)))  # of a PAD that was folded into the operator
        for inner, margin, span, step in zip(image[1:3], margins, reach, stride, strict=True):
            size = inner + sum(margin)
            output.append((size - (1 if options["padding"] == "SAME" else span)) // step + 1)
            padding.append(margin[0] + max((output[-1] - 1) * step + span - size, 0) // 2)
        return cls(kernel, stride, dilation, tuple(padding), tuple(output))

    def fields(self, *names: str) -> dict[str, Value]:
        """These pairs as cmsis_nn_tile fields."""
        return {name: dict(zip("hw", getattr(self, name), strict=True)) for name in names}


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
