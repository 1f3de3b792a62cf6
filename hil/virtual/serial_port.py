"""The host's end of the board's USART: a pseudo-terminal, or a loopback socket as a serial bridge offers."""

import os
import selectors
import socket
import struct
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

from hil.errors import RigError

_DEFAULT_BAUD = 115_200
_MOST_UNREAD_BYTES = 1 << 20  # an adapter whose host does not read drops the rest
_CHUNK_BYTES = 1 << 16
_LINUX_TCGETS2 = 0x802C_542A


class SerialPort(ABC):
    """Moves bytes in a thread of its own, so that neither the core nor the host waits for the other."""

    url: str

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ, lambda: self._bell.recv(_CHUNK_BYTES))
        self._unsent = bytearray()
        self._lock = threading.Lock()
        self._host: int | None = None  # a file descriptor
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="virtual serial port", daemon=True)

    def start(self, deliver: Callable[[bytes], None]) -> None:
        self._deliver = deliver
        self._thread.start()

    @abstractmethod
    def baud(self) -> int: ...

    def send(self, data: bytes) -> None:
        with self._lock:
            self._unsent += data[: _MOST_UNREAD_BYTES - len(self._unsent)]
        self._ring()

    def hang_up(self) -> None:
        """Removes the port, as unplugging does. Safe from any thread."""
        self._closing = True
        self._ring()

    def close(self) -> None:
        self.hang_up()
        self._thread.join(60)

    def _ring(self) -> None:
        with suppress(OSError):  # it was woken already, or the port is gone
            self._ringer.send(b"!")

    def _serve(self) -> None:
        try:
            while not self._closing:
                for key, events in self._selector.select():
                    if events & selectors.EVENT_READ:
                        key.data()
                self._pass_on()
        finally:
            self._release()
            for resource in (self._selector, self._bell, self._ringer):
                resource.close()

    def _listen_to(self, host: int) -> None:
        self._host = host
        self._selector.register(host, selectors.EVENT_READ, self._take_in)

    def _take_in(self) -> None:
        with suppress(BlockingIOError):
            if data := self._read():
                self._deliver(data)

    def _pass_on(self) -> None:
        with self._lock:
            if self._host is None:
                self._unsent.clear()
                return
            if self._unsent:
                with suppress(BlockingIOError):
                    del self._unsent[: self._write(self._unsent[:_CHUNK_BYTES])]
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0)
        self._selector.modify(self._host, events, self._take_in)

    @abstractmethod
    def _read(self) -> bytes: ...

    @abstractmethod
    def _write(self, data: bytearray) -> int: ...

    @abstractmethod
    def _release(self) -> None: ...


class Terminal(SerialPort):
    def __init__(self) -> None:
        import termios
        import tty

        super().__init__()
        # The host's side stays open here too, so that the port remains when a program closes it.
        self._ours, self._theirs = os.openpty()
        self.url = os.ttyname(self._theirs)
        tty.setraw(self._theirs)
        settings = termios.tcgetattr(self._theirs)
        settings[tty.ISPEED] = settings[tty.OSPEED] = termios.B115200
        termios.tcsetattr(self._theirs, termios.TCSANOW, settings)
        os.set_blocking(self._ours, False)
        self._listen_to(self._ours)

    def baud(self) -> int:
        """A pseudo-terminal ignores its speed but remembers it."""
        import fcntl
        import termios
        import tty

        with self._lock:
            if self._closing:
                return _DEFAULT_BAUD
            if sys.platform == "linux":  # tcgetattr gives a code there, and none for an unusual rate
                return int(struct.unpack("=40xI", fcntl.ioctl(self._theirs, _LINUX_TCGETS2, bytes(44)))[0])
            return int(termios.tcgetattr(self._theirs)[tty.OSPEED])

    def _read(self) -> bytes:
        return os.read(self._ours, _CHUNK_BYTES)

    def _write(self, data: bytearray) -> int:
        return os.write(self._ours, data)

    def _release(self) -> None:
        with self._lock:
            self._closing = True
            os.close(self._ours)
            os.close(self._theirs)


class Bridge(SerialPort):
    """Raw TCP on loopback. A new connection replaces the last, and none can change the speed."""

    def __init__(self, port: int) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise RigError(
                f"The virtual serial port cannot listen on TCP port {port}: {error}.",
                "Choose another with tcp=.",
            ) from error
        super().__init__()
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        self._connection: socket.socket | None = None
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def baud(self) -> int:
        return _DEFAULT_BAUD

    def _accept(self) -> None:
        self._disconnect()
        with suppress(ConnectionError):
            self._connection, _ = self._listener.accept()
            self._connection.setblocking(False)
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._listen_to(self._connection.fileno())

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._selector.unregister(self._connection.fileno())
            self._connection.close()
            self._connection = self._host = None

    def _read(self) -> bytes:
        with suppress(ConnectionError):
            if self._connection and (data := self._connection.recv(_CHUNK_BYTES)):
                return data
        self._disconnect()
        return b""

    def _write(self, data: bytearray) -> int:
        with suppress(ConnectionError):  # the next read finds that it has gone
            if self._connection:
                return self._connection.send(data)
        return len(data)

    def _release(self) -> None:
        self._disconnect()
        self._listener.close()


def open_serial_port(tcp_port: int | None) -> SerialPort:
    return Terminal() if tcp_port is None and hasattr(os, "openpty") else Bridge(tcp_port or 0)
