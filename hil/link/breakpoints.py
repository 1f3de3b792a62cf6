"""Observes what the code under test executes through the debugger, so that the timed image is not changed."""

import contextlib
from collections import defaultdict
from collections.abc import Callable

from hil.errors import RigError
from hil.probe.connection import Device

MOST_BREAKPOINTS = 4  # a Cortex-M0's breakpoint unit has no more


class Breakpoints:
    """Hardware breakpoints. Each is removed when it is hit, so the core never has to step over one."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._actions: dict[int, list[Callable[[], None]]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._actions)

    def once_at(self, address: int, action: Callable[[], None]) -> None:
        """Calls `action` with the core halted, the next time that it reaches the address."""
        if address not in self._actions:
            with self._device.rig_errors():
                is_set = self._device.target.set_breakpoint(address)
            if not is_set:  # a check that went on would take the code for one that never ran
                raise RigError(
                    f"The core has no breakpoint left for 0x{address:08X}, so the code cannot be checked.",
                    "Run with --from ram, where any number can be set.",
                )
        self._actions[address].append(action)

    def resume_if_hit(self) -> bool:
        """If the halted core is at one of these breakpoints, runs its action and resumes the core."""
        address = self._device.read_register("pc")
        if address not in self._actions:
            return False
        for action in self._remove(address):
            action()
        self._device.resume()
        return True

    def close(self) -> None:
        """Removes those that were never hit. They are gone from the core when it is next resumed."""
        with contextlib.suppress(RigError):  # the next transfer will raise it again
            for address in list(self._actions):
                self._remove(address)

    def _remove(self, address: int) -> list[Callable[[], None]]:
        with self._device.rig_errors():
            self._device.target.remove_breakpoint(address)
        return self._actions.pop(address)
