"""Chooses among our three kernels for a dense layer, and lays out the constants of hil_tuned_dense."""

import math

import numpy as np

from hil.model.graph import Operator
from hil.model.operators.dense_smlad import smlad_call
from hil.model.operators.tuned.channels import Channels
from hil.model.operators.tuned.convolution import pointwise_call
from hil.model.operators.unit import Call, KernelTarget, Struct, Value
from hil.model.operators.window import LANES

_GROUP = 8  # outputs that are summed together


def dense_call(op: Operator, target: KernelTarget) -> Call:
    """fc-smlad takes any layer. The other two are faster where they apply."""
    channels = None if target.smlad else Channels.of(op, target)
    if channels is None:
        return smlad_call(op)
    return pointwise_call(op, target, channels) or _by_rows(op, channels) or smlad_call(op)


def _by_rows(op: Operator, channels: Channels) -> Call | None:
    units, depth = channels.weights.shape
    # Cycles for one row. fc-smlad has no whole groups to fill, but first widens the inputs.
    cycles = math.ceil(len(channels.computed) / _GROUP) * (10.25 * depth + 110)
    if depth % LANES or cycles > units * (1.3 * depth + 15) + 2 * depth + 60:
        return None
    steps = np.arange(depth).reshape(-1, 2, 2).swapaxes(1, 2).reshape(-1, 2)
    filters = channels.filters(steps, pairs_in_group=_GROUP // 2)
    if filters is None:
        return None
    arguments: dict[str, Value] = {
        "filters": Struct("hil_filters_t", filters | {"steps": depth // LANES}),
        "rows": op.source.size // depth,
        "input": op.source,
        "output": op.output,
    }
    return Call("hil_tuned_dense", arguments)
