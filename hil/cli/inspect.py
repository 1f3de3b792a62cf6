"""`hil inspect`: what is in a model, what it needs, and which boards it fits."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hil.cli.output import note, print_table, warn

if TYPE_CHECKING:
    from hil.model.fit import Footprint
    from hil.model.graph import Graph, Operator, Tensor
    from hil.target.board import Board

_FILE = click.Path(dir_okay=False, path_type=Path)
_WORST_SHOWN = 5


@click.command("inspect")
@click.argument("model", type=_FILE)
@click.option("--inputs", type=_FILE, help="Count the values that saturate in these windows.")
@click.option(
    "--input",
    "form",
    type=click.Choice(["int8", "float"]),
    help="Whether a text or raw file holds quantized or real values, where that is ambiguous.",
)
def command(model: Path, inputs: Path | None, form: str | None) -> None:
    """Show a .tflite model's operators, tensors and sizes, and the boards that it fits."""
    from hil.model.graph import shape_text
    from hil.model.reader import read_any_graph
    from hil.suite.model_files import read_model_file

    graph = read_any_graph(read_model_file(model), str(model))
    saturation = _saturation(graph, inputs, form) if inputs else []
    types = " and ".join(sorted({op.output.dtype for op in graph.operators}, key=len))
    noun = "operator" if len(graph.operators) == 1 else "operators"
    note(
        f"{len(graph.operators):,} {types} {noun}, {graph.macs:,} MACs; "
        f"a window is {graph.input_size:,} values in and {graph.output_size:,} out."
    )
    for side, inner, outer in (
        ("Input", graph.inputs, graph.outer_inputs),
        ("Output", graph.outputs, graph.outer_outputs),
    ):
        for tensor, named in zip(inner, outer, strict=True):
            keras_name = f" ({named.keras_name} in Keras)" if named.keras_name else ""
            note(f"{side}: tensor {tensor.index}, {shape_text(tensor.shape)}, {named.name}{keras_name}")
    for line in (*graph.notes, ""):
        note(line)
    print_table(("#", "Operator", "Reads", "Writes", "MACs", "Options"), map(_operator_row, graph.operators))
    note("")
    print_table(
        ("Tensor", "Type", "Shape", "Scale", "Zero point", "Quantized dim", "Real range"),
        (_tensor_row(tensor) for tensor in graph.tensors if tensor.scales),
    )
    note("")
    if graph.refusal:
        warn(f"{graph.refusal[0]}\nSo hil cannot build it. `hil record` and `hil run --elf` do take it.")
    else:
        _print_sizes(graph)
        _warn_of_halves(graph)
    for line in saturation:
        note(line)


def _operator_row(op: Operator) -> tuple[str, ...]:
    reads = ", ".join(str(tensor.index) for tensor in op.inputs if tensor.scales)
    return (
        str(op.index),
        op.name,
        reads,
        str(op.output.index),
        f"{op.macs:,}" if op.macs else "",
        _options(op),
    )


def _options(op: Operator) -> str:
    options, words = op.options, []
    for label, height, width in (
        ("window", "filter_height", "filter_width"),
        ("stride", "stride_h", "stride_w"),
        ("dilation", "dilation_h_factor", "dilation_w_factor"),
    ):
        if (pair := (options.get(height, 1), options.get(width, 1))) != (1, 1):
            words.append(f"{label} {pair[0]}x{pair[1]}")
    words += [f"{key} {options[key]:g}" for key in ("axis", "alpha", "beta") if key in options]
    words += [
        options[key] for key in ("padding", "fused_activation_function") if options.get(key, "NONE") != "NONE"
    ]
    return ", ".join(words)


def _tensor_row(tensor: Tensor) -> tuple[str, ...]:
    from hil.model.graph import shape_text

    return (
        str(tensor.index),
        tensor.dtype if tensor.in_arena else f"{'state' if tensor.is_state else 'const'} {tensor.dtype}",
        shape_text(tensor.shape),
        f"{tensor.scale:.9g}" if len(tensor.scales) == 1 else _span(min(tensor.scales), max(tensor.scales)),
        _span(min(tensor.zero_points), max(tensor.zero_points)),
        str(tensor.quantized_dimension) if len(tensor.scales) > 1 else "per tensor",
        _span(*tensor.real_range),
    )


