"""The H7's supply and regulator (RM0433 chapter 6).

The supply is chosen by one write to PWR_CR3, which holds until the power is removed. A choice that does not
match the board's wiring leaves the core without power.
"""

from hil.virtual.model import ResetCause
from hil.virtual.peripherals import power
from hil.virtual.peripherals.base import bit, bits, in_field

_SYSCFG_PWRCR, _ODEN = 0x2C, 1
_CORE_MHZ = (200, 200, 300, 400)  # by VOS
_SUPPLY = 0x3F  # the bits of PWR_CR3 that the first write fixes


class PWR_CSR1:
    OFFSET = 0x04
    ACTVOSRDY, ACTVOS = bit(13), bits(15, 14)


class PWR_CR3:
    OFFSET = 0x0C
    BYPASS, LDOEN, SCUEN = bit(0), bit(1), bit(2)


class PWR_D3CR:
    OFFSET = 0x18
    VOSRDY, VOS = bit(13), bits(15, 14)


class Power(power.Power):
    """On a board whose core is powered by the LDO."""

    VOS = PWR_D3CR.VOS
    AT_RESET = {PWR_D3CR.OFFSET: in_field(1, PWR_D3CR.VOS)}
    SUPPLY_AT_POWER_ON = PWR_CR3.LDOEN | PWR_CR3.SCUEN

    def chosen(self, value: int) -> tuple[int, bool]:
        """What PWR_CR3 holds after its first write, and whether that supplies the core."""
        supply = value & (PWR_CR3.BYPASS | PWR_CR3.LDOEN)
        return supply, supply == PWR_CR3.LDOEN

    def reset(self) -> None:
        super().reset()
        if self.chip.reset_cause is ResetCause.POWER:
            self._supply, self._is_chosen, self.supplies_core = self.SUPPLY_AT_POWER_ON, False, True

    @property
    def scale(self) -> int:
        return super().scale if self._is_chosen else 1

    @property
    def is_boosted(self) -> bool:
        return bool(self.chip.peripherals["SYSCFG"].held(_SYSCFG_PWRCR) & _ODEN)

    def highest_mhz(self) -> int:
        return 480 if self.is_boosted and self.scale == 3 else _CORE_MHZ[self.scale]

    def check_ram_write(self) -> None:
        if not self._is_chosen:  # ST's own start-up code did so for years
            self.chip.violation("RAM was written before PWR_CR3 had chosen the supply.")

    def read(self, offset: int) -> int:
        ready = PWR_D3CR.VOSRDY if self._is_chosen else 0
        if offset == PWR_CSR1.OFFSET:
            return in_field(self.scale, PWR_CSR1.ACTVOS) | ready
        if offset == PWR_CR3.OFFSET:
            return self.held(offset) & ~_SUPPLY | self._supply
        return (
            self.held(offset) & ~PWR_D3CR.VOSRDY | ready if offset == PWR_D3CR.OFFSET else self.held(offset)
        )

    def write(self, offset: int, value: int) -> None:
        if offset == PWR_CR3.OFFSET and not self._is_chosen:
            self._is_chosen = True
            self._supply, self.supplies_core = self.chosen(value)
            if not self.supplies_core:
                self.chip.violation(
                    "PWR_CR3 chose a supply that this board lacks, so the core lost its power."
                )
        super().write(offset, value)


class SmpsPower(Power):
    """On a board whose core is powered directly by the switching regulator. Bit 2 of PWR_CR3 enables that."""

    def chosen(self, value: int) -> tuple[int, bool]:
        return value & _SUPPLY, value & _SUPPLY == bit(2)
