"""A connected board: its memory, its core and its serial port. Every method raises RigError only."""

from __future__ import annotations

import logging
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from hil.errors import RigError
from hil.probe import drivers, ram_image
from hil.probe.chip_setup import DebugSettings, HardwareWatchdog
from hil.probe.identity import ChipRefused, chip_notes, confirm_chip
from hil.probe.locks import ProbeBusy
from hil.probe.ports import SerialChoice, choose_port
from hil.probe.probe_ids import REMOTE, VIRTUAL, is_on_usb
from hil.probe.slots import Slot, hold_slot, remember_real_probe
from hil.probe.targets import register_target, target_name
from hil.target.board import FLASH_BASE, known_boards
from hil.target.core import (
    C_DEBUGEN,
    C_HALT,
    CCR,
    CCR_DC,
    DBGKEY,
    DEMCR,
    DHCSR,
    S_HALT,
    S_LOCKUP,
    S_RESET_ST,
    VC_CORERESET,
    VC_HARDERR,
    VTOR,
    XPSR_THUMB,
)
from hil.target.family import ClockTree

if TYPE_CHECKING:
    from hil.elf.file import Elf
    from hil.probe.sessions import OpenChip
    from hil.spec import CodeIn
    from hil.target.family import ResetCause

__all__ = ["CoreStatus", "Device", "ProbeBusy", "SerialChoice", "connect"]

log = logging.getLogger(__name__)

_SCS_PID3 = 0xE000_EFEC  # where a virtual chip gives the version of its cycle model

_RUN = DBGKEY | C_DEBUGEN
_BOOT0_NOTE = (
    "A reset does not start this chip's flash, so hil started the firmware itself. "
    "BOOT0 seems to be high, unless the option bytes choose another place to boot from."
)

_HALT_TIMEOUT_S = 5.0


@dataclass(frozen=True)
class CoreStatus:
    halted: bool
    was_reset: bool  # since the last status; reading clears it
    locked_up: bool


