"""`hil history`: what the rack's nights have shown, and moving a baseline."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from pathlib import Path

import click

from hil.cli.options import REPORT, F, together
from hil.cli.output import console, note, show
from hil.cli.output_files import STDOUT, write_output


def _number_or_date(text: str) -> int | date:
    try:
        return int(text) if text.isdecimal() else date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a night's number nor a date such as 2025-03-31.") from None


def night_options(function: F) -> F:
    return together(
        click.option(
            "--rack",
            type=click.Path(dir_okay=False, path_type=Path),
            help="A rack file. Default: the one that ran last.",
        ),
        click.option(
            "--night", type=_number_or_date, metavar="NIGHT", help="A number or a date. Default: the latest."
        ),
    )(function)


def nights_option(default: int) -> Callable[[F], F]:
    return click.option(
        "--nights",
        type=click.IntRange(min=1),
        default=default,
        metavar="N",
        help=f"How many nights to look back. Default: {default}.",
    )


def _metric_options(function: F) -> F:
    return together(
        click.option(
            "--job", multiple=True, metavar="NAME", help="Only this job. Every filter can be repeated."
        ),
        click.option("--board", multiple=True, metavar="NAME", help="Only this kind of board."),
        click.option(
            "--measure",
            multiple=True,
            type=click.Choice(["cycles", "flash", "ram"]),
            help="Only this measure.",
        ),
        click.option("--model", multiple=True, metavar="NAME", help="Only the cycles of this model."),
        click.option(
            "--input",
            multiple=True,
            type=click.Choice(["int8", "float"]),
            help="Only the cycles of this input form.",
        ),
    )(function)


@click.group(
    "history", invoke_without_command=True, short_help="Show a rack's trends, and move its baselines."
)
@night_options
@nights_option(30)
@_metric_options
@click.option(
    "--json",
    type=REPORT,
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write every metric as JSON too; with no FILE, print it instead.",
)
@click.pass_context
def command(
    context: click.Context,
    /,
    rack: Path | None,
    night: int | date | None,
    nights: int,
    json: Path | None,
    **filters: tuple[str, ...],
) -> None:
    """Show how cycles, flash and RAM have moved over a rack's nights. A night is one `hil rack run`."""
    if context.invoked_subcommand:
        return _refuse_stray_options(context)

    from hil.rack.history import History, Only
    from hil.rack.history.listing import history_json, render_trends

    with History.open(create=False) as history:
        span = history.nights_up_to(history.night(night, rack), nights)
        trends = history.trends(span, Only(**filters))
        others = len(history.rack_files()) - 1
    if json:
        write_output(json, history_json(span, trends) + "\n")
    if json == STDOUT:
        return None
    show(render_trends(span, trends, plain=console().options.ascii_only))
    if others and not rack:
        note("\nThe history holds other rack files too: choose one with --rack.")
    return None


def _refuse_stray_options(context: click.Context) -> None:
    """Refuses options before a sub-command.

    If `hil history --job a accept` ignored --job, every baseline would move.
    """
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.expose_value and source == click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"Put {parameter.opts[0]} after `{context.invoked_subcommand}`.")


@command.command("nights")
@night_options
@nights_option(30)
def list_nights(rack: Path | None, night: int | date | None, nights: int) -> None:
    """List the nights, each with its number, commit and verdict."""
    from hil.rack.history import History
    from hil.rack.history.listing import render_nights

    with History.open(create=False) as history:
        span = history.nights_up_to(history.night(night, rack), nights)
        verdict_counts = history.verdict_counts(span)
    show(render_nights(span, verdict_counts))


@command.command("accept")
@night_options
@_metric_options
def accept(rack: Path | None, night: int | date | None, **filters: tuple[str, ...]) -> None:
    """Make a night's metrics the baselines.

    Only jobs whose outputs were exact count. To undo it, accept the earlier night again.
    """
    from hil.rack.history import History, Only
    from hil.rack.history.listing import render_accepted

    with History.open(create=False) as history:
        chosen = history.night(night, rack)
        accepted = history.accept(chosen, Only(**filters))
    show(render_accepted(chosen, accepted))