def _span(low: float, high: float) -> str:
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"


def _print_sizes(graph: Graph) -> None:
    from hil.model.fit import footprint
    from hil.probe.slots import DEFAULT_VIRTUAL_BOARDS
    from hil.target.board import known_boards

    by_dsp = {dsp: footprint(graph, dsp=dsp) for dsp in (False, True)}
    needs = by_dsp[True]
    note(
        f"Flash: {needs.weights:,} bytes of weights, {needs.quantization:,} of biases and quantization "
        f"parameters, and about {needs.code:,} of kernels and harness."
    )
    if needs.state:
        note(f"State: {needs.state:,} bytes, kept from one window to the next outside the arena.")
    plain = f" ({by_dsp[False].arena:,} without DSP)" if by_dsp[False].arena != needs.arena else ""
    note(f"Arena: {needs.arena:,} bytes{plain}, for a peak of {needs.peak:,} in live tensors and scratch.\n")
    verdicts: dict[str, list[Board]] = {}
    for board in known_boards().values():
        short = " and ".join(by_dsp[board.chip.has_dsp].shortages(board))
        verdicts.setdefault(f"no: too little {short}" if short else "yes", []).append(board)
    rows = [
        (board.name, *_demand_cells(by_dsp[board.chip.has_dsp], board), verdict)
        for verdict, boards in verdicts.items()
        for board in boards
        if board.name in DEFAULT_VIRTUAL_BOARDS
    ]
    print_table(("Board", "Flash, KiB", "RAM, KiB", "Fits"), rows)
    note("")
    for verdict, boards in sorted(verdicts.items(), reverse=True):
        title = "Fits" if verdict == "yes" else verdict.replace("no: t", "T")
        note(f"{title}: {', '.join(board.name for board in boards)}.")
    note(f"From RAM, it needs about {(needs.flash + needs.ram) / 1024:,.1f} KiB in all.")
    note("These are estimates, for int8 windows. `hil run` builds the image and gives exact sizes.")


def _demand_cells(needs: Footprint, board: Board) -> tuple[str, str]:
    *image, ram = (f"{each.about / 1024:,.1f} of {each.available // 1024:,}" for each in needs.demands(board))
    if 0 < needs.arena <= board.chip.ccm_kib * 1024:
        ram += " + CCM"
    return image[0] if image else "-", ram


def _saturation(graph: Graph, path: Path, form: str | None) -> list[str]:
    import numpy as np

    from hil.model.levels import are_levels, at_the_ends, level_range
    from hil.model.quantize import InputQuantizer
    from hil.suite.readers.numbers import window_shape
    from hil.suite.readers.windows import read_windows

    windows, notes = read_windows(path, window_shape(graph.inputs), [form] if form else [], graph)
    if are_levels(windows):
        low, high = level_range(windows.dtype)
        hit, what = at_the_ends(windows), f"are at {low} or {high}, so may have saturated"
    else:
        hit, what = InputQuantizer.for_graph(graph).out_of_range(windows), "saturate"
    lines = [
        f"{hit.sum():,} of {hit.size:,} input values ({hit.mean():.2%}) {what}, "
        f"in {hit.any(axis=1).sum():,} of {len(hit):,} windows."
    ]
    by_position = hit.sum(axis=0)
    worst = [at for at in np.argsort(-by_position, kind="stable")[:_WORST_SHOWN] if by_position[at]]
    if worst:
        places = ", ".join(f"{at} ({by_position[at]:,})" for at in worst)
        lines.append(f"Most often at these positions of a window, counted from 0: {places}.")
    return ["", *notes, *lines]


def _warn_of_halves(graph: Graph) -> None:
    from hil.model.replay import has_exact_halves

    if places := [str(op.index) for op in graph.operators if has_exact_halves(op)]:
        warn(
            f"The scales of FULLY_CONNECTED (at {', '.join(places)}) let results fall exactly between two "
            "levels. The desktop and CMSIS-NN round those differently, so only --reference tflm can be exact."
        )
