"""`hil quantize`: convert a Keras model to full int8, and report what that cost."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hil.cli.output import note, warn
from hil.cli.output_files import OutputFile, write_output

if TYPE_CHECKING:
    from hil.suite.conversion import Cost

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("quantize")
@click.argument("keras_model", type=_FILE)
@click.option(
    "--calibration", type=_FILE, required=True, help="Real windows of every class and operating mode."
)
@click.option("--out", type=OutputFile(suffix=".tflite"), required=True, help="The .tflite to write.")
@click.option("--calibration-labels", type=_FILE, help="The calibration windows' true classes.")
@click.option("--inputs", type=_FILE, help="Test windows. Default: the calibration windows.")
@click.option("--labels", type=_FILE, help="The test windows' true classes, for accuracy.")
@click.option(
    "--per-channel/--per-tensor", default=True, help="Weight scales. Default: one for each channel."
)
def command(
    keras_model: Path,
    calibration: Path,
    out: Path,
    calibration_labels: Path | None,
    inputs: Path | None,
    labels: Path | None,
    per_channel: bool,
) -> None:
    """Convert a Keras model to full int8, and report what it cost.

    KERAS_MODEL is a .keras or .h5 file. Windows are .npy, .npz, .bin or CSV files, normalized as the model
    takes them. Needs the `train` extra.
    """
    from hil.errors import InputError
    from hil.suite.quantizing import quantize_keras

    if out.is_file() and out.suffix.lower() != ".tflite":
        raise InputError(
            f"{out} exists and is not a .tflite file, so it is not replaced.", "Name another --out."
        )
    result = quantize_keras(
        keras_model,
        calibration,
        calibration_labels=calibration_labels,
        inputs=inputs,
        labels=labels,
        per_channel=per_channel,
    )
    try:
        write_output(out, result.tflite)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    for text in result.notes:
        note(text)
    note(
        f"Wrote {out}: {len(result.tflite):,} bytes, full int8, per {'channel' if per_channel else 'tensor'}."
    )
    if result.recorded and result.recorded.graph and result.cost:
        tensor = result.recorded.graph.inputs[0]
        low, high = tensor.real_range
        note(
            f"Input: scale {tensor.scale:.6g}, zero point {tensor.zero_point}, range {low:.4g} to {high:.4g}."
        )
        note(f"On the {result.cost.windows:,} {'test' if inputs else 'calibration'} windows:")
        _report(result.cost)
    for text in result.warnings:
        warn(text)


def _report(cost: Cost) -> None:
    def share(title: str, part: int, whole: int) -> None:
        note(f"  {title:<22}{part:,} of {whole:,} ({part / whole:.1%})")

    if cost.float_correct is None or cost.int8_correct is None:
        note(f"  {'Accuracy':<22}unknown without --labels")
    else:
        share("Accuracy, float", cost.float_correct, cost.windows)
        share("Accuracy, int8", cost.int8_correct, cost.windows)
    share("Same class", cost.same_class, cost.windows)
    share("Saturated inputs", cost.saturated, cost.values)
    note(f"  {'Largest output error':<22}{cost.largest_error:.4g}")
