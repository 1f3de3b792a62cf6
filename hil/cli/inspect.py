"""`hil inspect`: what is in a model, what it needs, and which boards it fits."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hil.cli.output import note, print_table, warn
from hil.cli.output_files import OutputFile, write_output

if TYPE_CHECKING:
    from collections.abc import Sequence

    from hil.report.fields import Fields

_PATH = click.Path(path_type=Path)


def _error_report(reason: str) -> str:
    from hil.report.inspection import FORMAT

    return json.dumps({"format": FORMAT, "error": reason}) + "\n"


@click.command("inspect")
@click.argument("model", type=_PATH)
@click.option("--inputs", type=_PATH, metavar="FILE", help="Count the values that saturate in these windows.")
@click.option(
    "--input",
    "form",
    type=click.Choice(["int8", "float"]),
    help="Whether a text or raw file holds quantized or real values, where that is ambiguous.",
)
@click.option("--json", "json_file", type=OutputFile(_error_report), help="Write all of it as data.")
def command(model: Path, inputs: Path | None, form: str | None, json_file: Path | None) -> None:
    """Show a model's operators, tensors and sizes, and the boards that it fits.

    MODEL is a .tflite file, or a C file that holds one as an array.
    """
    from hil.errors import InputError
    from hil.model.reader import read_any_graph
    from hil.report.inspection import inspection_fields
    from hil.suite.model_files import read_model_file
    from hil.suite.readers.numbers import window_shape
    from hil.suite.readers.windows import read_windows

    graph = read_any_graph(read_model_file(model), str(model))
    windows, notes = None, tuple[str, ...]()
    if inputs:
        windows, notes = read_windows(inputs, window_shape(graph.inputs), [form] if form else [], graph)
    found = inspection_fields(graph, windows)
    found.notes.extend(notes)
    if json_file:
        try:
            write_output(json_file, json.dumps(found) + "\n")
        except OSError as error:
            raise InputError(f"{json_file} cannot be written: {error.strerror}.") from None
    _print_graph(found)
    if found.sizes:
        _print_sizes(found)
        _print_boards(found)
    for text in found.warnings:
        warn(text)
    if found.saturation:
        _print_saturation(found.saturation, found.inputs[0].type)


def _print_graph(found: Fields) -> None:
    from hil.model.graph import shape_text

    types = "/".join(sorted({op.type for op in found.operators}, key=lambda name: (len(name), name)))
    noun = "operator" if len(found.operators) == 1 else "operators"
    note(
        f"{len(found.operators):,} {types} {noun}, {found.macs:,} MACs; "
        f"a window is {found.input_values:,} values in and {found.output_values:,} out."
    )
    for side, edges in (("Input", found.inputs), ("Output", found.outputs)):
        for edge in edges:
            keras_name = f" ({edge.keras_name} in Keras)" if edge.keras_name else ""
            note(f"{side}: tensor {edge.tensor}, {shape_text(edge.shape)}, {edge.name}{keras_name}")
    for line in (*found.notes, ""):
        note(line)
    print_table(
        ("#", "Operator", "Reads", "Writes", "MACs", "Options", "Live RAM"),
        map(_operator_row, found.operators),
    )
    note("")
    print_table(
        ("Tensor", "Type", "Shape", "Scale", "Zero point", "Quantized dim", "Real range"),
        map(_tensor_row, found.tensors),
    )
    note("")


def _operator_row(op: Fields) -> tuple[str, ...]:
    macs, live = (f"{number:,}" if number else "" for number in (op.macs, op.live_bytes))
    return str(op.index), op.op, ", ".join(map(str, op.reads)), str(op.writes), macs, op.options, live


def _tensor_row(tensor: Fields) -> tuple[str, ...]:
    from hil.model.graph import shape_text

    return (
        str(tensor.index),
        tensor.type if tensor.kind == "activation" else f"{tensor.kind} {tensor.type}",
        shape_text(tensor.shape),
        f"{tensor.scales[0]:.9g}" if len(tensor.scales) == 1 else _span(tensor.scales),
        _span(tensor.zero_points),
        "per tensor" if tensor.quantized_dimension is None else str(tensor.quantized_dimension),
        _span(tensor.real_range),
    )


def _span(values: Sequence[float]) -> str:
    low, high = (f"{end:.4g}" if isinstance(end, float) else str(end) for end in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def _print_sizes(found: Fields) -> None:
    sizes, fullest = found.sizes, max(found.operators, key=lambda op: op.live_bytes or 0)
    note(
        f"Flash: {sizes.weights_bytes:,} bytes of weights, {sizes.quantization_bytes:,} of biases and "
        f"quantization parameters, and about {sizes.code_bytes:,} of kernels and harness."
    )
    if sizes.state_bytes:
        note(f"State: {sizes.state_bytes:,} bytes, kept from one window to the next outside the arena.")
    plain = sizes.arena_without_dsp_bytes
    without_dsp = f" ({plain:,} without DSP)" if plain != sizes.arena_bytes else ""
    note(
        f"Arena: {sizes.arena_bytes:,} bytes{without_dsp}, for a peak of {sizes.peak_bytes:,} in live "
        f"tensors and scratch, at operator {fullest.index}.\n"
    )


def _print_boards(found: Fields) -> None:
    from hil.probe.slots import DEFAULT_VIRTUAL_BOARDS

    rows = [_board_row(board) for board in found.boards if board.board in DEFAULT_VIRTUAL_BOARDS]
    print_table(("Board", "Flash, KiB", "RAM, KiB", "Fits"), rows)
    note("")
    by_shortage: dict[str, list[str]] = {}
    for board in found.boards:
        by_shortage.setdefault(" and ".join(board.too_little), []).append(board.board)
    for shortage, names in sorted(by_shortage.items()):
        note(f"{f'Too little {shortage}' if shortage else 'Fits'}: {', '.join(names)}.")
    in_all = found.sizes.flash_bytes + found.sizes.ram_bytes
    note(f"From RAM, it needs about {in_all / 1024:,.1f} KiB in all.")
    note("These are estimates, for int8 windows. `hil run` builds the image and gives exact sizes.")


def _board_row(board: Fields) -> tuple[str, ...]:
    *image, ram = (
        f"{each.needed_bytes / 1024:,.1f} of {each.available_bytes // 1024:,}" for each in board.memories
    )
    return (
        board.board,
        image[0] if image else "-",
        f"{ram} + CCM" if board.arena_in_ccm else ram,
        "yes" if board.fits else f"no: too little {' and '.join(board.too_little)}",
    )


def _print_saturation(counts: Fields, input_type: str) -> None:
    from hil.model.levels import level_range

    low, high = level_range(input_type)
    what = f"are at {low} or {high}, so may have saturated" if counts.quantized else "saturate"
    share = counts.saturated_values / counts.input_values
    note(
        f"\n{counts.saturated_values:,} of {counts.input_values:,} input values ({share:.2%}) {what}, "
        f"in {counts.saturated_windows:,} of {counts.windows:,} windows."
    )
    if places := ", ".join(f"{each.position} ({each.count:,})" for each in counts.worst_positions):
        note(f"Most often at these positions of a window, counted from 0: {places}.")
