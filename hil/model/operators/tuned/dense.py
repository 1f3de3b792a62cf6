"""Chooses among our three kernels for a dense layer, and lays out the constants of hil_tuned_dense."""

import math

import numpy as np

from hil.model.graph import Operator
from hil.model.operators.dense_smlad import smlad_call
from hil.model.operators.tuned.channels import Channels
from hil.model.operators.tuned.convolution import pointwise_call
from hil.model.operators.unit import Call, KernelTarget, Scratch, Struct, Value
from hil.model.operators.window import LANES

_GROUP = 8  # outputs that are summed together


def dense_call(op: Operator, target: KernelTarget) -> Call:
    """fc-smlad takes any layer. The other two are faster where they apply."""
    channels = None if target.smlad else Channels.of(op, target)
    if channels is None:
        return smlad_call(op)
    return pointwise_call(op, target, channels) or _by_rows(op, target, channels) or smlad_call(op)


def _by_rows(op: Operator, target: KernelTarget, channels: Channels) -> Call | None:
    units, depth = channels.weights.shape
    # Cycles for one row, fitted to `hil bench`. fc-smlad has no whole groups to fill.
    cycles = math.ceil(len(channels.computed) / _GROUP) * (9.25 * depth + 135) + 1.6 * depth + 160
    if depth % LANES or cycles > units * (1.24 * depth + 22) + 2.3 * depth + 75:
        return None
    even_then_odd = np.arange(depth).reshape(-1, 2, 2).swapaxes(1, 2).reshape(-1, 2)
    pairs = channels.pairs(even_then_odd, pairs_in_group=_GROUP // 2)
    if pairs is None:
        return None
    words = pairs.words.reshape(*pairs.words.shape[:2], -1, 2).swapaxes(1, 2)  # by group, step and pair
    lower, bias = channels.weights[pairs.channels[..., 1]], pairs.bias.copy()
    bias[..., 1] -= (lower[..., ::2] * lower[..., 1::2]).sum(axis=-1)  # Winograd's identity adds this sum

    layer: dict[str, Value] = {"rows": op.source.size // depth}
    scratch = None
    if _share_rescaling(channels):
        filters = channels.filters(bias, words)
        if 2 * depth <= target.spare_bytes.get(op.index, 0):
            scratch = Scratch(2 * depth)
        layer["rescaling"] = tuple(channels.rescaling[0].tolist())
        layer["row"] = "hil_dense_by_tensor_widened" if scratch else "hil_dense_by_tensor"
    else:
        filters = channels.filters(bias, words, pairs.rescaling)
        layer["row"] = "hil_dense_by_channel_with_ties" if channels.negative_ties else "hil_dense_by_channel"
    arguments: dict[str, Value] = {
        "layer": Struct("hil_tuned_dense_t", {"filters": filters | {"steps": depth // LANES}, **layer}),
        "input": op.source,
        "output": op.output,
        "scratch": scratch,
    }
    return Call("hil_tuned_dense", arguments)


def _share_rescaling(channels: Channels) -> bool:
    """Whether hil_dense_by_tensor can take them."""
    whole_groups = channels.varies.all() and len(channels.varies) % _GROUP == 0
    alike = (channels.rescaling == channels.rescaling[0]).all()
    return bool(whole_groups and alike and not channels.negative_ties)
