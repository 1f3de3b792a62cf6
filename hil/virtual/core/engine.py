"""Unicorn, with the C hooks attached and memory mapped. Only one thread at a time may use it."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import addressof, byref, c_void_p
from enum import Enum, auto
from typing import Any

import unicorn
from unicorn import arm_const as arm
from unicorn.unicorn_py3.unicorn import uclib

from hil.virtual.core import shared
from hil.virtual.core.decode import Instruction, decode, size_of
from hil.virtual.core.processors import Processor
from hil.virtual.core.shared import NEVER, PC, AddressWindow, DecodedSlot, Shared, Trap
from hil.virtual.memory import Memory

XPSR, MSP, PSP = arm.UC_ARM_REG_XPSR, arm.UC_ARM_REG_MSP, arm.UC_ARM_REG_PSP
CONTROL, FPSCR, S0 = arm.UC_ARM_REG_CONTROL, arm.UC_ARM_REG_FPSCR, arm.UC_ARM_REG_S0
PRIMASK, BASEPRI, FAULTMASK = arm.UC_ARM_REG_PRIMASK, arm.UC_ARM_REG_BASEPRI, arm.UC_ARM_REG_FAULTMASK
R = (
    *range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R12 + 1),
    arm.UC_ARM_REG_SP,
    arm.UC_ARM_REG_LR,
    arm.UC_ARM_REG_PC,
)
THUMB = 1 << 24

_TRANSLATION_BUFFER = 32 << 20  # Unicorn would reserve 1 GiB


class Stop(Enum):
    ASKED = auto()
    SUPERVISOR_CALL = auto()
    BREAKPOINT = auto()
    STACK_LIMIT = auto()
    REFUSED = auto()  # Unicorn could not fetch or run the instruction at PC


_QEMU_EXCEPTIONS = {2: Stop.SUPERVISOR_CALL, 7: Stop.BREAKPOINT, 19: Stop.STACK_LIMIT}


class Engine:
    def __init__(self, memories: Sequence[Memory], processor: Processor) -> None:
        self._memories = memories
        self._instruction_set = processor.instruction_set
        self._library = shared.native_library()
        self._block = ctypes.create_string_buffer(self._library.core_size())
        self.state = Shared.from_buffer(self._block)
        self.state.counts_instructions = not processor.has_timing_model
        # UC_MODE_MCLASS would force a Cortex-M33.
        model = getattr(arm, f"UC_CPU_ARM_CORTEX_{processor.unicorn_model}")
        self._unicorn = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, model)
        self._unicorn.ctl_set_tcg_buffer_size(_TRANSLATION_BUFFER)
        self._windows: list[AddressWindow] = []
        self._stop = Stop.ASKED
        self._error: BaseException | None = None
        self._map_memory()
        self._attach_hooks()
        self._at_reset = self._unicorn.context_save()

    def connect(
        self,
        read: Callable[[int, int], int],
        write: Callable[[int, int, int], None],
        trap: Callable[[Trap], None],
    ) -> None:
        self.state.decode = shared.DecodeCallback(self._guarded(self._decode_into))
        self.state.trap = shared.TrapCallback(self._guarded(lambda number: trap(Trap(number))))
        self.state.read_bus = shared.ReadCallback(self._guarded(read))
        self.state.write_bus = shared.WriteCallback(self._guarded(write))

    def run(self) -> Stop:
        self._stop = Stop.ASKED
        self.state.at_breakpoint = self.state.idle_period = self.state.checks_due_at = 0
        try:
            self._unicorn.emu_start(self.get(R[PC]) | 1, NEVER)
        except unicorn.UcError:
            self._stop = Stop.REFUSED
        if self._error is not None:
            raise self._error
        return self._stop

    def reset(self) -> None:
        self._unicorn.context_restore(self._at_reset)
        self.state.fpu_used = False
        self.empty_caches(code=True, data=True)
        self.forget_loop()

    def get(self, register: int) -> int:
        return int(self._unicorn.reg_read(register)) & 0xFFFF_FFFF

    def set(self, register: int, value: int) -> None:
        whole = arm.UC_ARM_REG_XPSR_NZCVQG if register == XPSR else register  # else GE would stay
        self._unicorn.reg_write(whole, value & 0xFFFF_FFFF)
        if register in (XPSR, CONTROL):
            # Of the writes that Unicorn offers, only this one makes it notice a change of mode.
            self._unicorn.reg_write(arm.UC_ARM_REG_APSR_NZCV, self.get(XPSR))

    def jump(self, target: int) -> None:
        """Jumps to the target, whose bit 0 becomes the Thumb bit."""
        self.set(R[PC], target)
        self._library.redirect(self._block, target & ~1)
        self.forget_loop()

    def forget_it_state(self) -> None:
        """Clears the IT bits, which Unicorn stores before a memory hook and does not clear afterwards."""
        self._unicorn.reg_write(arm.UC_ARM_REG_EPSR, THUMB)

    def pass_time(self, cycles: int) -> None:
        self._library.pass_time(self._block, cycles)

    def start_profile(self, edges: Sequence[int]) -> None:
        state = self.state
        state.profile_edges = (ctypes.c_uint64 * len(edges))(*edges)
        state.profile_cycles = (ctypes.c_uint64 * (len(edges) + 1))()
        state.profile_edge_count, state.profiled_until = len(edges), state.cycles

    def take_profile(self) -> dict[int, int]:
        state, count = self.state, self.state.profile_edge_count
        cycles = dict(zip(state.profile_edges[:count], state.profile_cycles[1 : count + 1], strict=True))
        state.profile_edge_count = 0
        return cycles

    def forget_loop(self) -> None:
        self._library.forget_loop(self._block)

    def empty_caches(self, *, code: bool, data: bool) -> None:
        self._library.empty_caches(self._block, code, data)

    def forget_code(self, address: int, size: int) -> None:
        """Drops Unicorn's translations of memory that was changed from outside it."""
        self._unicorn.ctl_remove_cache(address, address + size)

    def code_memory(self, address: int) -> Memory | None:
        return next((m for m in self._memories if m.executable and m.holds(address, 2)), None)

    def instruction_at(self, address: int) -> tuple[Instruction, int]:
        """The instruction and its size."""
        first, second = self._halves(address)
        return decode(first, second, self._instruction_set), size_of(first)

    def _halves(self, address: int) -> tuple[int, int]:
        memory = self.code_memory(address)
        both = int.from_bytes(memory.read(address, 4), "little") if memory else 0
        first = both & 0xFFFF
        return first, both >> 16 if size_of(first) == 4 else 0

    def _decode_into(self, address: int, slot: Any) -> None:
        memory = self.code_memory(address)
        first, second = self._halves(address)
        pointer = memory.pointer + address - memory.base if memory else None
        instruction = decode(first, second, self._instruction_set)
        slot[0] = DecodedSlot(pointer, address, first, second, size_of(first), *instruction)

    def _guarded(self, callback: Callable[..., int | None]) -> Callable[..., int | None]:
        """Wraps a callback so that an exception ends the run and is raised there.

        ctypes would only print it.
        """

        def guarded(*arguments: Any) -> int | None:
            try:
                return callback(*arguments)
            except BaseException as error:
                self._error = error
                self.state.stop_at = 0
                return 0

        return guarded

    def _window(self, base: int) -> Any:
        self._windows.append(AddressWindow(addressof(self._block), base))
        return byref(self._windows[-1])

    def _map_memory(self) -> None:
        """Whatever is not memory goes to the bus, which knows the peripherals and the holes."""
        start = 0
        for memory in sorted(self._memories, key=lambda memory: memory.base):
            self._map_bus(start, memory.base)
            access = unicorn.UC_PROT_READ
            access |= unicorn.UC_PROT_WRITE if memory.writable else 0
            access |= unicorn.UC_PROT_EXEC if memory.executable else 0
            # Mapped read-only from the start, it would report a store and then carry it out.
            self._unicorn.mem_map_ptr(memory.base, memory.size, unicorn.UC_PROT_ALL, memory.pointer)
            self._unicorn.mem_protect(memory.base, memory.size, access)
            start = memory.base + memory.size
        self._map_bus(start, 1 << 32)

    def _map_bus(self, start: int, end: int) -> None:
        if start < end:
            window, hooks = self._window(start), self._library
            _check(
                uclib.uc_mmio_map(
                    self._handle, start, end - start, hooks.on_read, window, hooks.on_write, window
                )
            )

    @property
    def _handle(self) -> Any:
        return self._unicorn._uch  # the Python binding can attach only Python callbacks

    def _attach_hooks(self) -> None:
        state = self.state
        state.unicorn = self._handle
        state.read_register = ctypes.cast(uclib.uc_reg_read, c_void_p)
        state.write_register = ctypes.cast(uclib.uc_reg_write, c_void_p)
        state.stop = ctypes.cast(uclib.uc_emu_stop, c_void_p)
        state.register_ids[:] = R[:PC]
        state.yield_at = NEVER
        for kind, hook, context in (
            (unicorn.UC_HOOK_CODE, self._library.on_instruction, self._block),
            (unicorn.UC_HOOK_MEM_WRITE_PROT, self._library.on_flash_write, self._window(0)),
        ):
            _check(uclib.uc_hook_add(self._handle, byref(ctypes.c_size_t()), kind, hook, context, 1, 0))
        self._unicorn.hook_add(unicorn.UC_HOOK_INTR, self._on_exception)

    def _on_exception(self, _unicorn: Any, number: int, _context: None) -> None:
        self._stop = _QEMU_EXCEPTIONS.get(number, Stop.REFUSED)
        self._unicorn.emu_stop()


def _check(status: int) -> None:
    if status != unicorn.UC_ERR_OK:
        raise unicorn.UcError(status)
