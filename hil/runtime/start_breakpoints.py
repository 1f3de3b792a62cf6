"""The breakpoints that stop an application at its start, also in code that it copies to RAM."""

from collections.abc import Sequence
from typing import Self

from hil.elf.file import Elf
from hil.errors import RigError
from hil.probe.connection import Device


class StartBreakpoints:
    """Before the Cortex-M7, a breakpoint in RAM is an instruction, which copying the code there would erase.

    So it is set once the code has arrived: at `main`, or else at a later halt.
    """

    def __init__(self, device: Device, elf: Elf, addresses: Sequence[int]) -> None:
        self._device, self._elf, self._addresses = device, elf, addresses
        hardware = device.target.selected_core.fpb
        self._copied = [at for at in addresses if elf.is_copied(at) and not hardware.can_support_address(at)]
        main = elf.symbol("main")
        self._main = main.address if self._copied and main and not elf.is_copied(main.address) else None

    def __enter__(self) -> Self:
        for address in (*self._addresses, self._main):
            if address is not None and address not in self._copied:
                self._set(address)
        return self

    def __exit__(self, *_: object) -> None:
        for address in (*self._addresses, self._main):
            if address is not None:
                self._remove(address)

    def update(self, pc: int) -> bool:
        """Sets those that can be set by now. Returns whether the core halted only for that."""
        for address in self._copied:
            if self._device.read(address, 2) == self._elf.read(address, 2):
                self._remove(address)  # if it was set, a later copy has erased it
                self._set(address)
        if pc != self._main:
            return False
        self._remove(pc)
        self._main = None
        return True

    def _set(self, address: int) -> None:
        with self._device.rig_errors():
            if not self._device.target.set_breakpoint(address):
                raise RigError(f"No breakpoint can be set at 0x{address:08X}.", "Name a function in flash.")

    def _remove(self, address: int) -> None:
        target = self._device.target
        with self._device.rig_errors():
            target.remove_breakpoint(address)
            target.selected_core.bp_manager.flush()  # before a reset loads an image in RAM again
