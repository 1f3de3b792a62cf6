"""Exception priorities, entry and return (ARMv7-M ARM, B1.5)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hil.virtual.core.engine import BASEPRI, CONTROL, FAULTMASK, FPSCR, MSP, PRIMASK, PSP, S0, THUMB, XPSR, R
from hil.virtual.core.shared import LR, PC, SP
from hil.virtual.memory import BusError

if TYPE_CHECKING:
    from hil.virtual.core.core import VirtualCore

NMI, HARD_FAULT, MEM_MANAGE, BUS_FAULT, USAGE_FAULT = 2, 3, 4, 5, 6
SVCALL, PENDSV, SYSTICK, FIRST_INTERRUPT = 11, 14, 15, 16

# CFSR
IACCVIOL, IBUSERR, PRECISERR, IMPRECISERR, UNSTKERR, STKERR, BFARVALID = (
    1 << n for n in (0, 8, 9, 10, 11, 12, 15)
)
UNDEFINSTR, INVSTATE, INVPC, NOCP, STKOF, UNALIGNED, DIVBYZERO = (
    1 << n for n in (16, 17, 18, 19, 20, 24, 25)
)
# HFSR
VECTTBL, FORCED, DEBUGEVT = 1 << 1, 1 << 30, 1 << 31

EXC_RETURN_PREFIX = 0xFF00_0000
_EXC_RETURN, _NON_SECURE_EXC_RETURN = 0xFFFF_FFE1, 0xFFFF_FFA0  # the fixed bits; the second on ARMv8-M
_TO_PROCESS_STACK, _TO_THREAD, _BASIC_FRAME = 1 << 2, 1 << 3, 1 << 4
_RETURN_MODES = {
    frame | mode for frame in (0, _BASIC_FRAME) for mode in (0, _TO_THREAD, _TO_THREAD | _TO_PROCESS_STACK)
}
_SPSEL = 1 << 1
_IPSR, _PADDED, _FLAGS = 0x1FF, 1 << 9, 0xF80F_0000
_BASIC_REGISTERS = (R[0], R[1], R[2], R[3], R[12], R[LR], R[PC], XPSR)
_FP_REGISTERS = (*range(S0, S0 + 16), FPSCR)
_BASIC_BYTES, _EXTENDED_BYTES = 0x20, 0x68
_THREAD_PRIORITY = 256
_ENTRY_CYCLES, _RETURN_CYCLES = 11, 9  # and one more to fetch
_ENABLE_BITS = {MEM_MANAGE: 1 << 16, BUS_FAULT: 1 << 17, USAGE_FAULT: 1 << 18}  # in SHCSR


@dataclass(frozen=True)
class Fault:
    status: int  # bits of CFSR
    address: int | None = None

    @property
    def exception(self) -> int:
        return USAGE_FAULT if self.status >> 16 else BUS_FAULT if self.status >> 8 else MEM_MANAGE


class Exceptions:
    def __init__(self, core: "VirtualCore") -> None:
        self._core = core
        self._engine = core.engine
        non_secure = core.processor.instruction_set.v8 and not core.chip.model.is_secure
        self._exc_return = _NON_SECURE_EXC_RETURN if non_secure else _EXC_RETURN
        self.reset()

    def reset(self) -> None:
        self.active: list[int] = []
        self.pending: set[int] = set()
        self.enabled_interrupts: set[int] = set()
        self.priorities: dict[int, int] = {NMI: -2, HARD_FAULT: -1}
        self.priority_group = self.vector_table = self.handler_enables = 0
        self.table_at_zero = 0  # where the memory that is mapped to address 0 also lies
        self.cfsr = self.hfsr = self.bfar = 0
        self.cycles = 0

    def waiting(self) -> int | None:
        """The most urgent exception that is pending and enabled, masked or not."""
        ready = (n for n in self.pending if n < FIRST_INTERRUPT or n in self.enabled_interrupts)
        return min(ready, key=lambda number: (self.priorities.get(number, 0), number), default=None)

    def preempts(self, number: int, *, despite_primask: bool = False) -> bool:
        levels = [_THREAD_PRIORITY, *(self._level(self.priorities.get(n, 0)) for n in self.active)]
        if base := self._engine.get(BASEPRI):
            levels.append(self._level(base))
        if self._engine.get(PRIMASK) and not despite_primask:
            levels.append(0)
        if self._engine.get(FAULTMASK):
            levels.append(-1)
        return self._level(self.priorities.get(number, 0)) < min(levels)

    def _level(self, priority: int) -> int:
        return priority if priority < 0 else priority & -(2 << self.priority_group)

    def raise_interrupt(self, number: int) -> None:
        """A peripheral holds its line high. That pends the interrupt again only after its handler ends."""
        if FIRST_INTERRUPT + number not in self.active:
            self.pending.add(FIRST_INTERRUPT + number)

    def raise_fault(self, fault: Fault) -> None:
        self.cfsr |= fault.status
        if fault.address is not None:
            self.cfsr |= BFARVALID
            self.bfar = fault.address
        if self.handler_enables & _ENABLE_BITS[fault.exception]:
            self.raise_now(fault.exception)
        else:
            self.raise_hard_fault(FORCED)

    def raise_now(self, number: int) -> None:
        """A synchronous exception: if it cannot be taken at once, it escalates."""
        if self.preempts(number):
            self.enter(number)
        else:
            self.raise_hard_fault(FORCED)

    def raise_hard_fault(self, status: int) -> None:
        if self.preempts(HARD_FAULT):
            self.hfsr |= status
            self.enter(HARD_FAULT)
        else:
            self._core.lock_up()

    def enter(self, number: int) -> None:
        engine = self._engine
        on_process_stack = not self.active and bool(engine.get(CONTROL) & _SPSEL)
        link = self._exc_return | (0 if engine.state.fpu_used else _BASIC_FRAME)
        link |= (0 if self.active else _TO_THREAD) | (_TO_PROCESS_STACK if on_process_stack else 0)
        if not self._push_frame():
            self.cfsr |= STKERR
            if number > HARD_FAULT:
                self.hfsr |= FORCED
                number = HARD_FAULT
        self.pending.discard(number)
        try:
            handler = self._core.chip.bus.read((self.vector_table or self.table_at_zero) + 4 * number, 4)
        except BusError:
            self.hfsr |= VECTTBL
            self._core.lock_up()
            return
        self.active.append(number)
        engine.set(XPSR, engine.get(XPSR) & _FLAGS | THUMB | number)  # this selects the main stack
        engine.set(R[LR], link)
        engine.state.fpu_used = False
        self._go_to(handler, _ENTRY_CYCLES)
        self._core.debug.catch_vector(number)

    def leave(self, link: int) -> None:
        """Returns from an exception, after the handler has branched to `link`, an EXC_RETURN value."""
        engine = self._engine
        to_thread = bool(link & _TO_THREAD)
        if link ^ self._exc_return not in _RETURN_MODES or to_thread != (len(self.active) == 1):
            self.raise_fault(Fault(INVPC))
            return
        stack = PSP if link & _TO_PROCESS_STACK else MSP
        extended = not link & _BASIC_FRAME
        registers, size = _frame_layout(extended)
        frame = engine.get(stack)
        try:
            saved = {r: self._core.chip.bus.read(frame + 4 * n, 4) for n, r in enumerate(registers)}
        except BusError:
            self.raise_fault(Fault(UNSTKERR))
            return
        if self.active.pop() != NMI:
            engine.set(FAULTMASK, 0)
        xpsr, pc = saved.pop(XPSR), saved.pop(R[PC])
        engine.set(stack, frame + size + (4 if xpsr & _PADDED else 0))
        for register, value in saved.items():
            engine.set(register, value)
        engine.set(XPSR, xpsr & ~(_IPSR | _PADDED) | (self.active[-1] if self.active else 0))
        if to_thread:
            engine.set(CONTROL, engine.get(CONTROL) & ~_SPSEL | (_SPSEL if stack == PSP else 0))
        engine.state.fpu_used = extended
        self._go_to(pc & ~1 | bool(xpsr & THUMB), _RETURN_CYCLES)

    def _push_frame(self) -> bool:
        """Pushes the frame. Returns False if a word could not be stored; the stack pointer still moves."""
        engine = self._engine
        registers, size = _frame_layout(bool(engine.state.fpu_used))
        top = engine.get(R[SP])
        frame = (top - size) & 0xFFFF_FFF8
        engine.set(R[SP], frame)
        stored = True
        for place, register in enumerate(registers):
            value = engine.get(register) | (_PADDED if register == XPSR and top & 4 else 0)
            try:
                self._core.chip.bus.write(frame + 4 * place, 4, value)
            except BusError:
                stored = False
        return stored

    def _go_to(self, target: int, cycles: int) -> None:
        self.cycles += cycles
        self._engine.pass_time(cycles)
        self._engine.jump(target)


def _frame_layout(extended: bool) -> tuple[tuple[int, ...], int]:
    return (
        (_BASIC_REGISTERS + _FP_REGISTERS, _EXTENDED_BYTES) if extended else (_BASIC_REGISTERS, _BASIC_BYTES)
    )
