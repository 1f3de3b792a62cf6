"""A powered virtual board: the chip, its debug port, its serial port, its stored flash and its faults."""

import atexit
from collections.abc import Callable
from dataclasses import replace

from hil.virtual import storage
from hil.virtual.catalogue import BoardModel, another_chip, board_model, find_chip
from hil.virtual.chip import Chip
from hil.virtual.debug_port import DebugPort
from hil.virtual.faults import Glitches, Noise
from hil.virtual.probe_id import ProbeId
from hil.virtual.reset import ResetCause
from hil.virtual.scheduler import Scheduler
from hil.virtual.serial_port import open_serial_port

_STRIKE_AT_SECTION = 104  # firmware that times its windows also times a few things at start-up
_BOOT_CYCLES = 500_000  # a board has been running for a while when a probe reaches it
_STUCK_BIT = {7: 0x80}  # the top bit of the reset vector, which every image clears


def model_for(probe_id: ProbeId) -> BoardModel:
    model = board_model(probe_id.board)
    chip = find_chip(probe_id.chip) if probe_id.chip else model.chip
    return replace(
        model,
        chip=another_chip(chip) if "wrong-chip" in probe_id.faults else chip,
        hse_hz=None if "no-hse" in probe_id.faults else probe_id.hse_hz or model.hse_hz,
        reports_flash_size="no-flash-size" not in probe_id.faults,
    )


class VirtualBoard:
    def __init__(self, probe_id: ProbeId) -> None:
        self._id = probe_id
        self.chip = Chip(model_for(probe_id), probe_id.uid)
        self.scheduler = Scheduler(self.chip)
        self.debug_port = DebugPort(self.chip, self.scheduler)
        self.unplugged = False
        self.timed_sections = 0
        self._flash_file = probe_id.folder / f"{self.chip.model.name}.flash"
        self._saved_changes = 0
        self._load_flash()
        self._arm_faults()
        self.chip.reset(ResetCause.POWER)
        self.chip.on_reset = self.save_flash

        self._port = open_serial_port(probe_id.tcp_port)
        self.serial_port = self._port.url
        self._usarts = [usart for usart in self.chip.usarts if usart.name == f"USART{self.chip.board.usart}"]
        for usart in self._usarts:
            usart.line = self
        self.scheduler.start(_BOOT_CYCLES)
        self._port.start(self._deliver)
        atexit.register(self.power_off)
        with self.scheduler.visit():
            pass  # it has booted

    def power_off(self) -> None:
        atexit.unregister(self.power_off)
        self._port.close()
        self.scheduler.stop()
        self.save_flash()

    def save_flash(self) -> None:
        flash = self.chip.flash
        if self._saved_changes != flash.changes:
            self._saved_changes = flash.changes
            storage.save_flash(self._flash_file, bytes(flash.options), flash.cells[:])

    def hold_in_reset(self, held: bool) -> None:
        with self.scheduler.visit():
            self.chip.hold_in_reset(held)

    def baud(self) -> int:
        return self._port.baud()

    def send(self, data: bytes) -> None:
        self._port.send(self._to_host(data))

    def _deliver(self, data: bytes) -> None:
        data, baud = self._to_chip(data), self.baud()
        with self.scheduler.visit():
            for usart in self._usarts:
                usart.feed(data, baud)

    def _load_flash(self) -> None:
        flash = self.chip.flash
        if stored := storage.load_flash(self._flash_file, len(flash.options), len(flash.cells)):
            flash.options[:], content = stored
            flash.cells[: len(content)] = content
            return
        if "read-protected" in self._id.faults:
            flash.options[:] = flash.PROTECTED_OPTIONS
        if "watchdog" in self._id.option_bytes:
            flash.options[flash.WATCHDOG_OPTION[0]] &= ~flash.WATCHDOG_OPTION[1]

    def _arm_faults(self) -> None:
        faults, seed = self._id.faults, self._id.seed
        self._to_host: Callable[[bytes], bytes] = (
            Noise(f"to host {seed}") if "uart-noise" in faults else bytes
        )
        self._to_chip: Callable[[bytes], bytes] = (
            Noise(f"to chip {seed}") if "uart-noise" in faults else bytes
        )
        self._glitches = Glitches(f"swd {seed}")
        if "swd-glitch" in faults:
            self.debug_port.glitches = self._glitches
        if "flash-stuck" in faults:
            self.chip.flash.stuck_bits = _STUCK_BIT
        self.chip.core.dwt.is_dead = "dwt-dead" in faults
        self.chip.core.dwt.on_timed_section = self._on_timed_section

    def _on_timed_section(self) -> None:
        """The firmware wrote CYCCNT, which is all that the chip can see of a window."""
        self.timed_sections += 1
        self._glitches.on_timed_section()
        if self.timed_sections == _STRIKE_AT_SECTION:
            if "unplug" in self._id.faults:
                self.chip.core.afterwards(self._unplug)
            elif "reset" in self._id.faults:
                self.chip.core.afterwards(lambda: self.chip.reset(ResetCause.PIN))

    def _unplug(self) -> None:
        storage.mark_unplugged(self._id)
        self.unplugged = True
        self.chip.hold_in_reset(True)  # it has lost its power too
        self._port.hang_up()
