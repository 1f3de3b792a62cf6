"""A timer as a time base: it counts up, and interrupts on each update. It has no channels."""

from collections.abc import Mapping
from math import ceil

from hil.virtual.core.shared import NEVER
from hil.virtual.model import Block, ClockGate
from hil.virtual.peripherals.base import EventSource, bit


class TIM_CR1:
    OFFSET = 0x00
    CEN, URS, OPM, ARPE = map(bit, (0, 2, 3, 7))


class TIM_DIER:
    OFFSET = 0x0C
    UIE = bit(0)


class TIM_SR:
    OFFSET = 0x10
    UIF = bit(0)


class TIM_EGR:
    OFFSET = 0x14
    UG = bit(0)


class TIM_CNT:
    OFFSET = 0x24


class TIM_PSC:
    OFFSET = 0x28


class TIM_ARR:
    OFFSET = 0x2C


class Timer(EventSource):
    HIGHEST = 0xFFFF

    def reset(self) -> None:
        self.registers = {TIM_ARR.OFFSET: self.HIGHEST}
        self._prescaler, self._reload = 0, self.HIGHEST  # those in use; the registers are their buffers
        self._count = 0.0  # with the part of a count that the prescaler holds
        self._counted_at = 0
        self._cycles_per_count = 0.0  # 0 while it is stopped

    def reconfigured(self) -> None:
        self._advance()
        self._set_speed()

    def next_event_at(self) -> int:
        if not self.field(TIM_DIER.UIE):
            return NEVER
        self._advance()
        if self.field(TIM_SR.UIF):
            self.raise_interrupt()
        return self._reaches(self._last_count + 1)

    def read(self, offset: int) -> int:
        self._advance()
        return int(self._count) if offset == TIM_CNT.OFFSET else self.held(offset)

    def steady_until(self, offset: int) -> int:
        return self._reaches(int(self._count) + 1 if offset == TIM_CNT.OFFSET else self._last_count + 1)

    def write(self, offset: int, value: int) -> None:
        self._advance()
        if offset == TIM_SR.OFFSET:
            self.registers[offset] = self.held(offset) & value
            return
        if offset == TIM_CNT.OFFSET:
            self._count = value & self.HIGHEST
        elif offset != TIM_EGR.OFFSET:
            self.registers[offset] = value & self.HIGHEST if offset == TIM_ARR.OFFSET else value
        elif value & TIM_EGR.UG:
            self._count = 0
            self._update(flagged=not self.field(TIM_CR1.URS))
        if not self.field(TIM_CR1.ARPE):
            self._reload = self.held(TIM_ARR.OFFSET)
        self._set_speed()
        self.chip.core.reconsider()

    @property
    def _last_count(self) -> int:
        """A counter that is already past its reload value goes on to the highest."""
        return self._reload if self._count < self._reload + 1 else self.HIGHEST

    def _reaches(self, count: int) -> int:
        if not self._cycles_per_count:
            return NEVER
        return self._counted_at + max(1, ceil((count - self._count) * self._cycles_per_count))

    def _set_speed(self) -> None:
        rcc = self.chip.rcc
        self._cycles_per_count = 0
        if self.field(TIM_CR1.CEN) and self._reload and self.name not in rcc.stopped:
            self._cycles_per_count = (self._prescaler + 1) * rcc.clocks.core_hz / rcc.timer_hz(self.name)

    def _advance(self) -> None:
        cycles, self._counted_at = self.chip.now - self._counted_at, self.chip.now
        if not self._cycles_per_count:
            return
        cycles_to_update = (self._last_count + 1 - self._count) * self._cycles_per_count
        if cycles < cycles_to_update:
            self._count += cycles / self._cycles_per_count
            return
        self._update(flagged=True)
        if self.field(TIM_CR1.OPM):
            self.registers[TIM_CR1.OFFSET] &= ~TIM_CR1.CEN
        self._set_speed()
        self._count = 0
        if self._cycles_per_count:
            self._count = (cycles - cycles_to_update) / self._cycles_per_count % (self._reload + 1)

    def _update(self, *, flagged: bool) -> None:
        self._prescaler, self._reload = self.held(TIM_PSC.OFFSET) & 0xFFFF, self.held(TIM_ARR.OFFSET)
        if flagged:
            self.registers[TIM_SR.OFFSET] = TIM_SR.UIF


class WideTimer(Timer):
    HIGHEST = 0xFFFF_FFFF


def apb1_timers(
    gate: ClockGate, interrupts: Mapping[int, int], wide: tuple[int, ...] = (2, 5)
) -> dict[str, Block]:
    """TIM2 to TIM7 and TIM12 to TIM14, which have the same addresses and bits in most families."""
    blocks = {}
    for number, interrupt in interrupts.items():
        place = number - 2 if number < 12 else number - 6
        kind = WideTimer if number in wide else Timer
        blocks[f"TIM{number}"] = Block(kind, 0x4000_0000 + 0x400 * place, gate, place, interrupt)
    return blocks
