"""DHCSR, core register access and vector catch (ARMv7-M ARM, C1.6). A reset keeps all of it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hil.virtual.core import exceptions as ex
from hil.virtual.core.engine import BASEPRI, CONTROL, FAULTMASK, FPSCR, MSP, PRIMASK, PSP, S0, THUMB, XPSR, R
from hil.virtual.core.shared import PC

if TYPE_CHECKING:
    from hil.virtual.core.core import VirtualCore

DFSR, DHCSR, DCRSR, DCRDR, DEMCR = 0xD30, 0xDF0, 0xDF4, 0xDF8, 0xDFC
HALTED, BKPT, VCATCH = 1 << 0, 1 << 1, 1 << 3  # DFSR

_DBGKEY = 0xA05F
_C_DEBUGEN, _C_HALT, _C_STEP, _C_MASKINTS = 1, 2, 4, 8
_S_REGRDY, _S_HALT, _S_SLEEP, _S_LOCKUP, _S_RETIRE_ST, _S_RESET_ST = (
    1 << n for n in (16, 17, 18, 19, 24, 25)
)
_REGWNR = 1 << 16
_VC_CORERESET, _VC_INTERR, _VC_HARDERR, _TRCENA = 1 << 0, 1 << 9, 1 << 10, 1 << 24
# Each catch bit of DEMCR, with the exception and the bits of CFSR that it catches.
_FAULT_CATCHES = (
    (1 << 4, ex.MEM_MANAGE, ex.IACCVIOL),
    (1 << 5, ex.USAGE_FAULT, ex.NOCP),
    (1 << 6, ex.USAGE_FAULT, ex.UNALIGNED | ex.DIVBYZERO),
    (1 << 7, ex.USAGE_FAULT, ex.UNDEFINSTR | ex.INVSTATE | ex.INVPC),
    (1 << 8, ex.BUS_FAULT, ex.IBUSERR | ex.PRECISERR | ex.IMPRECISERR),
    (_VC_INTERR, ex.HARD_FAULT, ex.STKERR | ex.UNSTKERR),
)

_SELECT_XPSR, _SELECT_SPECIAL = 16, 20
_INTEGER_REGISTERS = {**dict(enumerate(R)), _SELECT_XPSR: XPSR, 17: MSP, 18: PSP}
_FP_REGISTERS = {33: FPSCR, **{64 + n: S0 + n for n in range(32)}}
_SPECIAL_BYTES = (PRIMASK, BASEPRI, FAULTMASK, CONTROL)
_PRIVILEGED_SELECTORS = (17, 18, _SELECT_SPECIAL)
_IPSR, _NPRIV = 0x1FF, 1


class DebugControl:
    OFFSETS = frozenset((DFSR, DHCSR, DCRSR, DCRDR, DEMCR))

    def __init__(self, core: "VirtualCore") -> None:
        self._core = core
        self._engine = core.engine
        self._selectable = _INTEGER_REGISTERS | (_FP_REGISTERS if core.processor.instruction_set.fpu else {})
        self._control = self._data = self._demcr = self._causes = 0
        self._resets = self._resets_seen = self._instructions_seen = 0
        self.halted = threading.Event()

    @property
    def enabled(self) -> bool:
        return bool(self._control & _C_DEBUGEN)

    @property
    def stepping(self) -> bool:
        return self.enabled and bool(self._control & _C_STEP)

    @property
    def masks_interrupts(self) -> bool:
        return self.enabled and bool(self._control & _C_MASKINTS)

    @property
    def trace_enabled(self) -> bool:
        return bool(self._demcr & _TRCENA)

    def halt(self, cause: int) -> None:
        self._causes |= cause
        self._core.locked_up = self._core.sleeping = False
        self.halted.set()

    def on_reset(self) -> None:
        self._resets += 1
        if self.enabled and self._demcr & _VC_CORERESET:
            self.halt(VCATCH)
        else:
            self.halted.clear()

    def catch_vector(self, number: int) -> None:
        status = self._core.exceptions.cfsr
        catches = sum(flag for flag, caught, causes in _FAULT_CATCHES if caught == number and status & causes)
        if self.enabled and self._demcr & (catches | (_VC_HARDERR if number == ex.HARD_FAULT else 0)):
            self.halt(VCATCH)

    def status(self) -> int:
        """Returns DHCSR. It is safe while the core's thread runs, because the sticky bits come from
        counters.
        """
        core, halted = self._core, self.halted.is_set()
        resets, instructions = self._resets, self._engine.state.instructions
        flags = {
            _C_HALT | _S_HALT: halted,
            _S_SLEEP: core.sleeping,
            _S_LOCKUP: core.locked_up,
            _S_RETIRE_ST: instructions != self._instructions_seen
            or (core.is_executing and not core.sleeping),
            _S_RESET_ST: resets != self._resets_seen or core.held_in_reset,
        }
        self._resets_seen, self._instructions_seen = resets, instructions
        return self._control | _S_REGRDY | sum(flag for flag, is_set in flags.items() if is_set)

    def read(self, offset: int) -> int:
        if self._core.hides_debug_registers():
            return 0
        if offset == DHCSR:
            return self.status()  # the firmware's read clears the sticky bits too
        return {DFSR: self._causes, DCRDR: self._data, DEMCR: self._demcr}.get(offset, 0)

    def write(self, offset: int, value: int) -> None:
        if self._core.hides_debug_registers():
            return
        if offset == DHCSR and value >> 16 == _DBGKEY:
            self._write_control(value)
        elif offset == DFSR:
            self._causes &= ~value
        elif offset == DCRDR:
            self._data = value
        elif offset == DCRSR and self.halted.is_set():
            with self._privileged(value & 0x7F):
                if value & _REGWNR:
                    self._set_register(value & 0x7F, self._data)
                else:
                    self._data = self._get_register(value & 0x7F)
        elif offset == DEMCR:
            self._core.dwt.count_up_to_now()
            self._demcr = value

    def _write_control(self, value: int) -> None:
        if self._core.is_in_instruction:  # only a debugger can change C_DEBUGEN
            value = value & ~_C_DEBUGEN | self._control & _C_DEBUGEN
        self._control = value & (_C_DEBUGEN | _C_STEP | _C_MASKINTS)
        if not (self.enabled and value & _C_HALT):
            self.halted.clear()
        elif not self.halted.is_set() and not self._core.held_in_reset:
            self._core.afterwards(lambda: self.halt(HALTED))

    @contextmanager
    def _privileged(self, selector: int) -> Iterator[None]:
        """Unicorn hides these registers from a thread without privilege, as MRS does. A debugger has it."""
        engine, xpsr = self._engine, self._engine.get(XPSR)
        is_hidden = selector in _PRIVILEGED_SELECTORS and engine.get(CONTROL) & _NPRIV and not xpsr & _IPSR
        if is_hidden:
            engine.set(XPSR, xpsr | ex.SVCALL)
        yield
        if is_hidden:
            engine.set(XPSR, xpsr)

    def _get_register(self, selector: int) -> int:
        if selector == _SELECT_SPECIAL:
            return int.from_bytes(bytes(self._engine.get(r) & 0xFF for r in _SPECIAL_BYTES), "little")
        return self._engine.get(self._selectable[selector]) if selector in self._selectable else 0

    def _set_register(self, selector: int, value: int) -> None:
        engine = self._engine
        if selector == _SELECT_SPECIAL:
            for register, byte in zip(_SPECIAL_BYTES, value.to_bytes(4, "little"), strict=True):
                engine.set(register, byte)
        elif selector == _SELECT_XPSR:
            engine.set(XPSR, value & ~_IPSR | engine.get(XPSR) & _IPSR)
        elif selector == PC:
            engine.jump(value & ~1 | bool(engine.get(XPSR) & THUMB))
        elif selector in self._selectable:
            engine.set(self._selectable[selector], value)
