"""The few instructions in RAM that call the user's function and time it, and the choice of their address."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hil.elf.file import Elf
from hil.elf.names import plain_name
from hil.errors import RigError
from hil.probe.connection import Device
from hil.runtime.application import IPSR
from hil.target.core import XPSR_THUMB

# The core reads the counter itself, since halting and resuming cost an undocumented number of cycles. These
# instructions exist on every Cortex-M. The stub's request follows it in memory, and then its reply.
_CODE = struct.pack(
    "<40H",
    0xB672,  # cpsid i
    0xA713,  # adr   r7, request
    *(0xCF0F, 0x6001, 0x6013),  # ldm r7!, {r0-r3}; str r1, [r0]; str r3, [r2]     two of its stores
    *(0xCF0F, 0x6001, 0x6013),  # and the other two
    0xCF71,  # ldm   r7!, {r0, r4-r6}      PRIMASK, the counter, the function, the witness
    *(0x6822, 0x6833, 0x617A, 0x61BB),  # the counter and the witness, to the reply
    *(0xF380, 0x8810),  # msr   primask, r0
    *(0xF3BF, 0x8F6F),  # isb               so that a waiting interrupt is taken before the start
    0xCF0F,  # ldm   r7!, {r0-r3}          the arguments
    0x6826,  # ldr   r6, [r4]              start
    0x47A8,  # blx   r5
    0x6821,  # ldr   r1, [r4]              end
    0xB672,  # cpsid i
    0xA708,  # adr   r7, request
    *(0x64FE, 0x6539),  # the start and the end, to the reply
    *(0x6AFE, 0x6822, 0x6833, 0x657A, 0x65BB),  # the counter and the witness again
    0x65F8,  # and the function's result
    *(0x6C38, 0x2800, 0xD1DD),  # back to the first instruction, while the request says to repeat
    0x663F,  # str   r7, [r7, #96]         it has returned
    0xBE00,  # bkpt  0
    0x4770,  # bx    lr                    an empty function, to find what the stub itself costs
    *(0x46C0,) * 3,  # nop
)
_EMPTY_FUNCTION = len(_CODE) - 8
_STORES = 4
_REQUEST, _REPLY = struct.Struct("<17I"), struct.Struct("<6IiI12x")
_GUARD_BYTES = 32
_ALIGNMENT = 16

_LEAST_STACK_BYTES = 256
_AMPLE_STACK_BYTES = 8192
_HANDLER_STACK_BYTES = 2048  # kept free below the main stack, when the function runs on a task's
_HEAP_ENDS = ("__sbrk_heap_end", "heap_end", "__heap_end", "_sbrk::heap_end")  # of CubeMX's and newlib's sbrk
_NPRIV, _SPSEL = 1 << 0, 1 << 1  # CONTROL

# The Cortex-M7's caches (ARMv7-M Architecture Reference Manual, B2.2.7).
_CCR, _CACHES_ON, _ICIALLU, _DCCMVAC, _CACHE_LINE_BYTES = (
    0xE000_ED14,
    0b11 << 16,
    0xE000_EF50,
    0xE000_EF68,
    32,
)


@dataclass(frozen=True)
class StubRequest:
    function: int | None  # None for the empty one
    arguments: Sequence[int] = ()
    stores: Sequence[tuple[int, int]] = ()  # addresses and values, written before the call
    counter: int | None = None  # the register that is read just before and after the call
    witness: int | None = None  # one that is read together with it, a little further out
    masks_interrupts: bool = True
    repeats: bool = False


class StubReply(NamedTuple):
    counter_before: int
    witness_before: int
    start: int
    end: int
    counter_after: int
    witness_after: int
    result: int
    has_returned: int


class Stub:
    """The stub in RAM. Its layout is: code, request, reply, a guard, the outputs, a guard, and the window."""

    def __init__(self, device: Device, elf: Elf, window_bytes: int, output_bytes: int) -> None:
        """Takes over a core that is halted in the application, which is never returned to."""
        self._device = device
        self._output_bytes = output_bytes
        before_outputs = len(_CODE) + _padded(_REQUEST.size + _REPLY.size) + _GUARD_BYTES
        before_window = before_outputs + _padded(output_bytes) + _GUARD_BYTES
        size = before_window + _padded(window_bytes)
        self.address, stack = _find_room(device, elf, size)
        self.outputs, self.window = self.address + before_outputs, self.address + before_window
        self._request = self.address + len(_CODE)
        self._reply = self._request + _REQUEST.size
        device.write(self.address, _CODE)
        self._make_executable()
        device.write_register("sp", stack)
        device.write_register("xpsr", device.read_register("xpsr") & IPSR | XPSR_THUMB)
        if (control := device.read_register("control")) & _NPRIV:  # a task that may not read the counter
            device.write_register("control", control & ~_NPRIV)

    def prepare(self, request: StubRequest, outputs: bytes = b"", window: bytes = b"", fill: int = 0) -> None:
        """Writes all that a call needs at once. Resuming the core then makes the call."""
        unused = self._reply  # harmless to read and to write
        stores = [*[(unused, 0)] * (_STORES - len(request.stores)), *request.stores]
        words = [word for store in stores for word in store]
        function = self.address + _EMPTY_FUNCTION if request.function is None else request.function
        words += [
            request.masks_interrupts,
            request.counter or unused,
            function | 1,
            request.witness or unused,
        ]
        words += [*request.arguments, 0, 0, 0, 0][:4]
        content = _REQUEST.pack(*words, request.repeats) + bytes(_REPLY.size)
        content = content.ljust(self.outputs - self._request, bytes([fill])) + outputs
        content = content.ljust(self.window - self._request, bytes([fill])) + window
        self._device.write(self._request, content.ljust(_padded(len(content)), b"\0"))
        self._device.write_register("pc", self.address)

    def stop_repeating(self) -> None:
        self._device.write32(self._reply - 4, 0)

    def collect(self, fill: int = 0) -> tuple[StubReply | None, bytes, bool]:
        """The reply if the function has returned, the outputs, and whether a guard has changed."""
        content = self._device.read(self._reply, self.window - self._reply)
        reply, first = StubReply(*_REPLY.unpack_from(content)), self.outputs - self._reply
        last = first + self._output_bytes
        is_overwritten = any(byte != fill for byte in content[_REPLY.size : first] + content[last:])
        return reply if reply.has_returned == self._request else None, content[first:last], is_overwritten

    def _make_executable(self) -> None:
        """Makes the stub executable.

        The debugger's writes may stay in the data cache, which fetches do not see.
        """
        if self._device.read32(_CCR) & _CACHES_ON:
            first_line = self.address - self.address % _CACHE_LINE_BYTES
            for line in range(first_line, self._request, _CACHE_LINE_BYTES):
                self._device.write32(_DCCMVAC, line)
            self._device.write32(_ICIALLU, 0)


def _find_room(device: Device, elf: Elf, size: int) -> tuple[int, int]:
    """An address for the stub, and the stack pointer for the calls.

    The stub goes where a caller's own buffers would be, on the stack. If that is small, or is a task's, it
    goes at the top of the largest part of RAM that the image does not use, far from a heap that grows up.
    """
    chip, main_stack = device.slot.board.chip, device.read_register("msp")
    stack = device.read_register("sp") & -8
    ram = chip.rams[-1 if chip.axi_ram_kib else 0]  # where code can run
    top = int.from_bytes(elf.read(elf.vector_table, 4), "little")
    ram = range(
        ram.start, max(ram.stop, top if top >> 24 == ram.start >> 24 else 0)
    )  # a larger part of the line
    heap = _heap(device, elf, ram)
    stack_room = 0
    if ram.start < stack <= ram.stop and not device.read_register("control") & _SPSEL:
        used = [*heap, *(range(each.address, each.address + each.size) for each in elf.definitions)]
        used += elf.read_only_parts()
        # A stack that is declared as an array ends where that array starts.
        floors = (each.start if stack <= each.stop else each.stop for each in used if each.start < stack)
        stack_room = stack - max([ram.start, *floors]) - _ALIGNMENT
    on_stack = (stack - size) & -_ALIGNMENT
    if stack_room >= size + _AMPLE_STACK_BYTES:
        return on_stack, on_stack
    taken = [*heap, *(section.addresses for section in elf.sections)]
    taken += [range(address, address + len(data)) for address, data in elf.stored_parts()]
    taken.append(range(main_stack - max(stack_room, _HANDLER_STACK_BYTES), max(top, main_stack)))
    gap = max(_gaps(ram, taken), key=len, default=range(0))
    if len(gap) >= size + _ALIGNMENT:
        return (gap.stop - size) & -_ALIGNMENT, stack
    if stack_room >= size + _LEAST_STACK_BYTES:
        return on_stack, on_stack
    raise RigError(
        f"The image leaves {max(stack_room, len(gap)):,} bytes of RAM free, "
        f"and a call needs {size + _LEAST_STACK_BYTES:,} for its window, output and stack.",
        "Give the image a larger stack, or name its own buffers with --write and --read.",
    )


def _heap(device: Device, elf: Elf, ram: range) -> list[range]:
    """What malloc has taken so far, where the image has a usual name for its end."""
    named = (each for each in elf.definitions if "heap_end" in each.symbol and each.size == 4)
    ends = [device.read32(each.address) for each in named if plain_name(each.symbol) in _HEAP_ENDS]
    start = elf.symbol("_end") or elf.symbol("end")
    return [range(start.address if start else ram.start, end) for end in ends if end in ram]


def _gaps(ram: range, taken: list[range]) -> Iterator[range]:
    start = ram.start
    for part in sorted((each for each in taken if each), key=lambda each: each.start):
        yield range(start, min(part.start, ram.stop))
        start = max(start, part.stop)
    yield range(start, ram.stop)


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT
