"""Constants and statements as C text."""

import textwrap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model import levels
from hil.model.graph import Graph, input_starts
from hil.model.operators.unit import Array
from hil.model.quantize import InputQuantizer

WIDTH = 110
INDENT = "    "

_VALUES_PER_LINE = {"int8": 16, "int16": 12, "int32": 8, "int64": 6, "float32": 6, "float64": 4}


def c_type(values: NDArray[Any]) -> str:
    return levels.c_type(values.dtype)


def c_float(value: float) -> str:
    """Writes a float32 with nine digits, which is exact."""
    if np.isnan(value):
        return '__builtin_nanf("")'
    if np.isinf(value):
        return "__builtin_inff()" if value > 0 else "-__builtin_inff()"
    return f"{value:#.9g}f"


def define_array(name: str, array: Array) -> str:
    values = array.values
    # Without the L, GCC's -fsingle-precision-constant would round a float64 to float32.
    form = "{}L" if values.dtype == np.float64 else "{}"
    words = list(map(c_float if values.dtype == np.float32 else form.format, values.ravel().tolist()))
    head = f"{array.section} static const {c_type(values)} {name}[{values.size}] = {{"
    step = _VALUES_PER_LINE[values.dtype.name]
    rows = (f"{INDENT}{', '.join(words[at : at + step])}," for at in range(0, len(words), step))
    return "\n".join([head, *rows, "};"])


def wrap(statement: str, depth: int = 1) -> str:
    """Breaks a long statement after its commas."""
    glue = "\N{NO-BREAK SPACE}"
    glued = statement.replace(" ", glue).replace(f",{glue}", ", ")
    lines = textwrap.wrap(
        glued,
        WIDTH,
        initial_indent=INDENT * depth,
        subsequent_indent=INDENT * (depth + 1),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace(glue, " ")


def define_quantizers(name: str, graph: Graph, quantizer: InputQuantizer) -> str:
    """Defines `name`, an array with a hil_quantizer_t for each input, for firmware/kernels/quantize.c."""
    normalization = {
        field: values
        for field, values in (("mean", quantizer.mean), ("deviation", quantizer.deviation))
        if values is not None
    }
    lines = [
        define_array(f"{name}_{field}", Array(np.asarray(values, np.float32), "HIL_QUANTIZATION"))
        for field, values in normalization.items()
    ]
    lines.append(f"static const hil_quantizer_t {name}[] = {{")
    for tensor, start in zip(graph.inputs, input_starts(graph.inputs), strict=True):
        fields = [
            f".count = {tensor.size}",
            f".scale = {c_float(float(quantizer.scale[start]))}",
            f".zero_point = {quantizer.zero_point[start]}",
            f".ties = HIL_TIES_{quantizer.ties.upper()}",
            *(f".{field} = &{name}_{field}[{start}]" for field in normalization),
        ]
        lines.append(wrap(f"{{{', '.join(fields)}}},"))
    return "\n".join([*lines, "};"])
