"""`hil record`: store windows and an interpreter's outputs as a suite."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hil.cli.output import note

if TYPE_CHECKING:
    from hil.model.graph import Graph
    from hil.model.quantize import InputQuantizer, Ties
    from hil.suite.suite import Suite

_PATH = click.Path(path_type=Path)


@click.command("record")
@click.argument("model", type=_PATH)
@click.option(
    "--out", type=_PATH, required=True, metavar="DIR", help="A new folder, or an older suite to replace."
)
@click.option(
    "--inputs", type=_PATH, metavar="FILE", help="Your windows: .npy, .npz, .bin or CSV. Default: seeded."
)
@click.option(
    "--expected", type=_PATH, metavar="FILE", help="Outputs that you stored, in place of an interpreter's."
)
@click.option("--labels", type=_PATH, metavar="FILE", help="The windows' true classes.")
@click.option(
    "--input",
    "forms",
    type=click.Choice(["int8", "float"]),
    multiple=True,
    help="Whether a text or raw file holds quantized or real values.",
)
@click.option(
    "--reference",
    type=click.Choice(["litert", "tensorflow", "tflm", "xnnpack"]),
    help="The interpreter that records. Default: litert. For ST Edge AI: xnnpack.",
)
@click.option("--windows", type=click.IntRange(1), metavar="N", help="Keep the first N windows, or make N.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Another set of seeded windows.")
@click.option("--mean", metavar="FILE|X,...", help="Subtracted from float windows before they are quantized.")
@click.option("--deviation", metavar="FILE|X,...", help="Divides them after that.")
@click.option(
    "--ties",
    type=click.Choice(["away", "up", "even"]),
    default="away",
    help="How an input halfway between two levels rounds. Default: away from zero, as in TFLite.",
)
def command(
    model: Path, out: Path, mean: str | None, deviation: str | None, ties: Ties, **options: Any
) -> None:
    """Store windows and an interpreter's outputs as a suite.

    MODEL is a quantized .tflite file, or a C file that holds one as an array.
    `hil run DIR` then needs no interpreter.
    """
    from hil.model.quantize import InputQuantizer
    from hil.spec import SuiteOptions
    from hil.suite.assembly import suite_of_tflite
    from hil.suite.readers.normalization import read_normalization
    from hil.suite.readers.numbers import window_shape
    from hil.suite.store import check_destination, save_suite

    def make_quantizer(graph: Graph) -> InputQuantizer:
        shape = window_shape(graph.inputs) or (1,)
        return InputQuantizer.for_graph(
            graph,
            mean=read_normalization("mean", mean, shape),
            deviation=read_normalization("deviation", deviation, shape),
            ties=ties,
        )

    check_destination(out)
    suite = suite_of_tflite(model, SuiteOptions(**options), make_quantizer)
    save_suite(suite, out, source=model)
    _describe(suite)
    command = f"hil run {shlex.quote('./infer119' if out == Path('infer119') else str(out))}"
    if suite.reference.interpreter == "xnnpack" or any(m.graph and m.graph.refusal for m in suite.models):
        note("hil cannot generate code that gives these outputs, so the suite is for your own firmware.")
        command += " --elf FILE --function NAME"
    note(f"Run it with: {command}")


def _describe(suite: Suite) -> None:
    from hil.model.levels import at_the_ends, level_range

    for text in suite.notes:
        note(text)
    (model,) = suite.models
    forms = " and ".join(model.forms)
    note(f"Recorded {model.count:,} windows of {model.name} as {forms}, with {suite.reference}.")
    saturated, (low, high) = at_the_ends(model.outputs).mean(), level_range(model.outputs.dtype)
    distinct = len({row.tobytes() for row in model.outputs})
    note(f"Distinct outputs: {distinct:,}. Output values at {low} or {high}: {saturated:.0%}.")
