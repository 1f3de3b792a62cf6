"""A probe behind `pyocd server`. pyOCD's own client waits for ever on a silent or closed connection."""

import socket
from typing import Any

from pyocd.core.exceptions import ProbeDisconnected, ProbeError
from pyocd.probe.debug_probe import DebugProbe
from pyocd.probe.tcp_client_probe import TCPClientProbe

TIMEOUT_S = 10.0
_MAX_REPLY_BYTES = 1 << 24


class _Connection:
    """Stands where pyOCD's ClientSocket does."""

    def __init__(self, host: str, port: int) -> None:
        self._address = (host, port)

    def connect(self) -> None:
        self._socket = socket.create_connection(self._address, TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def set_timeout(self, _timeout: float) -> None:
        """pyOCD asks for 0.1 s, only to try again for ever."""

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
            # A late reply would be taken for the next request's, so nothing more is sent.
            self._socket.close()
            self._is_open = False
            if isinstance(error, OSError):
                raise ProbeDisconnected(f"the server did not answer: {error}") from error
            raise ProbeError("what answers there is not `pyocd server`") from error
