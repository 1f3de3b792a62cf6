"""The independent watchdog (IWDG) and the window watchdog (WWDG), which are alike in every family."""

from hil.virtual.core.shared import NEVER
from hil.virtual.model import Block, ClockGate, ResetCause
from hil.virtual.peripherals.base import EventSource, bit, bits, field_of

_REFRESH, _UNLOCK, _START = 0xAAAA, 0x5555, 0xCCCC
_LAST_CHANCE_CYCLES = 2000
_OLD_WDGTB, _NEW_WDGTB = bits(8, 7), bits(13, 11)  # a chip has one of them in WWDG_CFR


class IWDG_KR:
    OFFSET = 0x00


class IWDG_PR:
    OFFSET = 0x04
    PR = bits(2, 0)


class IWDG_RLR:
    OFFSET = 0x08
    RL = bits(11, 0)


class IWDG_WINR:
    OFFSET = 0x10
    WIN = bits(11, 0)


class WWDG_CR:
    OFFSET = 0x00
    T, WDGA = bits(6, 0), bit(7)


class WWDG_CFR:
    OFFSET = 0x04
    W = bits(6, 0)


class Watchdog(EventSource):
    """Resets the chip when its time runs out. The time is kept in seconds, as the core's clock may change."""

    CAUSE: ResetCause

    def reset(self) -> None:
        super().reset()
        self._expires_at: float | None = None

    @property
    def is_running(self) -> bool:
        return self._expires_at is not None

    def run_while_stopped(self, seconds: float) -> None:
        """Counts time that the core's clock has not counted, because the core was halted or locked up."""
        frozen = self.chip.core.debug.halted.is_set() and self.chip.mcu_debug.freezes(self.name)
        if self._expires_at is not None and not frozen:
            self._expires_at -= seconds
            self.next_event_at()

    def skip_polling(self, cycles: int) -> None:
        """Called before the clock jumps over a loop that polls flash."""

    def next_event_at(self) -> int:
        if self._expires_at is None:
            return NEVER
        left = self.chip.cycles_in(self._expires_at - self.chip.seconds)
        if left <= 0:
            self.expire()
            return self.chip.now
        # The turns of a waiting loop are skipped. If the loop refreshes the watchdog, it needs a last turn.
        return self.chip.now + (left - _LAST_CHANCE_CYCLES if left > 2 * _LAST_CHANCE_CYCLES else left)

    def expire(self) -> None:
        self._expires_at = None
        self.chip.core.afterwards(lambda: self.chip.reset(self.CAUSE))

    def _expire_in(self, seconds: float) -> None:
        before, self._expires_at = self._expires_at, self.chip.seconds + seconds
        if before is None or self._expires_at < before:
            self.chip.core.reconsider()


