"""`hil bench`: check kernels, and time them."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from hil.cli import exit_codes, options
from hil.cli.output import announce_virtual, show
from hil.cli.output_files import OutputFile, write_output
from hil.spec import BoardOptions, BuildOptions, convert_options

if TYPE_CHECKING:
    from hil.bench.options import BenchOptions
    from hil.bench.results import BenchResult


def _error_report(kind: str, reason: str) -> str:
    from hil.bench.options import BenchOptions
    from hil.bench.results import BenchResult
    from hil.bench.store import FORMATS

    return FORMATS[kind](BenchResult(BenchOptions(), error=reason))


@click.command("bench", short_help="Check kernels, yours too, and time them.")
@click.argument("files", nargs=-1, type=options.FILE)
@click.option(
    "--kernel",
    "patterns",
    metavar="NAME",
    multiple=True,
    help="Of the built-in kernels, only this one and plain C. "
    "Takes wildcards, as in 'fc-*'. Can be repeated.",
)
@click.option(
    "--shape",
    "shapes",
    metavar="SHAPE",
    multiple=True,
    help="Instead of the sweep. Dense: INPUTSxOUTPUTS. Dot product: LENGTH. Depthwise: HxWxCHANNELSxKERNEL. "
    "Convolution: HxWxCHANNELSxKERNELxFILTERS. Can be repeated.",
)
@options.spec_options(BoardOptions)
@options.spec_options(BuildOptions, leave_out=["replacements"])
@click.option(
    "--rounding",
    type=click.Choice(["match", "single", "double"]),
    default="match",
    help="How dense kernels round: once, which matches LiteRT and is the default, or twice like TFLM.",
)
@click.option(
    "--weights",
    type=click.Choice(["flash", "ram"]),
    default="flash",
    help="Where they are stored. Default: flash.",
)
@click.option(
    "--data",
    type=click.Choice(["sram", "ccm"]),
    default="sram",
    help="Where inputs and outputs are stored. Default: sram.",
)
@click.option(
    "--json",
    type=OutputFile(partial(_error_report, "json"), may_replace="--baseline"),
    help="Write the result as JSON, on failure too.",
)
@click.option("--csv", type=OutputFile(partial(_error_report, "csv")), help="Write it as CSV.")
@click.option("--baseline", type=options.FILE, help="Show the change from the JSON of an earlier bench.")
@click.option(
    "--threshold",
    type=click.FloatRange(0),
    metavar="PERCENT",
    help="Fail if a kernel is slower than in the baseline by more than this.",
)
def command(**given: Any) -> None:
    """Check kernels on random and extreme data, and count the cycles of those that are exact.

    FILES are your own kernels in .c or .S files, which are timed beside the built-in ones. A function is
    a kernel if it is not static and has one of these signatures, or that of a CMSIS-NN layer:

    \b
      void NAME(const hil_dense_t *layer, const int8_t *input, int8_t *output);
      int32_t NAME(const int8_t *a, const int8_t *b, int32_t length);
      void bench_NAME(void);

    hil_dense_t is in hil_bench.h. In assembly, NAME has the word dense or dot in it. The last is for any
    other code: setup_NAME runs before it and check_NAME after it, if they exist.
    """
    if given["threshold"] is not None and (not given["baseline"] or math.isnan(given["threshold"])):
        raise click.UsageError("--threshold takes a number, and needs --baseline.")

    from hil.bench.terminal import render

    result = _bench(given)
    _write_reports(result, given)
    show(render(result))
    raise SystemExit(exit_codes.BY_VERDICT[result.verdict])


def _bench(given: options.Given) -> BenchResult:
    from hil.bench.baseline import BenchBaseline
    from hil.bench.plan import make_plans
    from hil.bench.running import run_bench
    from hil.cli.progress import board_progress
    from hil.pipeline import boards_of

    choices = _choices(given)
    baseline = given["baseline"] and BenchBaseline.read(given["baseline"], given["threshold"])
    selection = boards_of(BoardOptions(**convert_options(BoardOptions, options.typed(BoardOptions, given))))
    announce_virtual(selection)
    with board_progress() as listener:
        plans = make_plans(selection.slots, choices, listener)
        if baseline:
            baseline.check_comparable([blank for plan in plans for blank in plan.blanks])
        result = run_bench(plans, choices, listener)
    return baseline.compare(result) if baseline else result


def _choices(given: options.Given) -> BenchOptions:
    from hil.bench.options import BenchOptions
    from hil.bench.shapes import SWEEP, parse_shape

    build = convert_options(BuildOptions, options.typed(BuildOptions, given))
    return BenchOptions(
        files=tuple(dict.fromkeys(path.resolve() for path in given["files"])),
        patterns=given["patterns"],
        shapes=tuple(map(parse_shape, given["shapes"])) or SWEEP,
        rounding="double" if given["rounding"] == "double" else "single",
        weights_in_ram=given["weights"] == "ram",
        build=BuildOptions(**build, arena_in_ccm=given["data"] == "ccm"),
    )


def _write_reports(result: BenchResult, given: options.Given) -> None:
    from hil.bench.store import FORMATS

    for kind, text in FORMATS.items():
        path = given[kind]
        # Only a pass may take the baseline's place, or a second try would pass against the failure.
        is_baseline = path and given["baseline"] and path.exists() and path.samefile(given["baseline"])
        if path and (result.verdict == "pass" or not is_baseline):
            write_output(path, text(result))