class Device:
    def __init__(self, slot: Slot, chip: OpenChip, supply: str | None = None) -> None:
        self.slot = slot
        self.identity = chip.identity
        self.target: Any = chip.target
        self.notes: list[str] = []
        self.ram_image: Elf | None = None  # loaded and started by every reset_and_halt
        self._probe = chip.probe
        self._transfers = chip.transfers
        self._core = chip.target.selected_core
        self._supply = supply
        self._family = slot.board.chip.family
        self._debug_settings = DebugSettings(self, self._family.debug)
        self._watchdog: HardwareWatchdog | None = None

    @property
    def code_in(self) -> CodeIn:
        """Where the image that was last put on the board runs."""
        return "ram" if self.ram_image else "flash"

    @property
    def round_trips(self) -> int:
        """USB round trips since connecting, as an ST-Link would need them."""
        return self._transfers.round_trips

    @property
    def instructions(self) -> int | None:
        """How many the core has run. Only a virtual board in this process can tell."""
        count: int | None = getattr(self._probe, "instructions", None)
        return count

    def take_counter_reads(self) -> list[list[int]]:
        """Returns, for each restart of CYCCNT, the instruction count at each read of it.

        Virtual boards only.
        """
        take = getattr(self._probe, "take_counter_reads", list)
        return list(take())

    def start_profile(self, edges: Sequence[int]) -> bool:
        """On such a board: adds up the cycles between these sorted addresses. False on any other."""
        if start := getattr(self._probe, "start_profile", None):
            start(edges)
        return start is not None

    def take_profile(self) -> dict[int, int]:
        """Ends that, and gives the cycles by the address at which each span starts."""
        return dict(self._probe.take_profile())

    @property
    def retries(self) -> int:
        return self._transfers.retries

    @property
    def swd_clock_hz(self) -> int:
        return self._transfers.clock_hz

    def rig_errors(self) -> AbstractContextManager[None]:
        """Turns what pyOCD raises into RigError, for code that uses `target`."""
        return drivers.rig_errors(self.slot.probe_id)

    def slow_down(self) -> None:
        """Lowers the SWD clock a step, after trouble that may come from the wires."""
        with self.rig_errors():
            self._transfers.slow_down()

    def read(self, address: int, size: int) -> bytes:
        log.debug("read %d bytes at 0x%08X", size, address)
        self._check_probe_sees(address + size - 1)
        with self.rig_errors():
            return b"".join(
                bytes(self._core.ap.read_memory_block8(block.start, len(block)))
                for block in _blocks(address, size)
            )

    def write(self, address: int, data: bytes) -> None:
        log.debug("write %d bytes at 0x%08X", len(data), address)
        self._check_probe_sees(address + len(data) - 1)
        with self.rig_errors():
            for block in _blocks(address, len(data)):
                part = data[block.start - address : block.stop - address]
                self._core.ap.write_memory_block8(block.start, list(part))

    def read32(self, address: int) -> int:
        self._check_probe_sees(address)
        with self.rig_errors():
            return int(self._core.ap.read_memory(address))

    def write32(self, address: int, value: int) -> None:
        log.debug("write 0x%08X to 0x%08X", value, address)
        self._check_probe_sees(address)
        with self.rig_errors():
            self._core.ap.write_memory(address, value)

    def may_be_stale(self, address: int) -> bool:
        """Whether the core's data cache, once it is on, would hide this address from the probe."""
        return self.slot.board.chip.may_cache(address) and drivers.bypasses_data_cache(self._probe)

    def read_register(self, name: str) -> int:
        with self.rig_errors():
            return int(self._core.read_core_register_raw(name))

    def write_register(self, name: str, value: int) -> None:
        with self.rig_errors():
            self._core.write_core_register_raw(name, value)

    def status(self) -> CoreStatus:
        """One read of DHCSR, which stays off the buses that the firmware uses."""
        dhcsr = self.read32(DHCSR)
        if self._watchdog and not dhcsr & (S_HALT | S_RESET_ST):
            self._watchdog.refresh_if_due()
        return CoreStatus(bool(dhcsr & S_HALT), bool(dhcsr & S_RESET_ST), bool(dhcsr & S_LOCKUP))

    def halt(self) -> None:
        self.write32(DHCSR, _RUN | C_HALT)
        self.await_halt("when asked to")

    def resume(self) -> None:
        """Lets a halted core run, after any breakpoints that were set or removed through `target`."""
        with self.rig_errors():
            self._core.bp_manager.flush()
        self._step_over_own_breakpoint()
        self.refresh_watchdog()
        self.write32(DHCSR, _RUN)

    def refresh_watchdog(self) -> None:
        """Refreshes the watchdog, if the option bytes start it."""
        if self._watchdog:
            self._watchdog.refresh()

    def reset_and_halt(self) -> None:
        """Stops before the first instruction. From then on a HardFault halts the core at its handler."""
        log.debug("reset and halt")
        with self.rig_errors():
            self._core.reset_and_halt()
        # After a reset under an image in RAM, the firmware in flash would start, and overwrite the evidence.
        catches = VC_HARDERR | (VC_CORERESET if self.ram_image else 0)
        self.write32(DEMCR, self.read32(DEMCR) & ~VC_CORERESET | catches)
        self.await_halt("after a reset")
        self._debug_settings.enable_clock()
        if self._watchdog:
            self._watchdog.lengthen()
        self.take_reset_cause()
        if self.ram_image:
            self._boot_from_ram(self.ram_image)
        else:
            self._boot_from_flash()

    def ram_image_damage(self) -> str | None:
        """Says where the code under test has overwritten an image in RAM, if it has."""
        return ram_image.describe_damage(self, self.ram_image) if self.ram_image else None

    def take_reset_cause(self) -> ResetCause | None:
        """Why the chip was reset since the last call or reset_and_halt, if it was. Clears the flags."""
        flags = self._family.reset_flags
        value = self.read32(flags.register)
        self.write32(flags.register, value | 1 << flags.rmvf)
        return flags.cause(value)

    def serial_port(self) -> SerialChoice:
        if self.slot.board.serial_pins is None:
            return choose_port(self.slot.board, self.slot.probe_id, is_stlink=False)
        if self.slot.port:
            return SerialChoice(self.slot.port)
        if self.slot.probe_id.startswith(VIRTUAL):
            return SerialChoice(self._probe.serial_port)
        return choose_port(self.slot.board, self.slot.probe_id, is_stlink=drivers.is_stlink(self._probe))

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Sets the chip up for debugging, and afterwards leaves it as it was found, if it answers."""
        try:
            self._debug_settings.apply()
            options = self._family.option_bytes
            if options.starts_watchdog(self.read32(options.register)):
                log.info("The option bytes start the watchdog")
                self._watchdog = HardwareWatchdog(self, self._family.watchdog_base)
                self.halt()  # it may have reset the chip since connecting
            yield
        finally:
            with suppress(RigError):
                if self.ram_image:  # the user's firmware is still in flash, so start it again
                    self.ram_image = self._watchdog = None
                    self.reset_and_halt()
            with suppress(RigError):
                self._debug_settings.restore()

    def _check_probe_sees(self, address: int) -> None:
        if self.may_be_stale(address) and self.read32(CCR) & CCR_DC:
            raise RigError(
                f"The firmware has turned the data cache on, and the test needs RAM at 0x{address:08X}. "
                f"{drivers.STALE_DATA}",
                drivers.UPGRADE_CURE,
            )

    def _step_over_own_breakpoint(self) -> None:
        """Steps over the BKPT with which our images in RAM halt, or the core would stop there again."""
        halt = self.ram_image.symbol("hil_halt") if self.ram_image else None
        if halt and self.read_register("pc") == halt.address & ~1:
            self.write_register("pc", (halt.address & ~1) + 2)

    def _boot_from_ram(self, image: Elf) -> None:
        self._family.prepare_ram(self, self._supply)
        ram_image.load(self, image)
        self.start_at(image.ram_vector_table, *struct.unpack("<II", image.read(image.ram_vector_table, 8)))

    def _boot_from_flash(self) -> None:
        """Starts the firmware in flash. With BOOT0 high, a reset starts ST's boot loader or RAM instead."""
        if self.slot.board.code_in == "ram":
            return
        stack, entry = struct.unpack("<II", self.read(FLASH_BASE, 8))
        has_firmware = 0 < entry - FLASH_BASE < 1024 * self.slot.board.chip.flash_kib and entry & 1
        if not has_firmware or self.read_register("pc") == entry - 1:
            return
        self.start_at(FLASH_BASE, stack, entry)
        if _BOOT0_NOTE not in self.notes:
            self.notes.append(_BOOT0_NOTE)

    def start_at(self, vector_table: int, stack: int, entry: int) -> None:
        """Sets a halted core up as a reset would, for vectors that are not at the start of flash."""
        if self.slot.board.chip.core.has_vtor:
            self.write32(VTOR, vector_table)
        for name, value in (("sp", stack), ("pc", entry & ~1), ("xpsr", XPSR_THUMB)):
            self.write_register(name, value)

    def await_halt(self, when: str) -> None:
        deadline = time.monotonic() + _HALT_TIMEOUT_S
        while not self.status().halted:
            if time.monotonic() > deadline:
                raise RigError(
                    f"The core behind probe {self.slot.probe_id} did not halt {when}.",
                    "Check that nothing holds NRST low, then power-cycle the board.",
                )
            time.sleep(0.001)


