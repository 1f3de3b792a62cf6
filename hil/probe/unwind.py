"""Unwinds a halted core's stack, from the current function to its callers."""

import struct
from dataclasses import dataclass

from hil.elf.file import Elf
from hil.errors import InputError
from hil.probe.connection import Device

SP, LR, PC = 13, 14, 15
_REGISTER_NAMES = (*(f"r{number}" for number in range(13)), "sp", "lr", "pc")

# ARMv7-M Architecture Reference Manual, B1.5.6 to B1.5.8.
_EXC_RETURN = 0xFFFF_FFE0
_RETURNS_TO_PSP = 1 << 2
_NO_FPU_FRAME = 1 << 4
_STACKED_REGISTERS = (0, 1, 2, 3, 12, LR, PC)
_FRAME_BYTES, _FPU_FRAME_BYTES = 0x20, 0x68
_XPSR_REALIGNED = 1 << 9

_MAX_HANDLER_DEPTH = 8
_SEARCH_BYTES = 16 * 1024


@dataclass(frozen=True)
class StackFrame:
    registers: dict[int, int]
    innermost: bool = True  # else its PC is a return address, and LR has been used since

    @property
    def pc(self) -> int:
        """An address in the instruction that this frame is at: for a caller, the call."""
        return self.registers[PC] & ~1 if self.innermost else (self.registers[PC] & ~1) - 2

    @property
    def sp(self) -> int:
        return self.registers[SP]


class Stack:
    def __init__(self, device: Device, elf: Elf) -> None:
        self._device = device
        self._elf = elf
        self._memories = device.slot.board.chip.rams
        self.top = StackFrame(
            {number: device.read_register(name) for number, name in enumerate(_REGISTER_NAMES)}
        )

    def caller(self, frame: StackFrame) -> StackFrame | None:
        registers = dict(frame.registers)
        rule = self._elf.debug_info.frame_rule(frame.pc)
        if rule is not None and rule.base_register in registers:
            registers[SP] = registers[rule.base_register] + rule.offset
            for number, offset in rule.saved.items():
                if number < SP or number == LR:
                    if not (stored := self._read(registers[SP] + offset, 4)):
                        return None
                    registers[number] = int.from_bytes(stored, "little")
        if rule is None or LR not in rule.saved:
            # LR names the caller only until the function makes a call of its own.
            used_since = self._elf.function_at(registers[LR] - 2) == self._elf.function_at(frame.pc)
            if not frame.innermost or (registers[LR] < _EXC_RETURN and used_since):
                return None
        return StackFrame(registers | {PC: registers[LR]}, innermost=False)

    def interrupted(self) -> StackFrame | None:
        """The code that the current exception interrupted, from what the core stacked on entry."""
        frame: StackFrame | None = self.top
        for _ in range(_MAX_HANDLER_DEPTH):
            frame = self.caller(frame) if frame else None
            if frame and frame.registers[PC] >= _EXC_RETURN:
                return self._unstack(frame)
        return None

    def stack_pointer_in_use(self) -> int:
        """The stack pointer of the interrupted code: an RTOS's threads run on PSP, and handlers on MSP."""
        link = self.top.registers[LR]
        from_thread = link >= _EXC_RETURN and link & _RETURNS_TO_PSP
        return self._device.read_register("psp") if from_thread else self.top.sp

    def deepest_call(self, start: int) -> int | None:
        """The call whose return address lies lowest on the stack: all that is left when stacking fails."""
        memory = next((memory for memory in self._memories if start in memory), range(0))
        start = start + 3 & ~3
        content = self._read(start, min(_SEARCH_BYTES, memory.stop - start)) or b""
        words = (word for (word,) in struct.iter_unpack("<I", content))
        return next((word - 3 for word in words if word & 1 and self._follows_call(word - 1)), None)

    def _follows_call(self, address: int) -> bool:
        try:
            first, second = struct.unpack("<HH", self._elf.read(address - 4, 4))
        except InputError:
            return False
        is_bl = first & 0xF800 == 0xF000 and second & 0xD000 == 0xD000
        is_blx = second & 0xFF87 == 0x4780
        return (is_bl or is_blx) and self._elf.function_at(address - 2) is not None

    def _unstack(self, frame: StackFrame) -> StackFrame | None:
        exc_return = frame.registers[PC]
        address = self._device.read_register("psp") if exc_return & _RETURNS_TO_PSP else frame.sp
        if not (stacked := self._read(address, _FRAME_BYTES)):
            return None
        *values, xpsr = struct.unpack("<8I", stacked)
        size = _FRAME_BYTES if exc_return & _NO_FPU_FRAME else _FPU_FRAME_BYTES
        sp = address + size + (4 if xpsr & _XPSR_REALIGNED else 0)
        return StackFrame(frame.registers | dict(zip(_STACKED_REGISTERS, values, strict=True)) | {SP: sp})

    def _read(self, address: int, size: int) -> bytes | None:
        """Reads RAM, or returns None outside it: a corrupt stack pointer must not look like a probe error."""
        if any(address in memory and address + size <= memory.stop for memory in self._memories):
            return self._device.read(address, size)
        return None
