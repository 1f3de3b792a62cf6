"""`hil restore`: put back the firmware that hil overwrote."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from hil.cli.output import note, print_table, warn

if TYPE_CHECKING:
    from hil.probe.slots import Slot


@click.command("restore")
@click.option("--board", "boards", metavar="NAME", multiple=True, help="The attached board of this kind.")
@click.option("--probe", metavar="ID", help="One probe, by its exact ID.")
@click.option("--all", "every", is_flag=True, help="Every attached board.")
@click.option("--virtual", is_flag=True, help="Only virtual boards.")
@click.option("--hardware", is_flag=True, help="Never virtual boards.")
@click.option("--list", "only_list", is_flag=True, help="List the backups of every chip, and touch no board.")
@click.option("--backup", "number", metavar="N", type=int, help="This backup of the chip, not its latest.")
def command(
    boards: tuple[str, ...],
    probe: str | None,
    every: bool,
    virtual: bool,
    hardware: bool,
    only_list: bool,
    number: int | None,
) -> None:
    """Put back the firmware that hil overwrote, and start it."""
    from hil.errors import HilError, InputError
    from hil.probe.flash import NoBackup
    from hil.probe.slots import choose_slots

    if only_list:
        _list_backups()
        return
    selection = choose_slots(boards=boards, probe=probe, every=every, virtual=virtual, hardware=hardware)
    if number is not None and len(selection.slots) > 1:
        raise InputError("--backup counts the backups of one chip.", "Choose it with --probe or --board.")
    if selection.fell_back:
        note("No debug probe is attached, so this is about the virtual boards.")
    lacking: list[HilError] = []
    failures: list[HilError] = []
    for slot in selection.slots:
        try:
            _restore(slot, number)
        except NoBackup as error:
            lacking.append(error)
        except HilError as error:  # the other boards are still restored
            failures.append(error)
    if len(lacking) == len(selection.slots):
        raise InputError("\n".join(error.cause for error in lacking), lacking[0].cure)
    for missing in lacking:
        note(missing.cause)
    for failure in failures[1:]:
        warn(str(failure))
    if failures:
        raise failures[0]


def _restore(slot: Slot, number: int | None) -> None:
    from hil.probe.connection import connect
    from hil.probe.flash import find_backup, restore_backup

    with connect(replace(slot, allows_spare=False)) as device:  # a spare is another chip
        backup = find_backup(device, number)
        try:
            outcome = restore_backup(device, backup)
        finally:
            for text in device.notes:
                note(text)
    board = f"{slot.board.name} ({slot.probe_id})"
    what = f"backup {backup.number} of {backup.saved} ({backup.size // 1024} KiB)"
    note(
        f"{board} already holds {what}."
        if outcome.skipped
        else f"Restored {what} to {board}, and verified it."
    )


def _list_backups() -> None:
    from hil.errors import InputError
    from hil.probe.backups import backup_paths, backups_dir, read_backup

    rows = []
    for folder in sorted(backups_dir().glob("*")):
        for number, path in backup_paths(folder).items():
            try:
                backup = read_backup(path)
            except InputError as error:
                warn(error.cause)
                continue
            size = f"{backup.size // 1024} KiB"
            comment = "only with --backup" if backup.by_number_only else ""
            rows.append((backup.uid, backup.board, backup.probe_id, str(number), backup.saved, size, comment))
    if rows:
        print_table(("Chip UID", "Board", "Probe", "Backup", "Saved", "Size", ""), rows)
    note(f"The files are in {backups_dir()}." if rows else f"There are no backups in {backups_dir()}.")
