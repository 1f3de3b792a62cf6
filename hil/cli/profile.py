"""`hil profile`: cycles layer by layer, with builds side by side."""

from __future__ import annotations

from typing import Any

import click

from hil.cli import exit_codes, options
from hil.cli.output import announce_virtual, console, show
from hil.cli.reports import report_options, reporting_trouble, write_reports

# What --compare stands for: the option that it repeats, and the values. No board has a wait state at 24 MHz.
_COMPARISONS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "dsp": ("dsp", (True, False)),
    "toolchain": ("toolchain", ("gcc", "clang")),
    "optimize": ("optimize", ("2", "3", "s")),
    "clock": ("clock", (None, 24)),
    "cmsis-nn": ("cmsis_nn", (None,)),
    "dense": ("dense", ("cmsis-nn", "smlad")),
}


@click.command("profile", short_help="Count cycles layer by layer, and compare builds.")
@options.suite_options
@options.board_options
@click.option(
    "--link", "links", type=click.Choice(["memory", "uart"]), multiple=True, help="Repeats. Default: memory."
)
@click.option(
    "--compare",
    type=click.Choice(list(_COMPARISONS)),
    multiple=True,
    help="Set builds side by side: with and without DSP; GCC and clang; -O2, -O3 and -Os; the full clock and "
    "zero wait states; the default CMSIS-NN and that of --cmsis-nn; both dense kernels. Repeats.",
)
@options.build_options
@report_options
def command(**given: Any) -> None:
    """Count the cycles of each layer of WHAT, and check its outputs as `hil run` does.

    Every board and every build gets a column. Ask for builds with --compare, or by repeating an option:

    \b
      hil profile --compare dsp
      hil profile model.tflite --optimize 2 --optimize 3 --compare toolchain
    """
    from dataclasses import replace

    from hil.bench.builds import profile_builds, variants_of, with_enough_windows
    from hil.cli.progress import board_progress
    from hil.report.profile import render
    from hil.runner.options import RunOptions
    from hil.spec import BuildOptions

    axes = _axes(given)
    build = BuildOptions(replacements=tuple(path.resolve() for path in given["replacements"]))
    common = RunOptions(given["links"] or ("memory",), given["forms"], given["rounding"], build)
    with reporting_trouble(given):
        variants = variants_of(replace(common, profile=True, time_users_calls=True), axes)
        suite = options.chosen_suite(given)
        selection = options.chosen_slots(given)
        announce_virtual(selection)
        with board_progress() as listener:
            chosen = suite if given["windows"] else with_enough_windows(suite)
            result = profile_builds(chosen, selection.slots, variants, listener)
    write_reports(result, given)
    show(render(result, console().width))
    raise SystemExit(exit_codes.BY_VERDICT[result.verdict])


def _axes(given: options.Given) -> dict[str, tuple[Any, ...]]:
    values = given | {"dsp": (not given["no_dsp"],)}
    values["cmsis_nn"] = tuple(path.resolve() for path in given["cmsis_nn"])
    if "cmsis-nn" in given["compare"] and not given["cmsis_nn"]:
        raise click.UsageError("--compare cmsis-nn needs another tree: name one with --cmsis-nn.")
    for name, usual in (_COMPARISONS[each] for each in given["compare"]):
        if len(values[name]) < 2:  # or the user has already said which
            values[name] = (*usual, *values[name])
    fields = {"clock": "clock_mhz"}
    return {fields.get(name, name): values[name] for name, _ in _COMPARISONS.values()}


def _let_options_repeat() -> None:
    repeating = {name for name, _ in _COMPARISONS.values()}
    for option in command.params:
        if isinstance(option, click.Option) and option.name in repeating:
            option.multiple, option.default, option.help = True, (), f"{option.help} Repeats."


_let_options_repeat()
