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
        ("Board", "STM32", "Core", "MHz", "Flash, KiB", "RAM, KiB", "From", "Serial port"),
        map(_board_row, known_boards().values()),
    )
    note("Each is also virtual, with --virtual. Most other STM32 boards run too, and need no board file.")
    note(f"Your own board files go in {user_boards_dir()}.\n")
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
        chip.name.removeprefix("STM32"),
        chip.core.label,
        f"{chip.max_mhz:.3g}",
        f"{chip.flash_kib}",
        f"{chip.ram_kib + chip.axi_ram_kib}",
        "flash" if board.code_in == "flash" else "RAM",
        _serial_port(board),
    )


def _serial_port(board: Board) -> str:
    pins = board.serial_pins
    if pins is None:
        return "none"
    return "on the probe" if pins.wired_to_probe else f"on {pins.tx}, {pins.rx}"


def _probe_row(probe: AttachedProbe) -> tuple[str, ...]:
    return (probe.id, probe.title, probe.finding, probe.port or "none")
