"""The families that run from RAM and need no code of their own. To program one, give it a file."""

from dataclasses import replace

from hil.target.chip import Die
from hil.target.core import M0_PLUS, M3, M4, M4F, M33
from hil.target.families.f0 import F0
from hil.target.families.f4 import F4
from hil.target.family import MHZ, DebugUnit, Family, OptionBytes, ResetFlags

_MSI_HZ = 2_097_152
_STOP_AND_STANDBY = {0x04: 0b110, 0x08: 0b11 << 11}  # these have no bit for sleep
_SPLIT_UID = (0x00, 0x04, 0x14)
_M0_DBGMCU = 0x4001_5800

F2 = Family(
    name="F2",
    reset_hz=16 * MHZ,
    uid_address=F4.uid_address,
    flash_size_address=F4.flash_size_address,
    reset_flags=F4.reset_flags,
    option_bytes=F4.option_bytes,
)
F3 = Family(
    name="F3",
    reset_hz=8 * MHZ,
    uid_address=F0.uid_address,
    flash_size_address=F0.flash_size_address,
    reset_flags=F0.reset_flags,
    option_bytes=F0.option_bytes,
)

G0 = Family(
    name="G0",
    reset_hz=16 * MHZ,
    uid_address=0x1FFF_7590,
    flash_size_address=0x1FFF_75E0,
    reset_flags=ResetFlags(0x4002_1060, rmvf=23),
    option_bytes=OptionBytes(0x4002_2020, software_watchdog=16, software_window_watchdog=19),
    debug=DebugUnit(_M0_DBGMCU, _STOP_AND_STANDBY, clock_enable=(0x4002_103C, 27)),
)
C0 = replace(G0, name="C0", reset_hz=12 * MHZ, uid_address=0x1FFF_7550, flash_size_address=0x1FFF_75A0)
U0 = replace(
    G0,
    name="U0",
    reset_hz=4 * MHZ,
    uid_address=0x1FFF_6E50,
    flash_size_address=0x1FFF_6EA0,
    reset_flags=ResetFlags(0x4002_1094, rmvf=23),
    debug=DebugUnit(_M0_DBGMCU, _STOP_AND_STANDBY, clock_enable=(0x4002_1050, 0)),
)
_U031 = replace(U0, uid_address=0x1FFF_3E50, flash_size_address=0x1FFF_3EA0)

L0 = Family(
    name="L0",
    reset_hz=_MSI_HZ,
    uid_address=0x1FF8_0050,
    uid_offsets=_SPLIT_UID,
    flash_size_address=0x1FF8_007C,
    reset_flags=ResetFlags(0x4002_1050, rmvf=23),
    option_bytes=OptionBytes(0x4002_201C, software_watchdog=20),
    debug=DebugUnit(_M0_DBGMCU, clock_enable=(0x4002_1034, 22)),
)
L1 = Family(
    name="L1",
    reset_hz=_MSI_HZ,
    uid_address=0x1FF8_00D0,
    uid_offsets=_SPLIT_UID,
    flash_size_address=0x1FF8_00CC,
    reset_flags=ResetFlags(0x4002_3834, rmvf=24),
    option_bytes=OptionBytes(0x4002_3C1C, software_watchdog=20),
)
_SMALL_L1 = replace(L1, uid_address=0x1FF8_0050, flash_size_address=0x1FF8_004C)

WB = Family(
    name="WB",
    reset_hz=4 * MHZ,
    uid_address=0x1FFF_7590,
    flash_size_address=0x1FFF_75E0,
    reset_flags=ResetFlags(0x5800_0094, rmvf=23),
    option_bytes=OptionBytes(0x5800_4020, software_watchdog=16, software_window_watchdog=19),
    debug=DebugUnit(settings={0x04: 0b111, 0x3C: 0b11 << 11}),
)
WL = replace(WB, name="WL")

L5 = Family(
    name="L5",
    reset_hz=4 * MHZ,
    uid_address=0x0BFA_0590,
    flash_size_address=0x0BFA_05E0,
    reset_flags=ResetFlags(0x4002_1094, rmvf=23),
    option_bytes=OptionBytes(
        0x4002_2040,
        software_watchdog=16,
        software_window_watchdog=19,
        trustzone=(0x4002_2040, 1 << 31, 1 << 31),
    ),
    debug=DebugUnit(0xE004_4000, _STOP_AND_STANDBY),
)
U5 = replace(
    L5,
    name="U5",
    uid_address=0x0BFA_0700,
    flash_size_address=0x0BFA_07A0,
    reset_flags=ResetFlags(0x4602_0CF4, rmvf=23),
)
U3 = replace(U5, name="U3", reset_hz=12 * MHZ, reset_flags=ResetFlags(0x4003_0D14, rmvf=23))
WBA = replace(U5, name="WBA", reset_hz=16 * MHZ)
_WBA5 = replace(WBA, uid_address=0x0BF9_0700, flash_size_address=0x0BF9_07A0)
H5 = Family(
    name="H5",
    reset_hz=32 * MHZ,
    uid_address=0x08FF_F800,
    flash_size_address=0x08FF_F80C,
    hiding_cache=0x4003_0400,
    reset_flags=ResetFlags(0x4402_0CF4, rmvf=23, option_bytes=()),
    # It has product states in place of read protection, and a closed chip does not answer at all.
    option_bytes=OptionBytes(
        0x4002_2050,
        software_watchdog=3,
        software_window_watchdog=4,
        read_protection=0,
        unprotected=0,
        trustzone=(0x4002_2070, 0xFF << 24, 0xB4 << 24),
    ),
    debug=DebugUnit(0x4402_4000, _STOP_AND_STANDBY),
)

