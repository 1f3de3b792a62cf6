"""`hil profile`: cycles layer by layer, with builds side by side."""

from dataclasses import replace
from typing import Any

import click

from hil.cli import exit_codes, options
from hil.cli.output import announce_virtual, console, show
from hil.cli.reports import report_options, reporting_trouble, write_reports
from hil.spec import RunSpec, convert_options

# What --compare stands for: the option that it repeats, and the values. No board has a wait state at 24 MHz.
_COMPARISONS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "dsp": ("dsp", (True, False)),
    "toolchain": ("toolchain", ("gcc", "clang")),
    "optimize": ("optimize", ("2", "3", "s")),
    "clock": ("clock_mhz", (None, 24)),
    "cmsis-nn": ("cmsis_nn", (None,)),
    "kernels": ("kernels", ("cmsis-nn", "hil")),
    "dense": ("dense", ("cmsis-nn", "smlad")),
}


@click.command("profile", short_help="Count cycles layer by layer, and compare builds.")
@click.argument("what", required=False)
@options.spec_options(
    RunSpec, repeating=[name for name, _ in _COMPARISONS.values()], helps={"links": "Default: memory."}
)
@click.option(
    "--compare",
    type=click.Choice(list(_COMPARISONS)),
    multiple=True,
    help="Builds to compare: with and without DSP; GCC and clang; -O2, -O3 and -Os; the full clock and "
    "zero wait states; the default CMSIS-NN and that of --cmsis-nn; CMSIS-NN's kernels and hil's; both "
    "dense kernels. Can be repeated.",
)
@report_options
def command(**given: Any) -> None:
    """Count the cycles of each layer of WHAT, and check its outputs as `hil run` does.

    Every board and every build gets a column. Ask for builds with --compare, or by repeating an option:

    \b
      hil profile --compare dsp
      hil profile model.tflite --optimize 2 --optimize 3 --compare toolchain
    """
    from hil import pipeline
    from hil.cli.progress import board_progress
    from hil.report.profile import render
    from hil.runner.variants import variants_of, with_enough_windows

    with reporting_trouble(given):
        typed = options.typed(RunSpec, given)
        axes = _axes(typed, given["compare"])
        spec = RunSpec.parse(given["what"], typed | {name: values[-1] for name, values in axes.items()})
        spec = replace(spec, links=spec.links or ("memory",), profile=True, time_user_calls=True)
        variants = variants_of(spec, axes)
        suite, selection = pipeline.prepare(spec)
        announce_virtual(selection)
        with board_progress() as listener:
            suite = suite if spec.windows else with_enough_windows(suite)
            result = pipeline.run_suite(suite, selection.slots, spec, listener, variants)
    write_reports(result, given)
    show(render(result, console().width))
    raise SystemExit(exit_codes.BY_VERDICT[result.verdict])


def _axes(typed: options.Given, comparisons: tuple[str, ...]) -> dict[str, tuple[Any, ...]]:
    """The values of each option that was repeated, or that --compare stands for."""
    if "cmsis-nn" in comparisons and "cmsis_nn" not in typed:
        raise click.UsageError("--compare cmsis-nn needs another tree: name one with --cmsis-nn.")
    axes = {}
    for comparison, (name, usual) in _COMPARISONS.items():
        given = typed.get(name, ())
        values = [
            convert_options(RunSpec, {name: value})[name]
            for value in (given if isinstance(given, tuple) else [given])  # a flag does not repeat
        ]
        if comparison in comparisons and len(values) < 2:  # otherwise the user has already said which
            values = [*usual, *values]
        if values:
            axes[name] = tuple(values)
    return axes
