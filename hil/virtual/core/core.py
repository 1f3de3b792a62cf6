"""The processor: runs instructions until something happens, then does what the architecture says."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hil.virtual.core import exceptions as ex
from hil.virtual.core.coresight import BreakpointUnit, Dwt
from hil.virtual.core.data_cache import DataCache
from hil.virtual.core.debug import BKPT, HALTED, DebugControl
from hil.virtual.core.engine import THUMB, XPSR, Engine, R, Stop
from hil.virtual.core.exceptions import Exceptions, Fault
from hil.virtual.core.shared import LR, PC, SP, Kind, Trap
from hil.virtual.core.system_control import ACTLR, DISDEFWBUF, SCR, SLEEPDEEP, SystemControl
from hil.virtual.memory import FLASH_END, BusError

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip

_SLICE_INSTRUCTIONS = 200_000  # a few milliseconds, after which sent bytes go to the host
_LOCKUP_ADDRESS = 0xFFFF_FFFE
_WFI = 3
_TRAPS = {
    Trap.UNDEFINED: (ex.UNDEFINSTR, "The instruction at {pc} does not exist on this core."),
    Trap.NO_COPROCESSOR: (ex.NOCP, "The instruction at {pc} needs an FPU, and CPACR has not enabled one."),
    Trap.UNALIGNED: (ex.UNALIGNED, "The instruction at {pc} needs an aligned address."),
    Trap.DIVIDE_BY_ZERO: (ex.DIVBYZERO, "The instruction at {pc} divided by zero, which CCR traps."),
    Trap.FLASH_UNREADABLE: (ex.UNDEFINSTR, ""),  # the chip has said why
}


@dataclass(frozen=True)
class Wait:
    """The core has nothing to do before cycle `until`, and would spend the time in turns of `period`."""

    until: int
    period: int


class VirtualCore:
    def __init__(self, chip: "VirtualChip") -> None:
        self.chip = chip
        self.processor = chip.model.processor
        self.on_timed_section: Callable[[], None] = lambda: None
        self.engine = Engine(chip.memories, self.processor)
        self.locked_up = self.sleeping = self.held_in_reset = self.is_in_instruction = False
        self.sleep_cycles = 0
        self._deferred: list[Callable[[], None]] = []
        self._faulted = False
        self.exceptions = Exceptions(self)
        self.debug = DebugControl(self)
        self.dwt = Dwt(self)
        self.data_cache = DataCache(chip)
        self.system = SystemControl(self)
        self.peripherals = [self.system, self.dwt, BreakpointUnit(self)]
        self.engine.connect(self._load, self._store, self._trap)

    @property
    def is_executing(self) -> bool:
        """Powered, and not halted, locked up or held in reset. It may be waiting."""
        stopped = self.debug.halted.is_set() or self.locked_up or self.held_in_reset
        return not stopped and self.chip.power.supplies_core

    @property
    def sleeps_deeply(self) -> bool:
        return self.sleeping and bool(self.system.held(SCR) & SLEEPDEEP)

    def runs_from_flash(self) -> bool:
        return self.is_in_instruction and self.chip.bus.is_flash(self.engine.state.pc)

    def reset(self) -> None:
        self.engine.reset()
        self.exceptions.reset()
        self.system.reset()
        self.locked_up = self.sleeping = False
        vectors = self.chip.flash_memory.data
        self.engine.set(R[SP], int.from_bytes(vectors[0:4], "little") & ~3)
        self.engine.set(R[LR], 0xFFFF_FFFF)
        self.engine.jump(int.from_bytes(vectors[4:8], "little"))
        self.debug.on_reset()

    def hides_debug_registers(self) -> bool:
        """True if the access under way is the firmware's, on a core that shows them only to a debugger."""
        hidden = self.processor.is_v6m and self.is_in_instruction
        if hidden:
            self.chip.violation(
                "The firmware used the DWT or a debug register, which this core hides from it."
            )
        return hidden

    def lock_up(self) -> None:
        self.engine.jump(_LOCKUP_ADDRESS | 1)
        self.locked_up = True

    def reconsider(self) -> None:
        """Ends the run after this instruction, since the next event may have changed."""
        self.engine.state.stop_at = 0

    def afterwards(self, action: Callable[[], None]) -> None:
        """Does something between instructions: at once, or when the one under way has ended."""
        if self.is_in_instruction:
            self._deferred.append(action)
            self.reconsider()
        else:
            action()

    def wait(self, cycles: int) -> None:
        self.sleep_cycles += cycles if self.sleeping else 0
        self.engine.pass_time(cycles)

    def run(self) -> Wait | None:
        """Runs for a while, or takes one exception."""
        state, stepping = self.engine.state, self.debug.stepping
        due_at = self._sample_interrupts()
        if not self.is_executing:  # a watchdog has reset it, and the debugger has caught that
            return None
        if not self._take_interrupt():
            if self.sleeping:
                return Wait(due_at, 1)
            if self._can_fetch():
                state.stop_at = due_at
                state.instruction_limit = state.instructions + (1 if stepping else _SLICE_INSTRUCTIONS)
                started_at = state.instructions
                if self._execute() and state.idle_period:
                    return Wait(due_at, state.idle_period)
                stepping = stepping and state.instructions > started_at
        if stepping and self.is_executing:
            self.debug.halt(HALTED)
        return None

    def _sample_interrupts(self) -> int:
        """Pends what is raised now, and says when to look again."""
        due_at = min(source.next_event_at() for source in self.chip.clocked_event_sources)
        return min(due_at, self.system.next_tick_at())

    def _take_interrupt(self) -> bool:
        number = self.exceptions.waiting()
        self.engine.state.interrupt_waiting = number is not None
        if number is None or self.debug.masks_interrupts:
            return False
        if self.exceptions.preempts(number, despite_primask=True):
            self.sleeping = False
        if taken := self.exceptions.preempts(number):
            self.exceptions.enter(number)
        return taken

    def _can_fetch(self) -> bool:
        pc = self.engine.get(R[PC])
        if self.engine.code_memory(pc) is None:
            never_executable = 0x4000_0000 <= pc < 0x6000_0000 or pc >= 0xA000_0000
            self.exceptions.raise_fault(Fault(ex.IACCVIOL if never_executable else ex.IBUSERR))
        elif not self.engine.get(XPSR) & THUMB:
            self.exceptions.raise_fault(Fault(ex.INVSTATE))
        else:
            return True
        return False

    def _execute(self) -> bool:
        """Runs instructions. Returns True if the run ended with nothing to handle."""
        self.chip.refresh_code()
        started_at = self.engine.state.instructions
        self.is_in_instruction, self._faulted = True, False
        try:
            stop = self.engine.run()
        finally:
            self.is_in_instruction = False
        if self._deferred:
            actions, self._deferred = self._deferred, []
            for action in actions:
                action()
        elif stop is Stop.BREAKPOINT or self.engine.state.at_breakpoint:
            self._hit_breakpoint()
        elif stop is Stop.SUPERVISOR_CALL:
            self.exceptions.raise_now(ex.SVCALL)
        elif stop is Stop.STACK_LIMIT:
            self.exceptions.raise_fault(Fault(ex.STKOF))
        elif self.engine.state.instructions > started_at and self._finish_hint():
            pass
        elif stop is Stop.REFUSED:
            self._handle_refusal()
        else:
            return True
        return False

    def _hit_breakpoint(self) -> None:
        self.engine.jump(self.engine.get(R[PC]) | 1)
        if self.debug.enabled:
            self.debug.halt(BKPT)
        else:
            self.exceptions.raise_hard_fault(ex.DEBUGEVT)

    def _finish_hint(self) -> bool:
        """Carries out a hint instruction.

        WFI sleeps. YIELD and WFE, which may always return early, do nothing.
        """
        pc = self.engine.state.pc
        instruction, size = self.engine.instruction_at(pc)
        if instruction.kind is Kind.HINT:
            self.engine.set(R[PC], pc + size | 1)
            self.sleeping = instruction.offset == _WFI
        return instruction.kind is Kind.HINT

    def _handle_refusal(self) -> None:
        pc, thumb = self.engine.get(R[PC]), bool(self.engine.get(XPSR) & THUMB)
        if pc >= ex.EXC_RETURN_PREFIX and self.exceptions.active:
            self.exceptions.leave(pc | thumb)
        elif self._can_fetch():
            self.chip.violation(_TRAPS[Trap.UNDEFINED][1].format(pc=f"{pc:#010x}"))
            self.exceptions.raise_fault(Fault(ex.UNDEFINSTR))

    def _fault(self, fault: Fault, sentence: str, *, precise: bool = True) -> None:
        """Takes a fault.

        Unicorn finishes the current instruction, so a precise fault restores the registers.
        """
        if self._faulted:
            return
        self._faulted = True
        engine, pc = self.engine, self.engine.state.pc
        saved = {register: engine.get(register) for register in (*R[:PC], XPSR)}
        if sentence:
            self.chip.violation(sentence.format(pc=f"{pc:#010x}"))

        def take() -> None:
            if precise:
                for register, value in saved.items():
                    engine.set(register, value)
                engine.jump(pc | 1)
            self.exceptions.raise_fault(fault)

        self.afterwards(take)

    def _trap(self, trap: Trap) -> None:
        status, sentence = _TRAPS[trap]
        sealed = trap is Trap.FLASH_UNREADABLE and self.chip.flash.is_sealed
        self._fault(Fault(ex.IBUSERR if sealed else status), sentence)

    def _load(self, address: int, size: int) -> int:
        try:
            value, steady_until = self.chip.bus.poll(address, size)
        except BusError:
            self._fault(
                Fault(ex.PRECISERR, address), f"The read of {address:#010x} at {{pc}} caused a bus error."
            )
            return 0
        state = self.engine.state
        if steady_until > state.cycles:
            state.steady_address = address
            state.steady_until = min(steady_until, state.steady_until)
        return value

    def _store(self, address: int, size: int, value: int) -> None:
        if address < FLASH_END and self.chip.bus.memory_at(address, size):
            self.engine.forget_it_state()
        try:
            self.chip.bus.write(address, size, value & (1 << 8 * size) - 1)
        except BusError:
            # The write buffer lets the core run on, so it learns neither the address nor the instruction.
            unbuffered = self.processor.is_v6m or bool(self.system.held(ACTLR) & DISDEFWBUF)
            precise = unbuffered or address >= 0xE000_0000
            fault = Fault(ex.PRECISERR, address) if precise else Fault(ex.IMPRECISERR)
            self._fault(fault, f"The write to {address:#010x} at {{pc}} caused a bus error.", precise=precise)
