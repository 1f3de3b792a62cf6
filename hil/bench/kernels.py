"""The kernels that can be timed, and how each signature is called."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hil.bench.options import DenseRounding
from hil.bench.problems import Problem, custom_problem, float_problem, int8_problem, real_constants
from hil.bench.shapes import Family, Shape
from hil.model.arithmetic import fused_range
from hil.model.graph import Operator
from hil.model.operators import UNITS, weighted
from hil.model.operators.dense_smlad import smlad_call
from hil.model.operators.tuned import tuned_call
from hil.model.operators.unit import Array, Call, KernelTarget, Scratch, Struct, Value, context

# Only built-in kernels have the first four: "usual" and "tuned" are called as a model's code calls them.
# For the others, firmware/bench declares hil_<signature>_kernel_t.
Signature = Literal[
    "float", "smlad", "usual", "tuned", "dense", "fully_connected", "dot", "conv", "depthwise", "custom"
]

_FAMILIES: dict[Signature, Family] = {
    "dot": "dot",
    "conv": "conv",
    "depthwise": "depthwise",
    "custom": "custom",
}
_SCRATCH_AN_INPUT = 4  # bytes that a user's kernel gets, unless it has a size function
_LIKE_CMSIS_NN = ("fully_connected", "conv", "depthwise")


@dataclass(frozen=True)
class Kernel:
    name: str
    signature: Signature
    function: str
    dsp: Literal["needed", "if there", "off"] = "if there"
    files: tuple[Path, ...] = ()  # a user's: its own, then those that it calls into
    helpers: frozenset[str] = frozenset()  # which of "setup", "check" and "macs" a custom kernel has
    assembly: frozenset[str] = frozenset()  # the functions of those files that are not C
    own_family: Family | None = None  # if the signature does not tell it
    has_size_function: bool = False  # those files define FUNCTION_get_buffer_size

    @property
    def family(self) -> Family:
        return self.own_family or _FAMILIES.get(self.signature, "dense")

    def helper(self, role: str) -> str:
        return f"{role}_{self.function.removeprefix('bench_')}"

    def problem(self, shape: Shape, rounding: DenseRounding) -> Problem:
        if self.signature == "custom":
            return custom_problem()
        if self.signature == "float":
            return float_problem(shape, rounding)
        return int8_problem(self.family, shape, rounding)


BUILT_IN = (
    Kernel("fc-float", "float", "hil_plain_dense_float"),
    Kernel("fc-c", "dense", "hil_plain_dense"),
    Kernel("fc-cmsis-nn-no-dsp", "fully_connected", "arm_fully_connected_per_channel_s8", "off"),
    Kernel("fc-cmsis-nn", "fully_connected", "arm_fully_connected_per_channel_s8"),
    Kernel("fc-smlad", "smlad", "hil_dense_smlad_row", "needed"),
    Kernel("fc-hil", "tuned", "hil_tuned_dense", "needed"),
    Kernel("dot-c", "dot", "hil_plain_dot"),
    Kernel("dot-smlad", "dot", "hil_smlad_dot", "needed"),
    Kernel("conv-c", "conv", "hil_plain_conv"),
    Kernel("conv-cmsis-nn", "conv", "arm_convolve_wrapper_s8"),
    Kernel("conv-hil", "tuned", "hil_tuned_conv", "needed", own_family="conv"),
    Kernel("depthwise-c", "depthwise", "hil_plain_depthwise"),
    Kernel("depthwise-cmsis-nn", "depthwise", "arm_depthwise_conv_wrapper_s8"),
    Kernel("depthwise-hil", "tuned", "hil_tuned_depthwise", "needed", own_family="depthwise"),
    Kernel("depthwise-s2-cmsis-nn", "usual", "arm_depthwise_conv_wrapper_s8", own_family="depthwise-s2"),
    Kernel("depthwise-s2-hil", "tuned", "hil_tuned_depthwise", "needed", own_family="depthwise-s2"),
    Kernel("add-cmsis-nn", "usual", "arm_elementwise_add_s8", own_family="add"),
    Kernel("add-hil", "tuned", "hil_tuned_add", own_family="add"),
    Kernel("average-pool-cmsis-nn", "usual", "arm_avgpool_s8", own_family="average-pool"),
    Kernel("average-pool-hil", "tuned", "hil_tuned_average_pool", "needed", own_family="average-pool"),
    Kernel("max-pool-cmsis-nn", "usual", "arm_max_pool_s8", own_family="max-pool"),
    Kernel("max-pool-hil", "tuned", "hil_tuned_max_pool", "needed", own_family="max-pool"),
)
PLAIN_C: dict[Family, str] = {"dense": "fc-c", "dot": "dot-c", "conv": "conv-c", "depthwise": "depthwise-c"}


def arguments_for(kernel: Kernel, problem: Problem, target: KernelTarget) -> dict[str, Value] | None:
    """Returns the call's arguments, or None if `--kernels hil` would use another kernel for this layer."""
    op = problem.op
    if kernel.signature == "dot":
        second = problem.inputs.shape[1] // 2
        return {"a": "HIL_ARENA", "b": f"HIL_ARENA + {second}", "length": problem.shape[0]}
    if op is None:
        return {}
    if kernel.signature == "smlad":
        return dict(smlad_call(op).arguments)
    if kernel.signature == "usual":
        return dict(UNITS[op.name].lower(op, target)[0].arguments)
    if kernel.signature == "tuned":
        call = tuned_call(op, replace(target, tuned=True))
        return dict(call.arguments) if call and call.function == kernel.function else None
    if kernel.signature in ("float", "dense"):
        layer = _float_layer(op) if kernel.signature == "float" else _dense_layer(op)
        return {"layer": layer, "input": op.source, "output": op.output}
    return dict(_cmsis_nn_call(kernel, op, target).arguments)


