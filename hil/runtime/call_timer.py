"""Counts the cycles of a call in an application that may use the counters itself."""

from hil.link.watch import DWT_CYCCNT
from hil.probe.connection import Device
from hil.runtime.application import SYST_CSR
from hil.runtime.call_stub import StubReply
from hil.target.core import DEMCR

_DWT_CTRL, _DWT_LAR, _DWT_KEY = 0xE000_1000, 0xE000_1FB0, 0xC5AC_CE55
_TRCENA, _CYCCNTENA = 1 << 24, 1
_SYST_RVR, _SYST_CVR = 0xE000_E014, 0xE000_E018
_SYST_ENABLE, _SYST_CLKSOURCE, _SYST_COUNTFLAG, _SYST_MAX = 1, 4, 1 << 16, 0xFF_FFFF
_SYST_DIVIDER = 8  # of the core clock, without CLKSOURCE
_MOST_DRIFT_CYCLES = 32


class CallTimer:
    """Times a call with CYCCNT, checked against SysTick.

    A Cortex-M0 has only SysTick, which may be in use.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self.is_disturbed = False
        self.why_untimed: str | None = None
        core = device.slot.board.chip.core
        self.has_cyccnt = core.has_cycle_counter
        device.write32(DEMCR, device.read32(DEMCR) | _TRCENA)
        self._systick = self._read_systick()
        is_free = not (self._systick[0] & _SYST_ENABLE and self._systick[1])
        if is_free:
            self._systick = _SYST_ENABLE | _SYST_CLKSOURCE, _SYST_MAX
            for register, value in ((_SYST_RVR, _SYST_MAX), (_SYST_CVR, 0), (SYST_CSR, self._systick[0])):
                device.write32(register, value)
        # For the stub: what it writes before a call, and the two registers that it reads.
        self.stores: list[tuple[int, int]] = []
        self.counter: int | None = None
        self.witness: int | None = None
        if self.has_cyccnt:
            device.write32(_DWT_CTRL, device.read32(_DWT_CTRL) | _CYCCNTENA)
            self.stores = [*([(_DWT_LAR, _DWT_KEY)] if core.has_dwt_lock else []), (DWT_CYCCNT, 0)]
            self.counter, self.witness = DWT_CYCCNT, _SYST_CVR
        elif is_free:
            self.stores, self.counter, self.witness = [(_SYST_CVR, 0)], _SYST_CVR, SYST_CSR
        else:
            self.why_untimed = f"The {core.label} has no cycle counter, and the application uses SysTick"

    def cycles(self, reply: StubReply) -> int | None:
        """Returns the cycles between the stub's two reads, or None if they cannot be trusted."""
        if self.counter is None:
            return None
        if not self.has_cyccnt:
            if reply.witness_after & _SYST_COUNTFLAG or self._read_systick() != self._systick:
                self.why_untimed = (
                    "SysTick times this core, and the function changes it or overflows its 24 bits"
                )
                return None
            return (reply.start - reply.end) & _SYST_MAX
        if reply.counter_before != reply.start and not self._agrees_with_systick(reply):
            self.is_disturbed = True
        return None if self.is_disturbed else (reply.end - reply.start) % 2**32

    def _agrees_with_systick(self, reply: StubReply) -> bool:
        if reply.counter_after == reply.end:  # it has stopped
            return False
        control, reload = self._systick
        divider = 1 if control & _SYST_CLKSOURCE else _SYST_DIVIDER
        ticks = reply.witness_before - reply.witness_after
        drift = (reply.counter_after - reply.counter_before) % 2**32 - ticks * divider + _MOST_DRIFT_CYCLES
        if drift % ((reload + 1) * divider) <= 2 * _MOST_DRIFT_CYCLES:
            return True
        # A function that sets the clock up gives SysTick a new period. That says nothing about CYCCNT.
        before, self._systick = self._systick, self._read_systick()
        return before != self._systick

    def _read_systick(self) -> tuple[int, int]:
        control = self._device.read32(SYST_CSR) & (_SYST_ENABLE | _SYST_CLKSOURCE)
        return control, self._device.read32(_SYST_RVR) & _SYST_MAX
