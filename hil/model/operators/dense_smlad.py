"""The constants of firmware/kernels/dense_smlad.S, which explains their use."""

import numpy as np
from numpy.typing import NDArray

from hil.model.arithmetic import fused_range
from hil.model.graph import Operator
from hil.model.operators import weighted
from hil.model.operators.unit import Array, Call, Scratch, Struct, Value

_WORD = 4  # weights in one
_GROUP = 4  # outputs that are summed together


def smlad_call(op: Operator) -> Call:
    """Returns the call for a FULLY_CONNECTED, per channel or per tensor."""
    units, depth = op.inputs[1].shape
    words = np.pad(weighted.weights_of(op).values, ((0, 0), (0, -depth % _WORD))).reshape(units, -1, _WORD)
    multipliers, shifts = weighted.multipliers_of(op)
    bias = _folded_bias(words, weighted.bias_values(op), -op.source.zero_point)
    low, high = fused_range(op)
    layer: dict[str, Value] = {
        "weights": Array(_interleaved(words), "HIL_WEIGHTS"),
        "channels": Array(np.stack([bias, multipliers, -shifts], axis=1), "HIL_QUANTIZATION"),
        "inputs": depth,
        "output_offset": op.output.zero_point,
        "lowest": _in_every_byte(low),
        "highest": _in_every_byte(high),
        "outputs": units,
        "rows": op.source.size // depth,
    }
    arguments = {"input": op.source, "output": op.output}
    scratch = Scratch(words[0].size * np.dtype(np.int16).itemsize)
    return Call(
        "hil_dense_smlad", {"layer": Struct("hil_dense_smlad_t", layer), **arguments, "scratch": scratch}
    )


def _interleaved(words: NDArray[np.int8]) -> NDArray[np.int8]:
    """Within a group of outputs: a word of each, last output first, and then the next word of each."""
    groups = (words[first : first + _GROUP] for first in range(0, len(words), _GROUP))
    return np.concatenate([group[::-1].swapaxes(0, 1).ravel() for group in groups])


def _folded_bias(words: NDArray[np.int8], bias: NDArray[np.int32], input_offset: int) -> NDArray[np.int32]:
    """With the input offset's share of each sum, and minus the products of neighbouring weights."""
    wide = words.astype(np.int64)
    neighbours = (wide[..., 0::2] * wide[..., 1::2]).sum(axis=(1, 2))
    folded = bias + input_offset * wide.sum(axis=(1, 2)) - neighbours
    return np.asarray(folded).astype(np.int32)  # wraps, as the kernel's sums do


def _in_every_byte(level: int) -> str:
    return f"0x{f'{level & 0xFF:02X}' * _WORD}u"
