"""The STM32F0 (RM0091). It runs from RAM only."""

from dataclasses import dataclass

from hil.target.chip import Die
from hil.target.core import M0
from hil.target.family import MHZ, DebugUnit, Family, OptionBytes, Registers, ResetFlags

RCC_APB2ENR = 0x4002_1018
APB2ENR_SYSCFGEN = 1 << 0
SYSCFG_CFGR1 = 0x4001_0000
CFGR1_MEM_MODE_SRAM = 0b11


@dataclass(frozen=True, kw_only=True)
class Stm32F0(Family):
    def prepare_ram(self, registers: Registers, supply: str | None) -> None:
        """The Cortex-M0 has no VTOR. It finds its vectors at address 0, where this puts the start of RAM."""
        registers.write32(RCC_APB2ENR, registers.read32(RCC_APB2ENR) | APB2ENR_SYSCFGEN)
        registers.write32(SYSCFG_CFGR1, registers.read32(SYSCFG_CFGR1) | CFGR1_MEM_MODE_SRAM)


F0 = Stm32F0(
    name="F0",
    reset_hz=8 * MHZ,
    uid_address=0x1FFF_F7AC,
    flash_size_address=0x1FFF_F7CC,
    reset_flags=ResetFlags(0x4002_1024, rmvf=24),
    option_bytes=OptionBytes(0x4002_201C, software_watchdog=8, read_protection=0b110, unprotected=0),
    debug=DebugUnit(0x4001_5800, {0x04: 0b110, 0x08: 0b11 << 11}, clock_enable=(RCC_APB2ENR, 22)),
)

DIES = (
    Die(F0, M0, 0x444, "F031", "F03[018].[46]", 4),
    Die(F0, M0, 0x445, "F042", "F0(4[28]|70).[46]", 6),
    Die(F0, M0, 0x440, "F051", "F05[18].[468]|F030.8", 8),
    Die(F0, M0, 0x448, "F072", "F07[128].[8B]|F070.B", 16),
    Die(F0, M0, 0x442, "F091", "F09[18].[BC]|F030.C", 32),
)
