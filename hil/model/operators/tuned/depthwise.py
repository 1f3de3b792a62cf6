"""The constants of hil_tuned_depthwise, and the size of its strips."""

import math

import numpy as np

from hil.model.graph import Operator
from hil.model.operators.convolution import window_of
from hil.model.operators.tuned.channels import SUM_SCALE, Channels
from hil.model.operators.tuned.convolution import convolution_call
from hil.model.operators.unit import Array, Call, KernelTarget, Scratch, Struct, Value
from hil.model.operators.window import LANES, geometry

_TAPS = 3
_STRIP_COLUMNS = 8  # of inputs
_MOST_ROWS = 18  # of inputs in a strip. More would save few cycles, and cost scratch
_ROW_BYTES = 64


def depthwise_call(op: Operator, target: KernelTarget) -> Call | None:
    image, window = op.source.shape, window_of(op)
    if image[3] == 1:  # then it is an ordinary convolution
        return convolution_call(op, target)
    if (window.kernel, window.dilation) != ((_TAPS, _TAPS), (1, 1)) or window.stride not in ((1, 1), (2, 2)):
        return None
    channels = Channels.of(op, target)
    if channels is None or image[3] < LANES or op.output.shape[3] != image[3]:
        return None
    (height, width), stride = window.output, window.stride[0]
    strip_width, most_rows = ((size - _TAPS) // stride + 1 for size in (_STRIP_COLUMNS, _MOST_ROWS))
    strip_rows = math.ceil(height / math.ceil(height / most_rows))
    layer: dict[str, Value] = {
        "packed": _packed(channels),
        "geometry": geometry(image, window),
        "whole_strip": f"hil_strip_{stride}_{strip_width}" if width > strip_width else None,
        "last_strip": f"hil_strip_{stride}_{(width - 1) % strip_width + 1}",
        "strip_rows": strip_rows,
        "input_zero_point": op.source.zero_point,
        "negative_ties": int(channels.negative_ties),
        "activation": channels.activation,
    }
    scratch = Scratch(_ROW_BYTES * ((strip_rows - 1) * stride + _TAPS))
    arguments: dict[str, Value] = {"input": op.source, "output": op.output, "scratch": scratch}
    return Call("hil_tuned_depthwise", {"layer": Struct("hil_tuned_depthwise_t", layer), **arguments})


def _packed(channels: Channels) -> Array:
    """For each channel: the rescaling, a word with the bytes w0, w1, w1, w2 for each row, and the bias."""
    rows = channels.weights.reshape(-1, _TAPS, _TAPS)[..., [0, 1, 1, 2]]
    # The kernel takes the even bytes as one pair of weights, and the odd bytes as the other.
    words = np.ascontiguousarray(rows, np.int8).view("<i4")[..., 0]
    packed = np.column_stack([channels.rescaling, words, SUM_SCALE * channels.bias])
    return Array(packed.astype(np.int32), "HIL_WEIGHTS")
