"""`hil report`: one night of the rack, as a page."""

from __future__ import annotations

from datetime import date
from pathlib import Path

import click

from hil.cli.history import night_options, nights_option
from hil.cli.options import REPORT
from hil.cli.output import note
from hil.cli.output_files import write_output


@click.command("report", short_help="Write a rack's night as one HTML page.")
@night_options
@nights_option(90)
@click.option("--html", type=REPORT, default="hil-report.html", help="Default: hil-report.html.")
def command(rack: Path | None, night: int | date | None, nights: int, html: Path) -> None:
    """Write a night of the rack as one HTML page that works offline.

    It exits with 0 once the page is written, whatever the night's verdict.
    """
    from hil.rack.history import History, page_for
    from hil.report.wording import printable

    with History.open(create=False) as history:
        chosen = history.night(night, rack)
        write_output(html, page_for(history, chosen.id, nights))
    note(f"Night {chosen.id} of {chosen.rack_file}, {chosen.when}: {chosen.outcome}.")
    note(printable(f"Wrote {html}"))
