"""`hil rack`: many boards, unattended."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from hil.cli import options, rack_run
from hil.cli.output import console, note, show, warn
from hil.cli.output_files import STDOUT, OutputFile, write_output


@click.group("rack", short_help="Run jobs on a rack of boards, unattended.")
def command() -> None:
    """Run jobs on a rack of boards. A rack file lists the slots and the jobs; `hil rack scan` writes one."""


command.add_command(rack_run.command)


@command.command(short_help="Write a rack file from what is attached.")
@click.option("--out", type=OutputFile(suffix=".toml"), help="A new file to write. Default: standard output.")
@click.option("--virtual", is_flag=True, help="List virtual boards instead, to try a rack out.")
def scan(out: Path | None, virtual: bool) -> None:
    """Write a rack file with a slot for each attached probe, and one job. No firmware is disturbed."""
    from hil.errors import InputError
    from hil.rack.scan import doubt_about, probes_to_list, rack_text
    from hil.report.terminal import line
    from hil.report.wording import counted

    if out and out != STDOUT and out.is_file():
        raise InputError(f"{out} exists, and may hold your jobs.", "Name a new file, or omit --out.")
    probes = probes_to_list(virtual=virtual)
    doubts = [
        f"Probe {probe.id} is commented out. {doubt}" for probe in probes if (doubt := doubt_about(probe))
    ]
    for doubt in doubts:
        console(stderr=True).print(line(f"Warning: {doubt}", "yellow"), soft_wrap=True)
    if out:
        write_output(out, rack_text(probes))
        note(
            f"Wrote {out}, with {counted(len(probes) - len(doubts), 'virtual slot' if virtual else 'slot')}."
        )
    else:
        click.echo(rack_text(probes), nl=False)


@command.command(short_help="Check a rack file and build its images.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--hardware", is_flag=True, help="Refuse virtual slots.")
def check(file: Path, hardware: bool) -> None:
    """Do all that `hil rack run FILE` does before it touches a board, and list the work."""
    from hil.errors import RigError
    from hil.rack.rackfile import read_rack
    from hil.rack.running import prepare
    from hil.rack.terminal import render_work

    rack = read_rack(file, hardware=hardware)
    for text in rack.warnings:
        warn(text)
    prepared = prepare(rack, lambda event: None)
    if trouble := prepared.lab_trouble or next((job.result.error for job in prepared.unbuilt), None):
        raise RigError(trouble)
    show(render_work(prepared.tasks, prepared.rack.slots))


@command.command(short_help="Show the health of the slots, and why.")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--json", type=options.REPORT, help="Also write it as JSON.")
def status(file: Path | None, **given: Any) -> None:
    """Show each slot of FILE, or every slot that a run has used. No board is touched."""
    from hil.rack import health
    from hil.rack.terminal import render_status

    if file:
        from hil.rack.rackfile import read_rack

        records = health.records_of(read_rack(file))
    else:
        records = list(health.read_records().values())
    if given["json"]:
        write_output(given["json"], health.json_text(records))
    if records:
        show(render_status(records))
    else:
        note(
            "No rack run has used a slot yet. `hil rack scan` writes a rack file, and `hil rack run` runs it."
        )
