"""The STM32F7 (RM0385, RM0410, RM0431)."""

from dataclasses import replace

from hil.target.chip import Die
from hil.target.core import M7, M7_DOUBLE
from hil.target.families.f4 import F4
from hil.target.family import MHZ, Family

F7 = Family(
    name="F7",
    reset_hz=16 * MHZ,
    uid_address=0x1FF0_F420,
    flash_size_address=0x1FF0_F442,
    reset_flags=F4.reset_flags,
    option_bytes=F4.option_bytes,
)
_F72 = replace(F7, uid_address=0x1FF0_7A10, flash_size_address=0x1FF0_7A22)

DIES = (
    Die(_F72, M7, 0x452, "F722", "F7[23][023].[8CE]", 256),
    Die(F7, M7, 0x449, "F746", "F7[45][056].[8EG]", 320),
    Die(F7, M7_DOUBLE, 0x451, "F767", "F7[67][5789].[GI]", 512),
)
