"""A powered virtual board: the chip, its debug port, its serial port, its stored flash and its faults."""

import atexit
from collections.abc import Callable

from hil.virtual import storage
from hil.virtual.catalogue import model_for
from hil.virtual.chip import VirtualChip
from hil.virtual.debug_port import DebugPort
from hil.virtual.faults import Glitches, Noise
from hil.virtual.model import ResetCause
from hil.virtual.probe_id import ProbeId
from hil.virtual.scheduler import Scheduler
from hil.virtual.serial_port import open_serial_port

_FAULT_AT_SECTION = 104  # firmware that times its windows also times a few things at start-up
_BOOT_CYCLES = 500_000  # a board has been running for a while when a probe reaches it
_LEVEL_1 = 0x55  # of read-out protection
_STUCK_BIT = {7: 0x80}  # the top bit of the reset vector, which every image clears


class VirtualBoard:
    def __init__(self, probe_id: ProbeId) -> None:
        self._id = probe_id
        self.chip = VirtualChip(model_for(probe_id), probe_id.uid)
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
        self._usarts = [usart for usart in self.chip.usarts if usart.can_use("TX") or usart.can_use("RX")]
        for usart in self._usarts:
            usart.line = self
        self.scheduler.start(_BOOT_CYCLES)
        self._port.start(self._deliver)
        atexit.register(self.power_off)
        with self.scheduler.hold():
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
            storage.save_flash(self._flash_file, bytes(flash.options), bytes(flash.cells))

    def hold_in_reset(self, held: bool) -> None:
        with self.scheduler.hold():
            self.chip.hold_in_reset(held)

    def baud(self) -> int:
        return self._port.baud()

    def send(self, data: bytes) -> None:
        self._port.send(self._to_host(data))

    def _deliver(self, data: bytes) -> None:
        data, baud = self._to_chip(data), self.baud()
        with self.scheduler.hold():
            # Where two USARTs can use the pin, the bytes go to the one that listens.
            listening = [usart for usart in self._usarts if usart.is_enabled()]
            for usart in (listening or self._usarts)[:1]:
                usart.feed(data, baud)

    def _load_flash(self) -> None:
        flash = self.chip.flash
        if stored := storage.load_flash(self._flash_file, len(flash.options), len(flash.cells)):
            flash.options[:], content = stored
            flash.cells[: len(content)] = content
            return
        if "read-protected" in self._id.faults:
            flash.set_option(flash.RDP, _LEVEL_1)
        for setting in self._id.option_bytes:
            for mask, value in flash.SETTINGS[setting]:
                flash.set_option(mask, value)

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
        self.debug_port.can_be_cacheable = "uncached-probe" not in faults
        self.chip.core.on_timed_section = self._on_timed_section

    def _on_timed_section(self) -> None:
        """Called when the firmware restarts its cycle counter, which is all that the chip sees of a
        window.
        """
        self.timed_sections += 1
        self._glitches.on_timed_section()
        if self.timed_sections == _FAULT_AT_SECTION:
            if "unplug" in self._id.faults:
                self.chip.core.afterwards(self._unplug)
            elif "reset" in self._id.faults:
                self.chip.core.afterwards(lambda: self.chip.reset(ResetCause.PIN))

    def _unplug(self) -> None:
        storage.mark_unplugged(self._id)
        self.unplugged = True
        self.chip.hold_in_reset(True)  # it has lost its power too
        self._port.hang_up()
