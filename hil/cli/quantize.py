"""`hil quantize`: convert a float model to full int8, and report what that cost."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hil.cli.output import note, warn
from hil.cli.output_files import OutputFile, write_output

if TYPE_CHECKING:
    from hil.suite.conversion import Cost
    from hil.suite.quantizing import Quantized

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MOST_SECONDS = 2 * 3600


@click.command("quantize")
@click.argument("keras_model", metavar="MODEL", type=click.Path(exists=True, path_type=Path))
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
    """Convert a float model to full int8, and report what it cost.

    MODEL is a .keras, .h5 or float .tflite file. Windows are .npy, .npz, .bin or CSV files, normalized as
    the model takes them. Needs the `train` extra.
    """
    from hil.errors import InputError
    from hil.suite.quantizing import quantize_model

    if out.is_file() and out.suffix.lower() != ".tflite":
        raise InputError(
            f"{out} exists and is not a .tflite file, so it is not replaced.", "Name another --out."
        )
    quantize = partial(
        quantize_model,
        keras_model,
        calibration,
        calibration_labels=calibration_labels,
        inputs=inputs,
        labels=labels,
        per_channel=per_channel,
    )
    result = in_own_process(quantize)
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


def in_own_process(quantize: Callable[[], Quantized]) -> Quantized:
    """TensorFlow's converter crashes on some models, and must not take hil with it."""
    from hil.errors import InputError
    from hil.runner.supervisor import Ended, Supervisor, WorkerDied

    results = []
    with Supervisor[str]() as supervisor:
        supervisor.start("converter", _send_result, quantize)
        late = InputError(f"The conversion took over {_MOST_SECONDS // 3600} hours.", "Give fewer windows.")
        supervisor.set_deadline("converter", _MOST_SECONDS, late, may_be_silent=True)
        for _, message in supervisor:
            if not isinstance(message, Ended):
                results.append(message)
            elif isinstance(message.error, WorkerDied):
                raise InputError(
                    "TensorFlow crashed or ran out of memory while it loaded or converted the model.",
                    "Try fewer windows. Its converter also crashes on some loops and conditions: unroll or "
                    "remove those layers.",
                )
            elif message.error:
                raise message.error
    result: Quantized = results[0]
    return result


def _send_result(quantize: Callable[[], Quantized], emit: Callable[[Quantized], None]) -> None:
    emit(quantize())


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
