"""What hil sets on a chip while it is connected: DBGMCU, and the watchdogs."""

import logging
import time

from hil.target.family import DebugUnit, Family, Registers

log = logging.getLogger(__name__)

# IWDG, which is the same in every family.
_KR, _PR, _RLR, _SR, _WINR = 0x0, 0x4, 0x8, 0xC, 0x10  # WINR reads 0 where there is no window
_KEY_UNLOCK, _KEY_REFRESH = 0x5555, 0xAAAA
_DIVIDE_BY_256, _LONGEST_RELOAD = 6, 0xFFF
_UPDATE_S = 0.1  # a new setting takes five cycles of a clock of about 32 kHz
_REFRESH_EVERY_S = 0.5

# WWDG, likewise.
_CR, _CFR = 0x0, 0x4
_WDGA, _HIGHEST_COUNT = 1 << 7, 0x7F


class DebugSettings:
    """Keeps the debug port alive under firmware that sleeps, and stops the watchdogs of a halted core."""

    def __init__(self, registers: Registers, debug: DebugUnit) -> None:
        self._registers = registers
        self._debug = debug
        self._found: dict[int, int] = {}
        self._enabled_clock = False

    def apply(self) -> None:
        self.enable_clock()
        for offset, value in self._debug.settings.items():
            address = self._debug.base + offset
            self._found.setdefault(address, self._registers.read32(address))
            self._registers.write32(address, value)

    def restore(self) -> None:
        """Restores the settings.

        A reset does not clear them, and with them an F4 may fault on waking from WFI.
        """
        self.enable_clock()
        for address, value in self._found.items():
            self._registers.write32(address, value)
        if self._debug.clock_enable and self._enabled_clock:  # with it, a G0 may fault on waking from Stop
            address, bit = self._debug.clock_enable
            self._registers.write32(address, self._registers.read32(address) & ~(1 << bit))

    def enable_clock(self) -> None:
        """Enables the clock of DBGMCU. This is needed again after every reset."""
        if self._debug.clock_enable:
            address, bit = self._debug.clock_enable
            if not (enabled := self._registers.read32(address)) & 1 << bit:
                self._enabled_clock = True
                self._registers.write32(address, enabled | 1 << bit)


class HardwareWatchdog:
    """The watchdog that starts at every reset and cannot be stopped.

    Its period of about 0.4 s is less than one erase takes.
    """

    def __init__(self, registers: Registers, base: int) -> None:
        self._registers = registers
        self._base = base
        self._refreshed_at = 0.0

    def lengthen(self) -> None:
        """Sets the longest period, which is at least 17 s, until the next reset."""
        log.debug("lengthening the watchdog's period")
        for offset, value in ((_KR, _KEY_UNLOCK), (_PR, _DIVIDE_BY_256), (_RLR, _LONGEST_RELOAD)):
            self._registers.write32(self._base + offset, value)
        deadline = time.monotonic() + _UPDATE_S
        while self._registers.read32(self._base + _SR) and time.monotonic() < deadline:
            time.sleep(0.001)
        self.refresh()

    def refresh(self) -> None:
        self._registers.write32(self._base + _KR, _KEY_REFRESH)
        self._refreshed_at = time.monotonic()

    def refresh_if_due(self) -> None:
        """Refreshes the watchdog, but seldom, since the write shares a bus with the code that is being
        timed.
        """
        if time.monotonic() > self._refreshed_at + _REFRESH_EVERY_S:
            self.refresh()


def calm_watchdogs(registers: Registers, family: Family) -> list[tuple[int, int]]:
    """Lets an application's watchdogs be refreshed at any time, and gives the writes that refresh them.

    Neither can be stopped, and the IWDG does not tell whether it runs.
    """
    base = family.watchdog_base
    if registers.read32(base + _WINR) not in (0, _LONGEST_RELOAD):
        registers.write32(base + _KR, _KEY_UNLOCK)
        registers.write32(base + _WINR, _LONGEST_RELOAD)
    HardwareWatchdog(registers, base).lengthen()
    refreshes = [(base + _KR, _KEY_REFRESH)]
    base = family.window_watchdog_base
    if registers.read32(base + _CR) & _WDGA:
        registers.write32(base + _CFR, registers.read32(base + _CFR) | _HIGHEST_COUNT)
        refreshes.append((base + _CR, _WDGA | _HIGHEST_COUNT))
    return refreshes