def scratch_query_for(kernel: Kernel, problem: Problem, target: KernelTarget) -> Call | None:
    """The call that gives the kernel's scratch, if it is a user's with a size function, or another tree's."""
    is_users = kernel.has_size_function and kernel.signature in _LIKE_CMSIS_NN
    is_trees = target.asks_scratch and not kernel.files and kernel.function.startswith("arm_")
    if problem.op is None or not (is_users or is_trees):
        return None
    query = UNITS[problem.op.name].lower(problem.op, target)[0].scratch_query
    return replace(query, function=f"{kernel.function}_get_buffer_size") if query and is_users else query


def _float_layer(op: Operator) -> Struct:
    weights, bias = real_constants(op)
    fields: dict[str, Value] = {
        "weights": Array(weights, "HIL_WEIGHTS"),
        "bias": Array(bias, "HIL_QUANTIZATION"),
        "inputs": op.source.size,
        "outputs": op.output.size,
    }
    return Struct("hil_dense_float_t", fields)


def _dense_layer(op: Operator) -> Struct:
    multipliers, shifts = weighted.multipliers_of(op)
    lowest, highest = fused_range(op)
    fields: dict[str, Value] = {
        "weights": weighted.weights_of(op),
        "bias": weighted.bias_of(op),
        "multipliers": Array(multipliers, "HIL_QUANTIZATION"),
        "shifts": Array(shifts, "HIL_QUANTIZATION"),
        "inputs": op.source.size,
        "outputs": op.output.size,
        "input_offset": -op.source.zero_point,
        "output_offset": op.output.zero_point,
        "lowest": lowest,
        "highest": highest,
        "scratch": Scratch(_SCRATCH_AN_INPUT * op.source.size),
    }
    return Struct("hil_dense_t", fields)


def _cmsis_nn_call(kernel: Kernel, op: Operator, target: KernelTarget) -> Call:
    """Returns the call that generated code makes, but per channel even if there is only one."""
    (call,) = UNITS[op.name].lower(op, target)
    changes: dict[str, Value] = {"quantization": weighted.per_channel_quantization(op)}
    if kernel.files:
        weights = op.inputs[1]
        column = weights.size // weights.shape[0]
        changes["context"] = context(_SCRATCH_AN_INPUT * (column + -column % 4))
    return replace(call, arguments={**call.arguments, **changes})
