"""A stored backup goes back onto the stored virtual board."""

import zipfile

CHIP = "data/backups/56495254d2a1e245366d81f1"
# The user's firmware filled two sectors, and hil overwrote the first.
FIRMWARE = bytes.fromhex("00500020 09000008 fee7") + bytes(at % 251 for at in range(2038))
READ_FLASH = """
from pyocd.core.helpers import ConnectHelper
with ConnectHelper.session_with_chosen_probe(unique_id="virtual:nucleo-f103rb") as session:
    print(bytes(session.target.read_memory_block8(0x08000000, 2048)).hex())
"""


def test_a_backup_is_listed(lab):
    assert {CHIP.rpartition("/")[2], "virtual:nucleo-f103rb"} <= set(lab.hil("restore --list").split())


def test_a_backup_is_restored_and_what_hil_wrote_is_not_saved(lab):
    lab.hil("restore --virtual --board nucleo-f103rb")
    assert bytes.fromhex(lab.python("-c", READ_FLASH)) == FIRMWARE
    # The image on the board has no mark, so only written.zip says that it needs no backup.
    assert [path.name for path in (lab.folder / CHIP).glob("backup-*")] == ["backup-1.zip"]
    with zipfile.ZipFile(lab.folder / CHIP / "backup-1.zip") as backup:
        assert backup.read("0x08000000.bin") == FIRMWARE[:1024]
