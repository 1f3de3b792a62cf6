"""`hil boards`: the boards that hil knows, and the probes that are attached."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from hil.cli.output import note, print_table, warn

if TYPE_CHECKING:
    from hil.probe.discovery import AttachedProbe
    from hil.target.board import Board


@click.command("boards")
def command() -> None:
    """List the known boards and the attached probes.

    Firmware that runs on an attached board is neither halted nor reset.
    """
    from hil.probe.discovery import attached_probes
    from hil.target.board import known_boards, user_boards_dir

    print_table(
        ("Board", "Chip", "Core", "Clock", "Flash", "RAM", "Serial port"),
        map(_board_row, known_boards().values()),
    )
    note(f"Each is also virtual, with --virtual. Your own board files go in {user_boards_dir()}.\n")
    probes = attached_probes()
    if not probes:
        note("No debug probe is attached.")
        return
    print_table(("Probe ID", "Probe", "Board", "Port"), map(_probe_row, probes))
    for probe in probes:
        if probe.problem:
            warn(str(probe.problem))


def _board_row(board: Board) -> tuple[str, ...]:
    chip = board.chip
    return (
        board.name,
        chip.name,
        chip.core.label,
        f"{chip.max_mhz:.3g} MHz",
        f"{chip.flash_kib} KiB",
        f"{chip.ram_kib} KiB",
        _serial_port(board),
    )


def _serial_port(board: Board) -> str:
    if board.uart is None:
        return "none"
    return "on the probe" if board.uart.wired_to_probe else f"adapter on {board.uart.tx}, {board.uart.rx}"


def _probe_row(probe: AttachedProbe) -> tuple[str, ...]:
    return (probe.id, probe.title, probe.finding, probe.port or "none")
