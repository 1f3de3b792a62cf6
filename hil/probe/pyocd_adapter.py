"""Every use of pyOCD's private members, and every method of its that hil replaces.

When pyOCD is upgraded, this is the file to check. Importing it loads pyOCD, so import it late.
"""

import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyocd.core.exceptions import ProbeDisconnected, ProbeError
from pyocd.probe.debug_probe import DebugProbe
from pyocd.probe.stlink_probe import StlinkProbe
from pyocd.probe.tcp_client_probe import TCPClientProbe

REMOTE_TIMEOUT_S = 10.0
_MAX_REPLY_BYTES = 1 << 24
_NRST_SETTLE_S = 0.05  # it rises through 40 kOhm into the board's 100 nF, in about 5 ms


def stlink_of(probe: Any) -> Any:
    """The driver inside an ST-Link probe; None for other probes."""
    return probe._link if isinstance(probe, StlinkProbe) else None


def stlink_model(link: Any) -> str:
    """Such as V2-1."""
    return str(link._device.version_name)


def firmware_for_board_id(link: Any) -> str | None:
    """The firmware that an on-board ST-Link needs to tell its board's ID, if its own is older."""
    least = link.MIN_JTAG_VERSION_GET_BOARD_IDS.get(link.hw_version, 0)
    is_on_board = stlink_model(link) != "V2"  # a plain V2 has no ID with any firmware
    return f"V{link.hw_version}J{least}" if is_on_board and link.jtag_version < least else None


def finish_transfers_before_signals(link: Any) -> None:
    """Delays signals during a transfer.

    An ST-Link that waits for a command's data reads the next commands as that data, and seems dead.
    """
    link._device.transfer = _uninterrupted()(link._device.transfer)


def release_usb(link: Any) -> None:
    """Releases the USB claim, which the ST-Link driver keeps when a command fails while it opens or
    closes.
    """
    if link._device.is_open:
        with suppress(OSError):
            link._device.close()


def skip_board_lookup(probe: Any) -> None:
    """Stops pyOCD from asking an ST-Link for its board, which opens it again and may search the mounted
    disks.
    """
    probe.create_associated_board = lambda: None


def wait_after_each_nrst_edge(probe: Any) -> None:
    """Adds a wait after each NRST edge.

    pyOCD drops its reset catch straight after releasing NRST, when the chip may still be in reset.
    """
    drive = probe.assert_reset

    def drive_and_wait(asserted: bool) -> None:
        drive(asserted)
        probe.flush()
        time.sleep(_NRST_SETTLE_S)

    probe.assert_reset = drive_and_wait


def forget_cached_registers(access_port: Any) -> None:
    """Clears pyOCD's register cache. After a failed transfer, the lost write may be that of CSW."""
    access_port._invalidate_cache()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Delays Python's handlers of SIGINT and SIGTERM until after the block.

    Only the main thread runs them.
    """
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    arrived: set[int] = set()
    try:
        for number in handlers:
            signal.signal(number, lambda number, _: arrived.add(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in handlers.keys() & arrived:
            handlers[number](number, None)


class _Connection:
    """Replaces pyOCD's ClientSocket."""

    def __init__(self, host: str, port: int) -> None:
        self._address = (host, port)

    def connect(self) -> None:
        self._socket = socket.create_connection(self._address, REMOTE_TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def set_timeout(self, _timeout: float) -> None:
        """Ignores the time-out: pyOCD asks for 0.1 s, and then tries again for ever."""

    def write(self, request: bytes) -> None:
        self._socket.sendall(request)

    def readline(self) -> bytes:
        reply = self._replies.readline(_MAX_REPLY_BYTES)
        if not reply.endswith(b"\n"):
            raise ConnectionError("the server closed the connection")
        return reply

    def close(self) -> None:
        self._replies.close()
        self._socket.close()


class RemoteProbe(TCPClientProbe):  # type: ignore[misc]
    """A probe behind `pyocd server`. pyOCD's own client waits for ever on a silent or closed connection."""

    # The server never frees the lock of a client that died, and taking it triples the traffic.
    lock = DebugProbe.lock
    unlock = DebugProbe.unlock

    def __init__(self, host: str, port: int) -> None:
        super().__init__(f"{host}:{port}")
        self._socket = _Connection(host, port)

    def _perform_request_without_raise(self, request: str, *args: Any) -> Any:
        if not self.is_open:
            raise ProbeDisconnected("the connection to the server is closed")
        try:
            return super()._perform_request_without_raise(request, *args)
        except (OSError, ValueError, TypeError) as error:
            # A late reply would be mistaken for the next request's, so nothing more is sent.
            self._socket.close()
            self._is_open = False
            if isinstance(error, OSError):
                raise ProbeDisconnected(f"the server did not answer: {error}") from error
            raise ProbeError("what answers there is not `pyocd server`") from error
