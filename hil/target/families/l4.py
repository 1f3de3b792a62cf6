"""The STM32L4 (RM0351, RM0394) and L4+ (RM0432)."""

from dataclasses import replace

from hil.target.chip import Die
from hil.target.core import M4F
from hil.target.family import MHZ, Family, OptionBytes, ResetFlags

L4 = Family(
    name="L4",
    reset_hz=4 * MHZ,
    uid_address=0x1FFF_7590,
    flash_size_address=0x1FFF_75E0,
    reset_flags=ResetFlags(0x4002_1094, rmvf=23),
    option_bytes=OptionBytes(0x4002_2020, software_watchdog=16),
)
L4_PLUS = replace(L4, name="L4+")

DIES = (
    Die(L4, M4F, 0x464, "L412", "L4[12]2.[8B]", 40),
    Die(L4, M4F, 0x435, "L432", "L4[34][123].[BC]", 64),
    Die(L4, M4F, 0x462, "L452", "L4[56][12].[CE]", 160),
    Die(L4, M4F, 0x415, "L476", "L4[78][156].[CEG]", 96),
    Die(L4, M4F, 0x461, "L496", "L4[9A]6.[EG]", 320),
    Die(L4_PLUS, M4F, 0x471, "L4P5", "L4[PQ]5.[EG]", 320),
    Die(L4_PLUS, M4F, 0x470, "L4R5", "L4[RS][579].[GI]", 640),
)
