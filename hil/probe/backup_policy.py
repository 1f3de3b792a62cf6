"""Decides, before anything is erased, what must be saved and in which backup.

A sector is hil's own only if it holds exactly what the chip's write record says. Every other sector that
is not blank is saved. The mark in hil's images never prevents that, because it says nothing
about the bytes behind it. It only helps to choose the backup that a plain `hil restore` puts back.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from hil.errors import InputError
from hil.probe.backups import Backup, Sectors, default_backup, is_blank, new_backup, save_backup
from hil.probe.slots import Slot
from hil.probe.write_record import WriteRecord, has_mark
from hil.target.board import CCM_BASE, FLASH_BASE, RAM_BASE

log = logging.getLogger(__name__)


class BackupPolicy:
    """Guards one write to one chip. What the user should know is appended to `notes`."""

    def __init__(self, slot: Slot, uid: bytes, notes: list[str]) -> None:
        self._slot, self._uid, self._notes = slot, uid, notes
        try:
            self.record = WriteRecord.load(uid)
        except InputError as error:
            self.record = WriteRecord.start_again(uid)
            notes.append(
                f"{error.cause} It only records what hil wrote, so hil saves all that it erases, and goes on."
            )

    def save_before_restoring(self, present: Sectors, restored: Sectors) -> Backup | None:
        """Saves what a restore overwrites.

        It is not the default backup, or a second `hil restore` would undo the first.
        """
        if all(content == restored[address] for address, content in self._foreign(present).items()):
            return None
        return self._save_by_number(present, "what the restore overwrites")

    def save_before_flashing(self, present: Sectors, read: Callable[[int, int], bytes]) -> Backup | None:
        """Saves the sectors that would be lost, if there are any, and returns the backup that holds them."""
        boot = present.get(FLASH_BASE) or read(FLASH_BASE, len(self._slot.board.chip.sectors[0]))
        if has_mark(boot) and not self.record.knows_image(boot):
            log.info("The chip holds a hil image that %s does not describe", self.record.path)
            self.record.forget(self.record.sectors)
        foreign, previous = self._foreign(present), self._previous_backup()
        if previous is not None:
            first = min(previous.sectors)
            content = present.get(first) or read(first, len(previous.sectors[first]))
            if self.record.is_ours(first, content) or (first == FLASH_BASE and self._is_remains(content)):
                return self._extend(previous, present, foreign)
        if not foreign or (previous is not None and previous.sectors == present):
            return None
        return self._announce(self._new_backup(present))

    def _is_remains(self, first_sector: bytes) -> bool:
        """Whether the flash starts with an image of ours, or with what a power failure left of an erase."""
        has_stack_pointer = first_sector[3] in (RAM_BASE >> 24, CCM_BASE >> 24)
        return has_mark(first_sector) or (FLASH_BASE in self.record.unfinished and not has_stack_pointer)

    def _extend(self, previous: Backup, present: Sectors, foreign: Sectors) -> Backup | None:
        """Adds sectors to the previous backup: its firmware is still replaced, and this image may erase
        more of it.
        """
        grown = present | previous.sectors
        differing = {address: data for address, data in foreign.items() if data != grown[address]}
        # Where hil verified a write, somebody has written since. Anything else may be the remains of an image
        # of ours, which must not take the place of the user's firmware.
        verified = self.record.sectors.keys() - self.record.unfinished.keys()
        written_since = {address: data for address, data in differing.items() if address in verified}
        saved = None
        if written_since.keys() != differing.keys():
            saved = self._save_by_number(present, "flash that hil has no record of writing")
        if written_since:
            return self._announce(self._new_backup(grown | written_since))
        if grown != previous.sectors:
            backup = save_backup(replace(previous, sectors=grown))
            if foreign.keys() - previous.sectors.keys():
                return self._announce(backup)
        return saved

    def _foreign(self, present: Sectors) -> Sectors:
        return {
            address: content
            for address, content in present.items()
            if not is_blank(content) and not self.record.is_ours(address, content)
        }

    def _previous_backup(self) -> Backup | None:
        """The default backup, if it can be read and has this board's sectors."""
        try:
            backup = default_backup(self._uid)
        except InputError as error:
            self._notes.append(
                f"{error.cause} hil does not change it, and saves what it erases in a new backup."
            )
            return None
        return backup if backup and backup.fits(self._slot.board.chip.sectors) else None

    def _new_backup(self, sectors: Sectors, *, by_number_only: bool = False) -> Backup:
        slot = self._slot
        return new_backup(self._uid, slot.board.name, slot.probe_id, sectors, by_number_only=by_number_only)

    def _announce(self, backup: Backup) -> Backup:
        self._notes.append(
            f"Saved the firmware that was on the chip ({backup.size // 1024} KiB) as {backup.path}; "
            "`hil restore` puts it back."
        )
        return backup

    def _save_by_number(self, sectors: Sectors, what: str) -> Backup:
        backup = self._new_backup(sectors, by_number_only=True)
        self._notes.append(
            f"Saved {what} ({backup.size // 1024} KiB) as {backup.path}; "
            f"`hil restore --backup {backup.number}` puts it back."
        )
        return backup
