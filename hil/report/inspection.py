"""What `hil inspect` finds, as data. Its JSON holds these fields, and its text is made from them.

Scripts rely on the names: add to them, and never rename one.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model.fit import Footprint, footprint
from hil.model.graph import Graph, Operator, Tensor
from hil.model.levels import are_levels, at_the_ends
from hil.model.quantize import InputQuantizer
from hil.model.replay import has_exact_halves
from hil.report.fields import Fields, as_fields
from hil.target.board import Board, known_boards

FORMAT = 1
_WORST_POSITIONS = 5
_PAIRS = {
    "window": ("filter_height", "filter_width"),
    "stride": ("stride_h", "stride_w"),
    "dilation": ("dilation_h_factor", "dilation_w_factor"),
}


def inspection_fields(graph: Graph, windows: NDArray[Any] | None = None) -> Fields:
    """A model that hil cannot build has no sizes, boards or live RAM."""
    by_dsp = {} if graph.refusal else {dsp: footprint(graph, dsp=dsp) for dsp in (False, True)}
    live = by_dsp[True].live if by_dsp else {}
    boards = known_boards().values() if by_dsp else ()
    return as_fields(
        {
            "format": FORMAT,
            "error": None,
            "macs": graph.macs,
            "input_values": graph.input_size,
            "output_values": graph.output_size,
            "inputs": list(map(_edge_fields, graph.inputs, graph.outer_inputs)),
            "outputs": list(map(_edge_fields, graph.outputs, graph.outer_outputs)),
            "operators": [_operator_fields(op, live) for op in graph.operators],
            "tensors": [_tensor_fields(tensor) for tensor in graph.tensors if tensor.scales],
            "sizes": _size_fields(by_dsp) if by_dsp else None,
            "boards": [_board_fields(board, by_dsp[board.chip.has_dsp]) for board in boards],
            "saturation": None if windows is None else _saturation_fields(graph, windows),
            "notes": graph.notes,
            "warnings": list(_warnings(graph)),
        }
    )


def _edge_fields(inner: Tensor, outer: Tensor) -> dict[str, Any]:
    names = {"name": outer.name, "keras_name": outer.keras_name or None}
    return {"tensor": inner.index, "type": inner.dtype, "shape": inner.shape, **names}


def _operator_fields(op: Operator, live: Mapping[tuple[int, int], int]) -> dict[str, Any]:
    return {
        "index": op.index,
        "op": op.name,
        "type": op.output.dtype,
        "reads": [tensor.index for tensor in op.inputs if tensor.scales],
        "writes": op.output.index,
        "macs": op.macs,
        "options": _options_text(op.options),
        "live_bytes": live.get((op.index, op.output.index)),  # a reshape has no layer
    }


def _options_text(options: Mapping[str, Any]) -> str:
    pairs = {
        label: (options.get(height, 1), options.get(width, 1)) for label, (height, width) in _PAIRS.items()
    }
    words = [f"{label} {pair[0]}x{pair[1]}" for label, pair in pairs.items() if pair != (1, 1)]
    words += [f"{key} {options[key]:g}" for key in ("axis", "alpha", "beta") if key in options]
    words += [
        options[key] for key in ("padding", "fused_activation_function") if options.get(key, "NONE") != "NONE"
    ]
    return ", ".join(words)


def _tensor_fields(tensor: Tensor) -> dict[str, Any]:
    return {
        "index": tensor.index,
        "name": tensor.name,
        "kind": "activation" if tensor.in_arena else "state" if tensor.is_state else "const",
        "type": tensor.dtype,
        "shape": tensor.shape,
        "scales": tensor.scales,
        "zero_points": tensor.zero_points,
        "quantized_dimension": tensor.quantized_dimension if len(tensor.scales) > 1 else None,
        "real_range": tensor.real_range,
    }


def _size_fields(by_dsp: Mapping[bool, Footprint]) -> dict[str, int]:
    parts = ("weights", "quantization", "code", "flash", "state", "arena", "peak", "ram")
    sizes = {f"{part}_bytes": getattr(by_dsp[True], part) for part in parts}
    return sizes | {"arena_without_dsp_bytes": by_dsp[False].arena}


def _board_fields(board: Board, needs: Footprint) -> dict[str, Any]:
    shortages = needs.shortages(board)
    return {
        "board": board.name,
        "fits": not shortages,
        "too_little": shortages,
        "arena_in_ccm": 0 < needs.arena <= board.chip.ccm_kib * 1024,
        "memories": [
            {"memory": each.memory, "needed_bytes": each.about, "available_bytes": each.available}
            for each in needs.demands(board)
        ],
    }


def _saturation_fields(graph: Graph, windows: NDArray[Any]) -> dict[str, Any]:
    is_quantized = are_levels(windows)
    hit = at_the_ends(windows) if is_quantized else InputQuantizer.for_graph(graph).out_of_range(windows)
    by_position = hit.sum(axis=0)
    worst = np.argsort(-by_position, kind="stable")[:_WORST_POSITIONS].tolist()
    return {
        "quantized": is_quantized,
        "input_values": hit.size,
        "saturated_values": int(hit.sum()),
        "windows": len(hit),
        "saturated_windows": int(hit.any(axis=1).sum()),
        "worst_positions": [
            {"position": at, "count": int(by_position[at])} for at in worst if by_position[at]
        ],
    }


def _warnings(graph: Graph) -> Iterator[str]:
    if graph.refusal:
        yield f"{graph.refusal[0]}\nSo hil cannot build it. `hil record` and `hil run --elf` do take it."
    elif places := [str(op.index) for op in graph.operators if has_exact_halves(op)]:
        yield (
            f"The scales of FULLY_CONNECTED (at {', '.join(places)}) let results fall exactly between two "
            "levels. The desktop and CMSIS-NN round those differently, so only --reference tflm can be exact."
        )
