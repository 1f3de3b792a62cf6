"""The constants of hil_tuned_average_pool and hil_tuned_max_pool."""

import math

from hil.model.arithmetic import fused_range
from hil.model.graph import Operator
from hil.model.operators.pooling import pooling_window
from hil.model.operators.unit import Call, KernelTarget, Struct
from hil.model.operators.window import LANES, geometry

_MOST_AVERAGED = 256  # values whose sum fits 16 bits


def pooling_call(op: Operator, target: KernelTarget) -> Call | None:
    image, window, averages = op.source.shape, pooling_window(op), op.name == "AVERAGE_POOL_2D"
    if image[3] < LANES or (averages and math.prod(window.kernel) > _MOST_AVERAGED):
        return None
    layer = Struct("hil_tuned_pool_t", {"geometry": geometry(image, window), "activation": fused_range(op)})
    function = "hil_tuned_average_pool" if averages else "hil_tuned_max_pool"
    return Call(function, {"layer": layer, "input": op.source, "output": op.output})