class IndependentWatchdog(Watchdog):
    CAUSE = ResetCause.INDEPENDENT_WATCHDOG
    AT_RESET = {IWDG_PR.OFFSET: 0, IWDG_RLR.OFFSET: IWDG_RLR.RL, IWDG_WINR.OFFSET: IWDG_WINR.WIN}

    def reset(self) -> None:
        super().reset()
        self._unlocked = False
        self._refresh_after = 0
        # A loop that only waits and refreshes the watchdog still counts as idle.
        self.chip.core.engine.state.repeatable_write = self.base + IWDG_KR.OFFSET
        self.chip.core.engine.state.ignored_value = NEVER
        if self.chip.flash.starts_watchdog:
            self._count_from(IWDG_RLR.RL)

    def skip_polling(self, cycles: int) -> None:
        """The loop may refresh the watchdog in every turn, so it gets one more turn before the time is up."""
        if self._expires_at is not None and self._expires_at > self.chip.seconds:
            self._refresh_after = self.chip.now + cycles + _LAST_CHANCE_CYCLES

    def next_event_at(self) -> int:
        if self._expires_at is not None and self.chip.now < self._refresh_after:
            return self._refresh_after
        return super().next_event_at()

    def write(self, offset: int, value: int) -> None:
        if offset != IWDG_KR.OFFSET:
            self._change_setting(offset, value)
            return
        key = value & 0xFFFF
        self._unlocked = key == _UNLOCK
        if key == _START and self._expires_at is None:
            self._count_from(IWDG_RLR.RL)
        elif key == _REFRESH and self._expires_at is not None:
            if self._is_early(self._expires_at):
                self.expire()
            else:
                self._count_from(self.field(IWDG_RLR.RL))
        # Firmware refreshes in every turn of its main loop, and a call of Python for each is slow.
        self.chip.core.engine.state.ignored_value = NEVER if self.is_running or self._unlocked else _REFRESH

    def _change_setting(self, offset: int, value: int) -> None:
        if not self._unlocked:
            self.chip.violation("IWDG was set up without the key 0x5555, so it kept its settings.")
        elif offset in self.AT_RESET:
            self.registers[offset] = value
            if offset == IWDG_WINR.OFFSET and self.is_running:
                self._count_from(self.field(IWDG_RLR.RL))

    def _is_early(self, expires_at: float) -> bool:
        window = self.registers.get(IWDG_WINR.OFFSET, IWDG_WINR.WIN)
        return window != IWDG_WINR.WIN and expires_at - self.chip.seconds > (window + 1) * self._tick_seconds

    @property
    def _tick_seconds(self) -> float:
        return min(256, 4 << self.field(IWDG_PR.PR)) / self.chip.model.lsi_hz

    def _count_from(self, count: int) -> None:
        self._expire_in((count + 1) * self._tick_seconds)


class OldIndependentWatchdog(IndependentWatchdog):
    """Without a window."""

    AT_RESET = {IWDG_PR.OFFSET: 0, IWDG_RLR.OFFSET: IWDG_RLR.RL}


class WindowWatchdog(Watchdog):
    """Resets when its counter falls below 0x40, or is refreshed while above the window."""

    CAUSE = ResetCause.WINDOW_WATCHDOG
    _LOWEST = 0x40
    AT_RESET = {WWDG_CR.OFFSET: WWDG_CR.T, WWDG_CFR.OFFSET: WWDG_CFR.W}

    def read(self, offset: int) -> int:
        if offset == WWDG_CR.OFFSET and self._expires_at is not None:
            return WWDG_CR.WDGA | self._count(self._expires_at)
        return self.held(offset)

    def steady_until(self, offset: int) -> int:
        return 0

    def write(self, offset: int, value: int) -> None:
        if offset != WWDG_CR.OFFSET:
            count = None if self._expires_at is None else self._count(self._expires_at)
            self.registers[offset] = value
            if count is not None:
                self._count_from(count)
        elif self._expires_at is None and not value & WWDG_CR.WDGA:
            self.registers[offset] = value
        elif self._expires_at and self._count(self._expires_at) > self.held(WWDG_CFR.OFFSET) & WWDG_CFR.W:
            self.expire()
        else:
            self._count_from(value & WWDG_CR.T)

    @property
    def _tick_seconds(self) -> float:
        settings = self.held(WWDG_CFR.OFFSET)
        divider = 4096 << (field_of(settings, _OLD_WDGTB) | field_of(settings, _NEW_WDGTB))
        return divider / self.chip.rcc.bus_hz(self.name)

    def _count(self, expires_at: float) -> int:
        return min(WWDG_CR.T, self._LOWEST + int((expires_at - self.chip.seconds) / self._tick_seconds))

    def _count_from(self, count: int) -> None:
        self._expire_in((count + 1 - self._LOWEST) * self._tick_seconds)


def watchdogs(
    apb1: ClockGate, independent: type[IndependentWatchdog] = IndependentWatchdog
) -> dict[str, Block]:
    """Both, where most families have them."""
    return {
        "IWDG": Block(independent, 0x4000_3000),
        "WWDG": Block(WindowWatchdog, 0x4000_2C00, apb1, 11),
    }
