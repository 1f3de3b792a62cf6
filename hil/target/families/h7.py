"""The STM32H7 (RM0433, RM0455, RM0468, RM0477). It runs from RAM only.

Its flash is never written: pyOCD's algorithm for the H743 erases one sector too many, and firmware in flash
that sets the wrong supply locks the board out at every boot.
"""

import time
from dataclasses import dataclass, replace

from hil.errors import RigError
from hil.target.chip import Die
from hil.target.core import M7_DOUBLE
from hil.target.family import MHZ, DebugUnit, Family, OptionBytes, Registers, ResetFlags, bits

PWR_CSR1 = 0x5802_4804
PWR_CR3 = 0x5802_480C
CR3_SUPPLY = 0b111  # BYPASS, LDOEN, and SCUEN or SMPSEN
CR3_LDOEN = 1 << 1
_SUPPLY_SETTLE_S = 0.1


@dataclass(frozen=True, kw_only=True)
class Stm32H7(Family):
    actvosrdy: int = 13  # in PWR_CSR1: set once the supply has been chosen, which a reset does not undo

    def prepare_ram(self, registers: Registers, supply: str | None) -> None:
        """ST forbids writes to RAM until the supply is chosen. The wrong choice cuts the core's power."""
        if bits(registers.read32(PWR_CSR1), self.actvosrdy):
            return
        if supply != "ldo":
            raise RigError(
                "No firmware has chosen this H7's power supply since power-on, so its RAM must not be "
                "written. A wrong choice cuts the core's power, so hil does not guess. Nothing was written.",
                "Flash any firmware made for this board, such as an empty STM32CubeMX project, and let it "
                "start once after each power-on.",
            )
        registers.write32(PWR_CR3, registers.read32(PWR_CR3) & ~CR3_SUPPLY | CR3_LDOEN)
        deadline = time.monotonic() + _SUPPLY_SETTLE_S
        while not bits(registers.read32(PWR_CSR1), self.actvosrdy):
            if time.monotonic() > deadline:
                raise RigError("The H7's regulator did not become ready.", "Power-cycle the board.")
            time.sleep(0.001)


_RESET_FLAGS = ResetFlags(
    0x5802_44D0,
    rmvf=16,
    power=(21, 23),
    watchdog=(26, 28),
    software=24,
    low_power=30,
    option_bytes=(),
    pin=22,
)
_DEBUG_CLOCKS = 0b111 << 20  # of the trace units, the core's domain, and the domain that holds DBGMCU

H7 = Stm32H7(
    name="H7",
    reset_hz=64 * MHZ,
    uid_address=0x1FF1_E800,
    flash_size_address=0x1FF1_E880,
    reset_flags=_RESET_FLAGS,
    option_bytes=OptionBytes(0x5200_201C, software_watchdog=4, read_protection=0xFF00, unprotected=0xAA00),
    debug=DebugUnit(0x5C00_1000, {0x04: 0b111 | _DEBUG_CLOCKS, 0x34: 1 << 6, 0x54: 1 << 18}),
    watchdog_base=0x5800_4800,
    window_watchdog_base=0x5000_3000,
)
_H7A = replace(
    H7,
    uid_address=0x08FF_F800,
    flash_size_address=0x08FF_F80C,
    reset_flags=replace(_RESET_FLAGS, register=0x5802_4530),
)
_H7R = replace(
    _H7A,
    flash_size_address=None,
    actvosrdy=1,
    reset_flags=replace(_H7A.reset_flags, option_bytes=(17,)),
    option_bytes=OptionBytes(0x5200_2260, software_watchdog=4, read_protection=0, unprotected=0),
    debug=DebugUnit(0x5C00_1000, {0x04: 0b111 | 1 << 21, 0x3C: 1 << 11, 0x54: 1 << 18}),
)

# The H743 shares its device ID with the H742, which has 384 KiB of AXI RAM in place of 512.
DIES = (
    Die(H7, M7_DOUBLE, 0x450, "H743", "H7[45][0357].[BGI]", 128, axi_ram_kib=512, dtcm_kib=128),
    Die(H7, M7_DOUBLE, 0x450, "H742", "H742.[GI]", 128, axi_ram_kib=384, dtcm_kib=128),
    Die(H7, M7_DOUBLE, 0x483, "H723", "H7[23][035].[BEG]", 128, axi_ram_kib=320, dtcm_kib=128),
    Die(_H7A, M7_DOUBLE, 0x480, "H7A3", "H7[AB][03].[BGI]", 128, axi_ram_kib=1024, dtcm_kib=128),
    Die(_H7R, M7_DOUBLE, 0x485, "H7R3", "H7[RS][37].8", 64, axi_ram_kib=456, dtcm_kib=64),
)
