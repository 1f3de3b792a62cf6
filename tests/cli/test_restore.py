from hil.probe.connection import connect
from hil.probe.flash import flash_image
from tests.probe.images import KIB, elf_of, firmware, flash_by_hand, flash_of, virtual_slot
from tests.support.cli import hil


def test_it_lists_backups_and_restores_the_latest_or_a_chosen_one(tmp_path):
    slot, versions = virtual_slot(), [firmware(2 * KIB, seed) for seed in (1, 2)]
    with connect(slot) as device:
        for version in versions:
            flash_by_hand(device, version)
            flash_image(device, elf_of(tmp_path / "ours.elf", firmware(2 * KIB, 3, marked=True)))
        uid = device.identity.uid.hex()
    rows = [line.split() for line in hil("restore", "--list").stdout.splitlines() if line.startswith(uid)]
    assert [row[1:4] for row in rows] == [["nucleo-f103rb", slot.probe_id, number] for number in "12"]

    done = hil("restore", "--virtual")
    assert done.returncode == 0
    assert "Restored backup 2" in done.stdout
    assert "no backup of the stm32f407g-disc1" in done.stdout
    assert flash_of(slot, 2 * KIB) == versions[1]

    assert hil("restore", "--probe", slot.probe_id, "--backup", 1).returncode == 0
    assert flash_of(slot, 2 * KIB) == versions[0]


def test_a_chip_with_no_backup_is_an_input_error():
    done = hil("restore", "--virtual", "--board", "bluepill-f103c8")
    assert (done.returncode, "There is no backup" in done.stderr) == (2, True)
