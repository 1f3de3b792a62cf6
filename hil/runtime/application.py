"""The user's application on the board: checking that it is there, and running it to where the test starts."""

import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hil.elf.file import Elf, Section
from hil.errors import InputError, RigError
from hil.link.messages import Progress
from hil.link.watch import CoreStopped, CoreWatch, Expectation
from hil.probe.connection import Device
from hil.probe.faults import describe_stop
from hil.probe.unwind import Stack
from hil.runtime.start_breakpoints import StartBreakpoints
from hil.target.board import CCM_BASE, FLASH_BASE
from hil.target.chip import EXTERNAL_MEMORY
from hil.target.core import DEMCR, VTOR

IPSR = 0x1FF  # in xPSR: the exception that is being handled
SYST_CSR = 0xE000_E010

_SYST_INTERRUPTS = 0b11  # ENABLE and TICKINT
_NVIC_ISER, _ISER_WORDS = 0xE000_E100, 6
_CATCH_CONFIGURABLE_FAULTS = 0b11_1111 << 4  # DEMCR. CubeMX's handlers for them are endless loops
_CHECKED_BYTES = 8192  # at a time, so that another image is refused at once
_FIRST_LOOK_S = 0.25
_NO_BUDGET = 2**32
_SET_AT_START_UP = (".data", ".bss")
_COMPARED_BYTES = 16
_STALE_RAM_FILL = b"\xde"  # as code it is undefined, and as a pointer it leads nowhere

# Thumb instructions: those that an endless loop may hold (NOP twice, WFI, WFE, CPSID), and a short branch.
_IDLE_INSTRUCTIONS = (0xBF00, 0x46C0, 0xBF30, 0xBF20, 0xB672)
_BRANCH, _BRANCH_MASK = 0xE000, 0xF800

# Arm's semihosting: OPEN and ISTTY answer 1, the two ways to exit stop the test, and the rest answer 0.
_SEMIHOSTING_CALL = b"\xab\xbe"
_ANSWERS_ONE, _EXITS = (0x01, 0x09), (0x18, 0x20)
_MOST_SEMIHOSTING_CALLS = 2000


@dataclass(frozen=True)
class Start:
    """Where the application is stopped, for the test to begin."""

    name: str
    addresses: tuple[int, ...]  # several if the compiler has made copies of the function
    is_set_up: bool  # the user named it, so the application's interrupts and watchdogs are in use
    timeout_s: int


class NotReached(CoreStopped):
    """The application runs, and does not come to the start."""

    def __init__(self, cause: str, cure: str = "", pc: int = 0) -> None:
        super().__init__(cause, cure, "hang")
        self.pc = pc


def check_board_holds(device: Device, elf: Elf, *, internal: bool) -> None:
    """Reads back what the image stores in the chip's flash, or else in external memory."""
    for address, data in elf.stored_parts():
        if not (address < CCM_BASE if internal else address >= EXTERNAL_MEMORY.start):
            continue
        for offset in range(0, len(data), _CHECKED_BYTES):
            wanted = np.frombuffer(data[offset : offset + _CHECKED_BYTES], np.uint8)
            found = np.frombuffer(device.read(address + offset, len(wanted)), np.uint8)
            if len(wrong := np.flatnonzero(found != wanted)):
                first = address + offset + int(wrong[0])
                name = elf.symbol_at(first)
                holds = "is erased" if (found == 0xFF).all() else "holds another image"
                raise RigError(
                    f"{device.slot.board.name} does not hold {elf.path.name}: its flash {holds}. The first "
                    f"difference is at 0x{first:08X}{f', in {name}' if name else ''}. Nothing was written.",
                    "Program this file with your own tool, or pass the ELF file of what is on the board.",
                )


