"""The L4's regulator, with its two ranges, and the supply of port G (RM0351 chapter 5)."""

from hil.virtual.core.shared import NEVER
from hil.virtual.peripherals import power
from hil.virtual.peripherals.base import bit, bits

_RANGE_1 = 1
_RISE_SECONDS = 20e-6


class PWR_CR1:
    OFFSET = 0x00
    VOS = bits(10, 9)


class PWR_CR2:
    OFFSET = 0x04
    IOSV = bit(9)


class PWR_SR2:
    OFFSET = 0x14
    VOSF = bit(10)


class PWR_CR5_PLUS:
    OFFSET = 0x80
    R1MODE = bit(8)


class Power(power.Power):
    VOS = PWR_CR1.VOS
    AT_RESET = {PWR_CR1.OFFSET: 0x200}

    def reset(self) -> None:
        super().reset()
        self._risen_at = 0

    @property
    def scale(self) -> int:
        return super().scale if self.chip.now >= self._risen_at else _RANGE_1 + 1

    def unpowered(self, pin: str) -> str | None:
        if pin[1] == "G" and int(pin[2:]) >= 2 and not self.field(PWR_CR2.IOSV):
            return f"{pin} has no supply until PWR_CR2.IOSV is set"
        return None

    def read(self, offset: int) -> int:
        if offset == PWR_SR2.OFFSET:
            return PWR_SR2.VOSF if self.chip.now < self._risen_at else 0
        return self.held(offset)

    def steady_until(self, offset: int) -> int:
        return self._risen_at if self.chip.now < self._risen_at else NEVER

    def write(self, offset: int, value: int) -> None:
        before = self.field(PWR_CR1.VOS)
        super().write(offset, value)
        if before != self.field(PWR_CR1.VOS) == _RANGE_1:
            self._risen_at = self.chip.now + self.chip.cycles_in(_RISE_SECONDS)


class BoostedPower(Power):
    AT_RESET = {**Power.AT_RESET, PWR_CR5_PLUS.OFFSET: PWR_CR5_PLUS.R1MODE}

    @property
    def is_boosted(self) -> bool:
        return not self.field(PWR_CR5_PLUS.R1MODE)
