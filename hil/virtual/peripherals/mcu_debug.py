"""DBGMCU: the chip's identity, and what keeps running while the core sleeps or is halted."""

from collections.abc import Mapping

from hil.virtual.peripherals.base import Peripheral

_IDCODE, _CR = 0, 4
_DBG_SLEEP, _DBG_STOP = 1, 2


class McuDebug(Peripheral):
    FREEZE_BITS: Mapping[str, tuple[int, int]] = {"WWDG": (0x08, 11), "IWDG": (0x08, 12)}  # offset and bit
    HAS_DBG_SLEEP = True  # else the debugger always has the bus in Sleep mode
    reads_unclocked = True

    def reset(self) -> None:
        """Only a power-on resets it."""

    def keeps_clock(self, *, deep: bool) -> bool:
        """Whether the debugger can still use the bus while the core sleeps."""
        if deep:
            return bool(self.held(_CR) & _DBG_STOP)
        return not self.HAS_DBG_SLEEP or bool(self.held(_CR) & _DBG_SLEEP)

    def freezes(self, watchdog: str) -> bool:
        """Whether a watchdog stops while the core is halted."""
        offset, number = self.FREEZE_BITS[watchdog]
        return bool(self.held(offset) >> number & 1)

    def read(self, offset: int) -> int:
        return self.chip.model.idcode if offset == _IDCODE else self.held(offset)


class McuDebugWithoutSleep(McuDebug):
    HAS_DBG_SLEEP = False