class Application:
    def __init__(self, device: Device, elf: Elf) -> None:
        self._device, self._elf = device, elf
        self._checked_external_memory = False

    def run_to(self, start: Start) -> None:
        """Resets the chip, and lets the application run until it reaches the start."""
        self._reset()
        with StartBreakpoints(self._device, self._elf, start.addresses) as breakpoints:
            try:
                self._wait_for(start, breakpoints)
            except NotReached:
                raise
            except CoreStopped as stop:
                cause = f"The image did not reach {start.name}. {stop.cause}"
                cure = None if stop.kind == "reset" else self._foreign_vectors()  # a reset changes VTOR
                raise CoreStopped(cause, cure or "", stop.kind) from stop
        if not self._checked_external_memory:  # which only the application can map
            check_board_holds(self._device, self._elf, internal=False)
            self._checked_external_memory = True

    def uncopied_sections(self) -> Iterator[str]:
        """The sections in RAM whose first values are not all zero, and are still only in flash."""
        for section in self._sections_to_fill():
            start, size = section.addresses.start, len(section.addresses)
            content = self._elf.read(start, size) if section.is_copied else b""
            if wanted := content.lstrip(b"\0")[:_COMPARED_BYTES]:
                found = self._device.read(start + content.index(wanted), len(wanted))
                if found == _STALE_RAM_FILL * len(wanted) != wanted:
                    yield section.name

    def watch(self, expected: Expectation, window: int) -> CoreWatch:
        return CoreWatch(self._device, self._elf, lambda: Progress(busy=True, window=window), expected)

    def wait(self, watch: CoreWatch) -> None:
        """Waits until the running core halts."""
        for pause in watch.pauses():
            time.sleep(pause)
            if watch.halted():
                break

    def serve_semihosting(self, calls_so_far: int = 0) -> bool:
        """If the core has halted to print through the debugger, discards the text and lets it run on."""
        device = self._device
        pc = device.read_register("pc")
        if self._code(pc) != _SEMIHOSTING_CALL:
            return False
        operation = device.read_register("r0")
        if operation in _EXITS or calls_so_far >= _MOST_SEMIHOSTING_CALLS:
            return False
        device.write_register("r0", int(operation in _ANSWERS_ONE))
        device.write_register("pc", pc + 2)
        device.resume()
        return True

    def why_interrupts_wait(self) -> str | None:
        """Why SysTick cannot interrupt the halted core, if it cannot."""
        if exception := self._device.read_register("xpsr") & IPSR:
            return f"it is in the handler of exception {exception}"
        masks = ["primask", *(["basepri"] if self._device.slot.board.chip.core.has_fault_status else [])]
        return "it has masked its interrupts" if any(map(self._device.read_register, masks)) else None

    def interrupted(self) -> str:
        """A sentence on the code that the halted core's handler has interrupted, if there is any."""
        in_handler = self._device.read_register("xpsr") & IPSR
        frame = Stack(self._device, self._elf).interrupted() if in_handler else None
        if frame is None or not self._elf.function_at(frame.pc):
            return ""
        return f" That has interrupted {self._elf.locate(frame.pc)}."

    def _reset(self) -> None:
        device, table = self._device, self._elf.vector_table
        device.reset_and_halt()
        self._overwrite_stale_ram()
        if device.slot.board.chip.core.has_fault_status:
            device.write32(DEMCR, device.read32(DEMCR) | _CATCH_CONFIGURABLE_FAULTS)
        stack, entry = struct.unpack("<II", self._elf.read(table, 8))
        # An image behind a boot loader is started directly, unless only that loader can map its memory.
        if device.read_register("pc") != entry & ~1 and table < EXTERNAL_MEMORY.start:
            device.start_at(table, stack, entry)

    def _overwrite_stale_ram(self) -> None:
        """A reset keeps the RAM, where an earlier image may have left what this one forgets to put there."""
        for section in self._sections_to_fill():
            self._device.write(section.addresses.start, _STALE_RAM_FILL * len(section.addresses))

    def _sections_to_fill(self) -> Iterator[Section]:
        chip, in_ram = self._device.slot.board.chip, self._elf.runs_from_ram
        if not (chip.is_programmable or in_ram):  # an H7's RAM must not be written before its supply is set
            return
        for section in self._elf.sections:
            part, is_loaded = section.addresses, in_ram and section.stored_at == section.addresses.start
            is_in_ram = any(
                part.start in ram and part.stop <= ram.stop for ram in (*chip.rams, chip.second_ram)
            )
            if is_in_ram and not is_loaded and section.name not in _SET_AT_START_UP:
                yield section

    def _foreign_vectors(self) -> str | None:
        """The cure for an image behind a boot loader that points VTOR at the start of flash."""
        table = self._elf.vector_table
        if not (FLASH_BASE < table < CCM_BASE and self._device.slot.board.chip.core.has_vtor):
            return None
        if self._device.read32(VTOR) != FLASH_BASE:
            return None
        return (
            f"The application has set VTOR to 0x{FLASH_BASE:08X}, and its vectors are at 0x{table:08X}. "
            "Correct VECT_TAB_OFFSET, or whatever sets it."
        )

    def _wait_for(self, start: Start, breakpoints: StartBreakpoints) -> None:
        device, began = self._device, time.monotonic()
        watch, look_after_s = self.watch(Expectation(cycle_budget=_NO_BUDGET), 0), _FIRST_LOOK_S
        pauses = watch.pauses()
        device.resume()
        while True:
            time.sleep(min(next(pauses), _FIRST_LOOK_S))
            has_halted, waited_s = watch.halted(), time.monotonic() - began
            if not has_halted and waited_s < min(look_after_s, start.timeout_s):
                continue
            device.halt()
            if (pc := device.read_register("pc")) in start.addresses:
                return
            if waited_s > start.timeout_s:
                raise self._not_reached(start, f" in {start.timeout_s} s", is_stuck=False)
            if breakpoints.update(pc):
                device.resume()
                continue
            if self.serve_semihosting():
                pauses = watch.pauses()
                continue
            if has_halted or describe_stop(device, self._elf).kind != "halted":
                watch.raise_if_stopped()
            if self._is_stuck():
                raise self._not_reached(start, ", and is in a loop that nothing can end", is_stuck=True)
            look_after_s = 2 * waited_s
            device.resume()

    def _not_reached(self, start: Start, how: str, *, is_stuck: bool) -> NotReached:
        stop = describe_stop(self._device, self._elf)
        cure = (
            "Name a function that the application calls by itself after its set-up, and that is not inlined."
        )
        if not start.is_set_up:
            cure = "If the compiler has inlined main, pass --run-to with a function that it calls."
        if not is_stuck:
            cure += " If its set-up takes longer, pass --start-timeout."
        if self._device.slot.virtual:
            cure += " A virtual board has no sensors, and may lack a peripheral that the set-up waits for."
        cure = self._foreign_vectors() or cure
        return NotReached(
            f"The image did not reach {start.name}{how}. {stop.text}{self.interrupted()}", cure, stop.pc
        )

    def _is_stuck(self) -> bool:
        """Whether the core is in an empty loop, as in Error_Handler, and no interrupt will take it out."""
        device = self._device
        pc, seen = device.read_register("pc"), set()
        while pc not in seen:
            seen.add(pc)
            instruction = int.from_bytes(self._code(pc), "little")
            if instruction & _BRANCH_MASK == _BRANCH:
                pc += 4 + 2 * ((instruction & 0x3FF) - (instruction & 0x400))
            elif instruction in _IDLE_INSTRUCTIONS:
                pc += 2
            else:
                return False
        ticks = device.read32(SYST_CSR) & _SYST_INTERRUPTS == _SYST_INTERRUPTS
        is_masked = device.read_register("primask") or device.read_register("xpsr") & IPSR
        return bool(is_masked) or not (ticks or any(device.read(_NVIC_ISER, 4 * _ISER_WORDS)))

    def _code(self, address: int) -> bytes:
        try:
            return self._elf.read(address, 2)
        except InputError:  # the address is outside the image
            return b""
