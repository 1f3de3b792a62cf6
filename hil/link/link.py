"""A link carries one request to the harness and its reply back. The simplest one is debug memory."""

import time
from collections.abc import Iterator
from typing import Protocol

from hil.errors import RigError
from hil.probe.connection import Device

_GO = (1).to_bytes(4, "little")
_TIMEOUT_S = 5.0


class LinkError(RigError):
    """A request or its reply was lost or damaged. It says nothing about the model."""


class Watch(Protocol):
    """Watches the core while a link waits for one reply."""

    def pauses(self) -> Iterator[float]:
        """How long to wait before each look at the board, in seconds."""

    def halted(self) -> bool:
        """Reads the debug status alone. Raises if the core was reset, has locked up or hangs."""

    def busy(self) -> bool:
        """Whether a batch is still running. This reads RAM, so it is for a reply that is overdue."""


class Link(Protocol):
    wire_bytes: int  # both directions, since the link was made

    def exchange(self, request: bytes, reply_size: int, watch: Watch) -> bytes:
        """Sends a request, and returns the first reply_size bytes of the reply area.

        The caller checks what they hold.
        """


class MemoryLink:
    """The probe writes the request into a halted core, and reads the reply once it has halted again."""

    def __init__(self, device: Device, request_address: int, reply_address: int) -> None:
        self.wire_bytes = 0
        self._device = device
        self._request_address = request_address
        self._reply_address = reply_address

    def exchange(self, request: bytes, reply_size: int, watch: Watch) -> bytes:
        self._device.write(self._request_address, _GO + request[len(_GO) :])
        self._device.resume()
        busy, look_at = True, time.monotonic() + _TIMEOUT_S
        for pause in watch.pauses():
            time.sleep(pause)
            if watch.halted():
                break
            if time.monotonic() > look_at:
                # After a batch, the harness only computes the reply's CRC and then halts.
                was_busy, busy = busy, watch.busy()
                if not (was_busy or busy):
                    raise LinkError("The harness does not answer through debug memory.")
                look_at = time.monotonic() + _TIMEOUT_S
        self.wire_bytes += len(request) + reply_size
        return self._device.read(self._reply_address, reply_size)
