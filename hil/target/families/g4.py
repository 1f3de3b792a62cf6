"""The STM32G4 (RM0440)."""

from hil.target.chip import Die
from hil.target.core import M4F
from hil.target.family import MHZ, Family, OptionBytes, ResetFlags

G4 = Family(
    name="G4",
    reset_hz=16 * MHZ,
    uid_address=0x1FFF_7590,
    flash_size_address=0x1FFF_75E0,
    reset_flags=ResetFlags(0x4002_1094, rmvf=23),
    option_bytes=OptionBytes(0x4002_2020, software_watchdog=16),
)

DIES = (
    Die(G4, M4F, 0x468, "G431", "G4[34]1.[68B]", 32),
    Die(G4, M4F, 0x479, "G491", "G4[9A]1.[CE]", 112),
    Die(G4, M4F, 0x469, "G474", "G4(71|[78][34]).[BCE]", 128),
)
