"""Peripherals that do no work, but whose set-up ST's HAL would fail if they read as 0.

CubeMX puts them into many projects, ahead of the model. Each holds what is written and is always ready.
"""

from hil.virtual.peripherals.base import Peripheral, bit, with_field


class RTC_ISR:
    OFFSET = 0x0C
    ALRAWF, ALRBWF, WUTWF, RSF, INITF, INIT = map(bit, (0, 1, 2, 5, 6, 7))


class Rtc(Peripheral):
    """An RTC whose time does not advance."""

    def read(self, offset: int) -> int:
        if offset != RTC_ISR.OFFSET:
            return self.held(offset)
        ready = RTC_ISR.ALRAWF | RTC_ISR.ALRBWF | RTC_ISR.WUTWF | RTC_ISR.RSF
        return with_field(ready | self.held(offset) & RTC_ISR.INIT, RTC_ISR.INITF, self.field(RTC_ISR.INIT))


class UsbOtg(Peripheral):
    """In device mode, with no host attached."""

    _GRSTCTL, _GINTSTS, _AHBIDL = 0x10, 0x14, bit(31)

    def read(self, offset: int) -> int:
        return {self._GRSTCTL: self._AHBIDL, self._GINTSTS: 0}.get(offset, self.held(offset))


class Adcs(Peripheral):
    """Up to three of the kind that has its own regulator. Every conversion ends at once and gives 0."""

    _STRIDE, _COMMON, _ISR, _CR = 0x100, 0x300, 0x00, 0x08
    _READY = bit(0) | bit(2) | bit(3) | bit(12)  # ADRDY, EOC, EOS and LDORDY
    _ADEN, _ADDIS = bit(0), bit(1)
    _COMMANDS = bit(1) | bit(2) | bit(3) | bit(4) | bit(5) | bit(31)  # disable, start, stop and calibrate

    def read(self, offset: int) -> int:
        return (
            self._READY if offset < self._COMMON and offset % self._STRIDE == self._ISR else self.held(offset)
        )

    def write(self, offset: int, value: int) -> None:
        if offset < self._COMMON and offset % self._STRIDE == self._CR:
            value |= self.held(offset) & self._ADEN
            value &= ~(self._COMMANDS | (self._ADEN if value & self._ADDIS else 0))
        super().write(offset, value)
