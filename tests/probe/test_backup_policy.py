"""Whatever the order of events, the user's firmware comes back."""

import json
import zipfile
from dataclasses import replace

import pytest

from hil.errors import InputError, RigError
from hil.probe import programming
from hil.probe.backups import backup_paths, backups_dir, chip_folder
from hil.probe.connection import connect
from hil.probe.flash import NoBackup, find_backup, flash_image, restore_backup
from hil.target.board import FLASH_BASE
from tests.probe.images import KIB, elf_of, firmware, flash_by_hand, virtual_slot

USERS = firmware(5 * KIB + 100, seed=1)
USERS_NEXT = firmware(3 * KIB, seed=2)


class Desk:
    def __init__(self, device, folder):
        self.device, self.folder = device, folder

    def run(self, size, seed, *, marked=True):
        content = firmware(size, 100 + seed, marked=marked)
        return flash_image(self.device, elf_of(self.folder / "image.elf", content))

    def restore(self, number=None):
        return restore_backup(self.device, find_backup(self.device, number))

    def flash(self):
        return self.device.read(FLASH_BASE, 20 * KIB)

    def backups(self):
        return list(backup_paths(chip_folder(self.device.identity.uid)))


@pytest.fixture
def desk(request, tmp_path):
    with connect(virtual_slot(getattr(request, "param", "nucleo-f103rb"))) as device:
        flash_by_hand(device, USERS)
        yield Desk(device, tmp_path)


@pytest.mark.parametrize("desk", ["nucleo-f103rb", "stm32f407g-disc1"], indirect=True)
def test_restore_returns_the_flash_byte_for_byte(desk):
    before = desk.flash()
    assert str(desk.run(1500, 1).backup) in desk.device.notes[-1]
    assert desk.run(1500, 2).backup is None
    assert not desk.restore().skipped
    assert desk.flash() == before
    assert desk.restore().skipped


def test_a_later_larger_image_adds_to_the_backup(desk):
    before = desk.flash()
    assert desk.run(1500, 1).backup == desk.run(7 * KIB, 2).backup
    desk.restore()
    assert (desk.flash(), desk.backups()) == (before, [1])


def test_new_firmware_between_two_runs_gets_a_backup_of_its_own(desk):
    first = desk.flash()
    desk.run(6 * KIB, 1)
    flash_by_hand(desk.device, USERS_NEXT)
    second = desk.flash()
    desk.run(4 * KIB, 2)
    desk.restore()
    assert (desk.flash(), desk.backups()) == (second, [1, 2])
    desk.restore(1)
    assert desk.flash() == first


def test_data_written_behind_our_image_is_saved_with_the_firmware_in_front(desk):
    desk.run(4 * KIB, 1)
    desk.run(1500, 2)
    flash_by_hand(desk.device, b"calibration", FLASH_BASE + 3 * KIB)
    desk.run(4 * KIB, 3)
    desk.restore()
    assert desk.flash().startswith(USERS[: 3 * KIB] + b"calibration")


def test_a_restore_saves_what_it_overwrites(desk):
    desk.run(2 * KIB, 1)
    flash_by_hand(desk.device, USERS_NEXT)
    assert desk.restore().backup is not None
    desk.restore()
    assert desk.flash().startswith(USERS_NEXT)


def test_the_same_firmware_is_saved_once(desk):
    for seed in range(2):
        desk.run(1500, seed)
        desk.restore()
    assert desk.backups() == [1]
    assert desk.flash().startswith(USERS)


def test_a_users_image_that_hil_flashed_does_not_hide_their_firmware(desk):
    desk.run(2500, 1, marked=False)
    assert desk.run(2500, 2).backup is None
    desk.restore()
    assert desk.flash().startswith(USERS)


def test_our_image_from_another_machine_is_not_saved_but_what_lies_behind_it_is(desk):
    flash_by_hand(desk.device, firmware(2500, marked=True))
    assert desk.run(2600, 1).backup is None
    desk.run(6 * KIB, 2)
    desk.restore()
    assert desk.flash()[3 * KIB :].startswith(USERS[3 * KIB :])


@pytest.mark.parametrize("reflashed", [False, True])
def test_a_flash_that_is_cut_short_loses_nothing(desk, monkeypatch, reflashed):
    program = programming._program

    def interrupted(device, sectors, erased):
        program(device, {FLASH_BASE: sectors[FLASH_BASE][:300]}, erased)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(programming, "_program", interrupted)
        with pytest.raises(KeyboardInterrupt):
            desk.run(3 * KIB, 1)
    if reflashed:
        flash_by_hand(desk.device, USERS_NEXT)
    desk.run(3 * KIB, 2)
    desk.restore()
    assert desk.flash().startswith(USERS_NEXT if reflashed else USERS)


def test_a_crash_before_the_erase_does_not_make_our_image_the_users(desk, monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    desk.run(4 * KIB, 1)
    with monkeypatch.context() as patch:
        patch.setattr(programming, "_program", crash)
        with pytest.raises(KeyboardInterrupt):
            desk.run(4 * KIB, 2)
    desk.run(1500, 3)
    assert desk.run(4 * KIB, 4).backup is None
    desk.restore()
    assert desk.flash().startswith(USERS)


@pytest.mark.parametrize("same_first_sector", [False, True])
def test_our_image_from_another_flasher_is_ours_to_its_end(desk, same_first_sector):
    desk.run(4 * KIB, 1)
    image = bytearray(firmware(4 * KIB, 101 if same_first_sector else 7, marked=True))
    image[KIB:] = firmware(3 * KIB, 8)
    image[2 * KIB - 4 : 2 * KIB] = b"\xff" * 4  # weights of -1, which look like its end
    flash_by_hand(desk.device, bytes(image))
    assert desk.run(1500, 2).backup is None
    assert desk.run(4 * KIB, 3).backup is None
    desk.restore()
    assert desk.flash().startswith(USERS)


def test_nothing_is_erased_when_the_backup_cannot_be_written(desk):
    backups_dir().write_text("in the way")
    with pytest.raises(RigError, match="Nothing was erased"):
        desk.run(1500, 1)
    assert desk.flash().startswith(USERS)


def test_a_blank_chip_needs_no_backup(tmp_path):
    with connect(virtual_slot()) as device:
        assert Desk(device, tmp_path).run(1500, 1).backup is None
        with pytest.raises(NoBackup):
            find_backup(device)


def test_a_wrong_backup_is_refused_before_any_write(desk):
    path = desk.run(1500, 1).backup
    before, backup, whole = desk.flash(), find_backup(desk.device), path.read_bytes()
    with pytest.raises(InputError, match="no backup 7"):
        desk.restore(7)
    with pytest.raises(InputError, match="not from this one"):
        restore_backup(desk.device, replace(backup, uid="00" * 12))
    with pytest.raises(InputError, match="not those of"):
        restore_backup(desk.device, replace(backup, sectors={FLASH_BASE: bytes(16 * KIB)}))
    middle = whole.index(USERS[500:516])
    for damaged in (whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged"):
            desk.restore()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 2}))
    with pytest.raises(InputError, match="has format 2"):
        desk.restore()
    assert desk.flash() == before