def _blocks(address: int, size: int) -> Iterator[range]:
    """Splits a transfer into single ST-Link commands, so that an error repeats only one of them."""
    from hil.probe.transfers import BLOCK_BYTES

    end = address + size
    while address < end:
        stop = min(end, address + -address % 4 + BLOCK_BYTES)
        yield range(address, stop)
        address = stop


@contextmanager
def connect(slot: Slot, wait_s: float = 0) -> Iterator[Device]:
    """The slot's board, halted and confirmed to be the right chip. Its core runs again afterwards.

    A probe that is still busy after wait_s raises ProbeBusy.
    """
    from hil.probe.sessions import TAKE_OVER, open_chip

    boards = [slot.board, *known_boards().values()]
    register_target(slot.board)
    with hold_slot(slot, wait_s) as held:
        probe_id, supply = held.held_probe_id or slot.probe_id, _confirmed_supply(slot)
        with open_chip(probe_id, target_name(slot.board), boards, TAKE_OVER) as chip:
            if is_on_usb(slot.probe_id):
                remember_real_probe(slot.probe_id)
            with drivers.rig_errors(slot.probe_id):
                confirm_chip(chip.target, chip.identity, slot.board, boards[1:])
                device = Device(_as_found(held, chip), chip, supply)
                device.notes += [
                    *_how_it_went(slot, chip),
                    *chip_notes(chip.target, chip.identity, slot.board),
                ]
            with device._in_use():
                yield device


def _confirmed_supply(slot: Slot) -> str | None:
    """The board file's supply, if the probe itself says that it is on that board: a user may name another."""
    if slot.board.supply is None or slot.probe_id.startswith(VIRTUAL):
        return slot.board.supply
    with drivers.opened_probe(slot.probe_id) as probe:
        return slot.board.supply if drivers.read_board_id(probe) in slot.board.stlink_board_ids else None


def _as_found(slot: Slot, chip: OpenChip) -> Slot:
    served_virtual = slot.probe_id.startswith(REMOTE) and chip.identity.is_virtual
    if served_virtual and slot.silicon_only:
        raise ChipRefused(
            f"--hardware rules out the virtual board behind {slot.probe_id}. Nothing was written.",
            "Serve a real probe there, or omit --hardware.",
        )
    # The chip is asked, since a server may run another release of hil. With the first, the register reads 0.
    cycle_model = (chip.target.read32(_SCS_PID3) or 1) if chip.identity.is_virtual else None
    return replace(slot, served_virtual=served_virtual, cycle_model=cycle_model)


def _how_it_went(slot: Slot, chip: OpenChip) -> Iterator[str]:
    from hil.probe.sessions import TAKE_OVER

    board = slot.board
    if not board.has_file:
        note = f"No board file describes this board. hil assumes an {board.chip.name}"
        note += f" with {board.chip.ram_kib} KiB of RAM"
        if board.code_in == "ram":
            yield f"{note}."
        else:
            pins = board.uart
            links = f"the serial port on {pins.tx} and {pins.rx}" if pins else "debug memory alone"
            yield f"{note}, and uses its internal oscillator and {links}. {slot.advice}".rstrip()
    if chip.connect_mode.under_reset:
        yield "Connected under reset: the chip did not answer while its firmware ran."
    elif chip.connect_mode != TAKE_OVER[0]:
        yield f"Connected with SWD lowered to {chip.connect_mode.clock_hz / 1e6:g} MHz after an error."


def read_clock_tree(device: Device) -> ClockTree:
    """Reads the clocks.

    clock_hz is 0 if unknown: in a family that hil cannot set up, or with an unknown crystal.
    """
    board = device.slot.board
    if not board.chip.is_programmable:
        return ClockTree(0, external_clock=False, wait_states=0, prefetch=False, caches=False)
    return board.chip.flash_family.read_clock_tree(device.read32, board)
