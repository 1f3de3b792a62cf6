"""`--kernels hil`: which layers the kernels of firmware/kernels/tuned take, and their packed constants.

A layer keeps its usual kernel unless ours is exact for every input.
"""

from collections.abc import Callable

from hil.model.graph import Operator
from hil.model.operators.tuned.add import add_call
from hil.model.operators.tuned.convolution import convolution_call
from hil.model.operators.tuned.dense import dense_call
from hil.model.operators.tuned.depthwise import depthwise_call
from hil.model.operators.tuned.pooling import pooling_call
from hil.model.operators.unit import Call, KernelTarget

_Chooser = Callable[[Operator, KernelTarget], Call | None]

_ON_ANY_CORE: dict[str, _Chooser] = {"ADD": add_call, "SUB": add_call}
_WITH_DSP: dict[str, _Chooser] = _ON_ANY_CORE | {
    "CONV_2D": convolution_call,
    "DEPTHWISE_CONV_2D": depthwise_call,
    "FULLY_CONNECTED": dense_call,
    "AVERAGE_POOL_2D": pooling_call,
    "MAX_POOL_2D": pooling_call,
}


def tuned_call(op: Operator, target: KernelTarget) -> Call | None:
    """Returns the call of our kernel, if one applies. The operator's unit must have accepted it."""
    choose = (_WITH_DSP if target.dsp else _ON_ANY_CORE).get(op.name)
    if not target.tuned or choose is None or {op.source.dtype, op.output.dtype} != {"int8"}:
        return None
    return choose(op, target)
