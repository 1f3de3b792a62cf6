"""The F4's regulator: voltage scale and over-drive, which set the highest clock."""

from hil.virtual.core.shared import NEVER
from hil.virtual.peripherals import power
from hil.virtual.peripherals.base import Bits, bit, bits, in_field

_OVERDRIVE_STEP_SECONDS = 50e-6


class PWR_CR:
    OFFSET = 0x00
    VOS, ODEN, ODSWEN = bits(15, 14), bit(16), bit(17)


class PWR_CSR:
    OFFSET = 0x04
    VOSRDY, ODRDY, ODSWRDY = map(bit, (14, 16, 17))


CR, CSR = PWR_CR, PWR_CSR


class Power(power.Power):
    VOS = CR.VOS
    AT_RESET = {CR.OFFSET: in_field(3, CR.VOS)}
    NEEDS_PLL_OFF = True

    def reset(self) -> None:
        super().reset()
        self._ready_at = {CSR.ODRDY: NEVER, CSR.ODSWRDY: NEVER}

    @property
    def is_boosted(self) -> bool:
        return self._is_ready(CSR.ODSWRDY)

    def read(self, offset: int) -> int:
        if offset != CSR.OFFSET:
            return self.held(offset)
        scaled = self.chip.rcc.is_on("PLL") or not self.NEEDS_PLL_OFF
        return (CSR.VOSRDY if scaled else 0) | sum(filter(self._is_ready, self._ready_at))

    def steady_until(self, offset: int) -> int:
        return min((at for at in self._ready_at.values() if at > self.chip.now), default=NEVER)

    def write(self, offset: int, value: int) -> None:
        if offset != CR.OFFSET:
            return
        value &= ~CR.VOS | in_field(max(self.chip.model.scales), CR.VOS)  # the F407 has only the lower bit
        if not self.chip.model.boosted_scales:
            value &= ~(CR.ODEN | CR.ODSWEN)
        changed = value ^ self.held(offset)
        if changed & CR.VOS and self.NEEDS_PLL_OFF and self.chip.rcc.is_on("PLL"):
            self.chip.violation("The voltage scale was changed while the PLL was on, so it kept its value.")
            value ^= changed & CR.VOS
        for enable, ready in ((CR.ODEN, CSR.ODRDY), (CR.ODSWEN, CSR.ODSWRDY)):
            if changed & enable:
                self._ready_at[ready] = self._start_step(enable) if value & enable else NEVER
        super().write(offset, value)

    def _is_ready(self, flag: Bits) -> bool:
        return self.chip.now >= self._ready_at[flag]

    def _start_step(self, enable: int) -> int:
        if self.chip.rcc.source == "PLL":
            self.chip.violation("Over-drive never became ready: the core already ran from the PLL.")
            return NEVER
        if enable == CR.ODSWEN and not self._is_ready(CSR.ODRDY):
            self.chip.violation("Over-drive never became ready: ODSWEN was set before ODRDY.")
            return NEVER
        # The manual asks for this order, but a HAL whose time base is a timer cannot keep it.
        if enable == CR.ODSWEN and (others := self.chip.rcc.clocked_peripherals() - {self.name}):
            self.chip.violation(
                f"Over-drive was switched on while the clock of {min(others)} was already on."
            )
        return self.chip.now + self.chip.cycles_in(_OVERDRIVE_STEP_SECONDS)


class F407Power(Power):
    AT_RESET = {CR.OFFSET: in_field(1, CR.VOS)}
    NEEDS_PLL_OFF = False


class F401Power(Power):
    AT_RESET = {CR.OFFSET: in_field(2, CR.VOS)}
