"""Whatever the order of events, the user's firmware comes back."""

import json
import random
import zipfile
from contextlib import suppress
from dataclasses import replace

import pytest

import hil
from hil.errors import InputError, RigError
from hil.probe import programming
from hil.probe.backups import backup_paths, backups_dir, chip_folder, read_backup, write_archive
from hil.probe.connection import connect
from hil.probe.flash import NoBackup, find_backup, flash_image, restore_backup
from hil.target.board import FLASH_BASE
from tests.probe.images import KIB, elf_of, firmware, flash_by_hand, virtual_slot, write_protect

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

    @property
    def record(self):
        return chip_folder(self.device.identity.uid) / "written.zip"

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


def test_a_restore_saves_what_it_overwrites_and_a_second_one_changes_nothing(desk):
    desk.run(2 * KIB, 1)
    flash_by_hand(desk.device, USERS_NEXT)
    assert desk.restore().backup is not None
    assert "hil restore --backup 2" in desk.device.notes[-1]
    assert desk.restore().skipped
    assert desk.flash().startswith(USERS[: 2 * KIB])
    desk.restore(2)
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


@pytest.mark.parametrize("page", [b"calibration", b"\x00"])
def test_a_page_written_inside_our_image_comes_back(desk, page):
    zeros = firmware(4 * KIB, marked=True)[:100]
    flash_image(desk.device, elf_of(desk.folder / "zeros.elf", zeros.ljust(4 * KIB, b"\0")))
    flash_by_hand(desk.device, page, FLASH_BASE + 2 * KIB)
    assert desk.run(4 * KIB, 2).backup is not None
    desk.restore()
    assert desk.flash().startswith(USERS[: 2 * KIB] + page.ljust(KIB, b"\xff") + USERS[3 * KIB :])


@pytest.mark.parametrize("marked", [False, True])
def test_data_added_behind_an_image_in_its_own_sector_is_saved(desk, marked):
    desk.run(500, 1, marked=marked)
    added = desk.flash()[:800] + b"calibration"
    flash_by_hand(desk.device, added)
    desk.run(500, 2)
    desk.restore()
    assert desk.flash().startswith(added)


def test_a_mark_without_a_record_excuses_nothing(tmp_path):
    with connect(virtual_slot()) as device:
        desk = Desk(device, tmp_path)
        flash_by_hand(device, firmware(4 * KIB, marked=True))
        flash_by_hand(device, b"calibration", FLASH_BASE + 3 * KIB)
        before = desk.flash()
        desk.run(1500, 1)
        desk.run(4 * KIB, 2)
        desk.restore()
        assert desk.flash() == before


def test_an_application_behind_a_boot_loader_is_restored_with_it(desk):
    before = desk.flash()
    flash_image(desk.device, elf_of(desk.folder / "app.elf", firmware(KIB, 3), FLASH_BASE + 3 * KIB))
    desk.run(1500, 1)
    desk.restore()
    assert desk.flash() == before


def lose(path):
    path.unlink()


def cut_short(path):
    path.write_bytes(path.read_bytes()[:200])


def give_a_wrong_manifest(path):
    write_archive(path, {"unfinished": [1]}, {})


def give_a_later_format(path):
    write_archive(path, {"format": 2}, {})


def make_a_folder(path):
    path.unlink()
    path.mkdir()


@pytest.mark.slow
@pytest.mark.parametrize("harm", [lose, cut_short, give_a_wrong_manifest, give_a_later_format, make_a_folder])
def test_without_its_record_hil_saves_everything_and_still_restores_the_users_firmware(desk, harm):
    before = desk.flash()
    desk.run(4 * KIB, 1)
    flash_by_hand(desk.device, b"calibration", FLASH_BASE + 3 * KIB)
    found = desk.flash()
    harm(desk.record)
    assert desk.run(1500, 2).backup is not None
    assert any("written.zip" in note for note in desk.device.notes) == (harm is not lose)
    desk.run(4 * KIB, 3)
    assert desk.run(4 * KIB, 4).backup is None
    desk.restore()
    assert desk.flash() == before
    desk.restore(3)
    assert desk.flash()[2 * KIB :] == found[2 * KIB :]


