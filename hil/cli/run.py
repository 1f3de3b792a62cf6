"""`hil run`: build, flash, stream, compare, report."""

from dataclasses import replace
from typing import Any

import click

from hil.cli import exit_codes, options
from hil.cli.output import announce_virtual, show
from hil.cli.reports import report_options, reporting_trouble, write_reports
from hil.spec import RunSpec

_REPRODUCER_HINT = (
    "Add --reproducer DIR to save the fewest failing windows, with all that is needed to run them."
)


@click.command("run", short_help="Build, flash, stream, compare and report.")
@click.argument("what", required=False)
@options.spec_options(RunSpec)
@report_options
def command(**given: Any) -> None:
    """Run WHAT on a board and check its int8 outputs, bit for bit.

    WHAT is infer119 (the built-in suite, and the default), a suite folder, a .tflite file or a C array of
    one, a reproducer, or your own infer119.c with its model119.h beside it.
    """
    from hil import pipeline
    from hil.cli.progress import board_progress
    from hil.report.terminal import render

    with reporting_trouble(given):
        spec = RunSpec.parse(given["what"], options.typed(RunSpec, given))
        suite, selection = pipeline.prepare(spec)
        announce_virtual(selection)
        with board_progress() as listener:
            result = pipeline.run_suite(suite, selection.slots, spec, listener)
    write_reports(result, given)
    if result.verdict == "fail" and not spec.reproducer and spec.reproduced is None:
        result = replace(result, notes=(*result.notes, _REPRODUCER_HINT))
    show(render(result))
    raise SystemExit(exit_codes.BY_VERDICT[result.verdict])
