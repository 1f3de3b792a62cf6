"""The constants of hil_tuned_conv: the packed filters, and the lists that say where a window's inputs are."""

import math

import numpy as np
from numpy.typing import NDArray

from hil.model.arithmetic import Integers
from hil.model.graph import Operator, Shape
from hil.model.operators.convolution import window_of
from hil.model.operators.tuned.channels import Channels
from hil.model.operators.unit import Array, Call, KernelTarget, Scratch, Struct, Value
from hil.model.operators.window import LANES, Window, geometry, reaches_padding

TILE_PIXELS = 4
_STEP_BYTES = 16
_LEAST_STEPS = 2
_PIXELS_THAT_REPAY_A_COPY = 24  # of the filters to SRAM, even where flash has no wait states
_NONE = -1


def convolution_call(op: Operator, target: KernelTarget) -> Call | None:
    """For a convolution whose every filter reads all of the input's channels."""
    image, window, channels = op.source.shape, window_of(op), Channels.of(op, target)
    if channels is None or channels.weights.shape[1] != math.prod(window.kernel) * image[3]:
        return None
    if window.kernel == window.stride == (1, 1) and not reaches_padding(image, window):
        return pointwise_call(op, target, channels)
    return _call(op, target, channels, image, window)


def pointwise_call(op: Operator, target: KernelTarget, channels: Channels) -> Call | None:
    """Takes all pixels, or all rows of a dense layer, as one row of an image."""
    depth = channels.weights.shape[1]
    pixels = op.source.size // depth
    return _call(
        op, target, channels, (1, 1, pixels, depth), Window((1, 1), (1, 1), (1, 1), (0, 0), (1, pixels))
    )


def _call(
    op: Operator, target: KernelTarget, channels: Channels, image: Shape, window: Window
) -> Call | None:
    if math.prod(window.output) < TILE_PIXELS:
        return None
    y, x, channel = np.indices((*window.kernel, image[3])).reshape(3, -1)
    in_image = (y * window.dilation[0] * image[2] + x * window.dilation[1]) * image[3] + channel
    words, pairs = _words_and_pairs(np.asarray(channels.weights.any(axis=0)), in_image)
    steps = np.concatenate([(words[:, None] + np.array([0, 2, 1, 3])).reshape(-1, 2), pairs])
    packed = channels.pairs(steps, pairs_in_group=1)
    if packed is None:
        return None
    # One LDM takes the first weights and the biases, in the order of the registers.
    filters = channels.filters(packed.words[..., :1], packed.bias, packed.words[..., 1:], packed.rescaling)
    padded = reaches_padding(image, window)
    scratch = _STEP_BYTES * len(steps) + (TILE_PIXELS * len(in_image) if padded else 0)
    packed_bytes = filters["packed_bytes"]
    assert isinstance(packed_bytes, int)
    repays_copy = image[0] * math.prod(window.output) >= _PIXELS_THAT_REPAY_A_COPY
    copied = repays_copy and packed_bytes <= target.spare_bytes.get(op.index, 0)
    layer: dict[str, Value] = {
        "filters": filters | {"steps": len(steps)},
        "geometry": geometry(image, window),
        "in_image": _gather_list(in_image, words, pairs),
        "in_patch": _gather_list(np.arange(len(in_image)), words, pairs) if padded else None,
        "input_zero_point": op.source.zero_point,
        "copy_at": scratch if copied else 0,
    }
    if copied:
        scratch += packed_bytes
    arguments: dict[str, Value] = {"input": op.source, "output": op.output, "scratch": Scratch(scratch)}
    return Call("hil_tuned_conv", {"layer": Struct("hil_tuned_conv_t", layer), **arguments})


def _words_and_pairs(used: NDArray[np.bool_], offsets: Integers) -> tuple[Integers, Integers]:
    """Splits a window's used inputs into the first of each four neighbours, and the rest in pairs."""
    words, singles, index = [], [], 0
    while index < len(used):
        last = index + LANES - 1
        if last < len(used) and used[index : last + 1].all() and offsets[last] - offsets[index] == LANES - 1:
            words.append(index)
            index += LANES
            continue
        if used[index]:
            singles.append(index)
        index += 1
    while len(singles) % 2 or 2 * len(words) + len(singles) // 2 < _LEAST_STEPS:
        singles.append(_NONE)
    return np.array(words, np.int64), np.array(singles, np.int64).reshape(-1, 2)


def _gather_list(offsets: Integers, words: Integers, pairs: Integers) -> Array:
    singles = offsets[np.maximum(pairs.ravel(), 0)]
    return Array(
        np.concatenate([offsets[words], [-1], singles, [-1, -1]]).astype(np.int32), "HIL_QUANTIZATION"
    )