DIES = (
    Die(C0, M0_PLUS, 0x443, "C011", "C011.[46]", 6),
    Die(C0, M0_PLUS, 0x453, "C031", "C031.[46]", 12),
    Die(C0, M0_PLUS, 0x44C, "C051", "C051.[68]", 12),
    Die(C0, M0_PLUS, 0x493, "C071", "C071.[8B]", 24),
    Die(C0, M0_PLUS, 0x44D, "C092", "C09[12].[BC]", 30, {"C091": 36}),
    Die(F2, M3, 0x411, "F205", "F2[01][57].[BCEFG]", 64, {"F205.C": 96, "F205.[EFG]|F215|F2.7": 128}),
    Die(F3, M4F, 0x438, "F334", "F3(03|28|34).[468]", 12),
    Die(F3, M4F, 0x439, "F302", "F3(0[12]|18).[68]", 16),
    Die(F3, M4F, 0x432, "F373", "F37[38].[8BC]", 16, {"F373.B": 24, "F37..C": 32}),
    Die(F3, M4F, 0x422, "F303", "F3(0[23]|58).[BC]", 32, {"F3...C": 40}),
    Die(F3, M4F, 0x446, "F303", "F3(0[23]|98).[DE]", 64),
    Die(G0, M0_PLUS, 0x466, "G031", "G0[34][01].[468]", 8),
    Die(G0, M0_PLUS, 0x456, "G051", "G0[56][01].[68]", 18),
    Die(G0, M0_PLUS, 0x460, "G071", "G0[78][01].[68B]", 36),
    Die(G0, M0_PLUS, 0x467, "G0B1", "G0[BC][01].[BCE]", 144),
    Die(H5, M33, 0x474, "H503", "H503.B", 32),
    Die(H5, M33, 0x478, "H533", "H5[23]3.[CE]", 272),
    Die(H5, M33, 0x484, "H563", "H5[67][23].[GI]", 640),
    Die(L0, M0_PLUS, 0x457, "L011", "L0[12][01].[34]", 2),
    Die(L0, M0_PLUS, 0x425, "L031", "L0[34]1.[46]|L010.6", 8),
    Die(L0, M0_PLUS, 0x417, "L053", "L0[56][123].[68]|L010.8", 8),
    Die(L0, M0_PLUS, 0x447, "L073", "L0[78][123].[8BZ]|L010.B", 20),
    Die(_SMALL_L1, M3, 0x416, "L151", "L1(00|5[12]).[68B]", 4, {"L100.8": 8, "L100.B|L15": 10, "L15..B": 16}),
    Die(_SMALL_L1, M3, 0x429, "L151", "L1(00|5[12]).[68B]", 4, {"L100.8": 8, "L100.B|L15": 16}),
    Die(L1, M3, 0x427, "L100", "L1(00|5[12]|62).C", 16, {"L1[56]": 32}),
    Die(L1, M3, 0x436, "L151", "L1(5[12]|62).[CD]", 32, {"L1...D": 48}),
    Die(L1, M3, 0x437, "L152", "L1(5[12]|62).E", 80),
    Die(L5, M33, 0x472, "L552", "L5[56]2.[CE]", 256),
    Die(_U031, M0_PLUS, 0x459, "U031", "U031.[468]", 12),
    Die(U0, M0_PLUS, 0x489, "U073", "U0[78]3.[8BC]", 40),
    Die(U3, M33, 0x454, "U375", "U3[78]5.[EG]", 256),
    Die(U3, M33, 0x42A, "U3B5", "U3[BC]5.[GI]", 640),
    Die(U5, M33, 0x455, "U535", "U5[34]5.[BCE]", 256),
    Die(U5, M33, 0x482, "U575", "U5[78]5.[GI]", 768),
    Die(U5, M33, 0x481, "U595", "U5[9A][59].[IJ]", 2496),
    Die(U5, M33, 0x476, "U5F7", "U5[FG][79].[IJ]", 3008),
    Die(WB, M4F, 0x494, "WB15", "WB1[05M].C", 12),
    Die(WB, M4F, 0x495, "WB35", "WB(3[05]|5[05M]).[CEGY]", 32, {"WB5": 64, "WB5[5M].[EGY]": 192}),
    Die(_WBA5, M33, 0x492, "WBA52", "WBA5[245M].[EG]", 96, {"WBA5..G": 128}),
    Die(WBA, M33, 0x4B0, "WBA62", "WBA6[2345M].[GI]", 192, {"WBA6..I": 512}),
    Die(WL, M4, 0x497, "WLE5", "WL[5E][45M].[8BC]", 20, {"WL...B": 48, "WL...C": 64}),
)
