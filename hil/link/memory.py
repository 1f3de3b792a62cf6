"""The debug-memory link: the probe writes the request, and reads the reply once the core has halted."""

import time

from hil.link.link import LinkError, Watch
from hil.probe.connection import Device

_GO = (1).to_bytes(4, "little")
_TIMEOUT_S = 5.0


class MemoryLink:
    """Expects a halted core, and leaves one."""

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
                # Between the end of a batch and the halt lies only the reply's CRC.
                was_busy, busy = busy, watch.busy()
                if not (was_busy or busy):
                    raise LinkError("The harness does not answer through debug memory.")
                look_at = time.monotonic() + _TIMEOUT_S
        self.wire_bytes += len(request) + reply_size
        return self._device.read(self._reply_address, reply_size)