def test_an_older_record_is_trusted_only_within_its_last_image(desk):
    desk.run(1500, 1)
    flash_by_hand(desk.device, b"calibration", FLASH_BASE + 2 * KIB)
    found = {FLASH_BASE + at: desk.flash()[at : at + KIB] for at in (0, KIB, 2 * KIB)}
    write_archive(desk.record, {"before": {}}, found)
    desk.run(3 * KIB, 2)
    desk.restore()
    assert desk.backups() == [1]
    assert desk.flash().startswith(USERS[: 2 * KIB] + b"calibration")


def test_a_damaged_backup_stops_no_run_and_is_left_alone(desk):
    path = desk.run(1500, 1).backup
    path.write_bytes(b"damaged")
    desk.run(4 * KIB, 2)
    assert any("backup-1.zip is damaged" in note for note in desk.device.notes)
    desk.restore()
    assert desk.flash()[2 * KIB :].startswith(USERS[2 * KIB :])
    assert path.read_bytes() == b"damaged"


def test_a_restore_that_protection_refuses_changes_nothing(desk):
    desk.run(6 * KIB, 1)
    write_protect(desk.device, 4)
    before = desk.flash()
    for _ in range(2):
        with pytest.raises(RigError, match="write-protect 2 "):
            desk.restore()
    assert (desk.flash(), desk.backups()) == (before, [1])


def test_a_sector_that_a_power_failure_left_half_erased_does_not_become_the_users_firmware(desk, monkeypatch):
    program = programming._program

    def power_fails(device, sectors, erased):
        noise = zip(USERS[:KIB], firmware(2 * KIB, 5)[KIB:], strict=True)
        program(device, {FLASH_BASE: bytes(old | bits | 0x80 for old, bits in noise)}, erased)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(programming, "_program", power_fails)
        with pytest.raises(KeyboardInterrupt):
            desk.run(3 * KIB, 1)
    desk.run(3 * KIB, 2)
    desk.restore()
    assert desk.flash().startswith(USERS)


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


def test_our_image_from_another_flasher_does_not_hide_the_users_firmware(desk):
    desk.run(4 * KIB, 1)
    image = firmware(4 * KIB, 7, marked=True)
    flash_by_hand(desk.device, image)
    desk.run(1500, 2)
    desk.run(4 * KIB, 3)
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


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_in_any_order_of_events_every_page_of_the_users_is_on_the_chip_or_in_a_backup(
    desk, monkeypatch, seed
):
    choose, program = random.Random(seed), programming._program

    def pages(content):
        return {(FLASH_BASE + at, content[at : at + KIB]) for at in range(0, len(content), KIB)}

    def interrupted(device, sectors, erased):
        done = sorted(sectors)[: choose.randint(0, len(sectors))]
        program(device, {address: sectors[address][: choose.choice((300, KIB))] for address in done}, erased)
        raise KeyboardInterrupt

    users = pages(USERS.ljust(6 * KIB, b"\xff"))
    for step in range(25):
        event = choose.choice(["run", "run", "restore", "write", "lose", "interrupt"])
        if event == "write":
            address, page = FLASH_BASE + choose.randrange(6) * KIB, firmware(KIB, 1000 + step)
            users -= {each for each in pages(desk.flash()) if each[0] == address}  # their own doing
            flash_by_hand(desk.device, page, address)
            users.add((address, page))
        elif event == "lose":
            desk.record.unlink(missing_ok=True)
        elif event == "restore" and desk.backups():
            desk.restore()
            assert desk.restore().skipped
        else:
            with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                if event == "interrupt":
                    patch.setattr(programming, "_program", interrupted)
                desk.run(choose.randrange(500, 7 * KIB), step)
        paths = backup_paths(desk.record.parent).values()
        saved = {page for path in paths for page in read_backup(path).sectors.items()}
        assert users <= pages(desk.flash()) | saved, f"after {event} at step {step}"


@pytest.mark.slow
def test_one_chips_damaged_record_loses_no_boards_result():
    with connect(virtual_slot()) as device:
        record = chip_folder(device.identity.uid) / "written.zip"
    record.parent.mkdir(parents=True)
    record.write_bytes(b"PK damaged")
    result = hil.run(virtual=True, model="b", links=["memory"], windows=2)
    assert result.verdict == "pass"
    assert len({run.board for run in result.runs}) == 2
