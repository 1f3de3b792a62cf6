"""Counts and retries every memory transfer, pyOCD's own included, and lowers the SWD clock on errors."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from pyocd.core.exceptions import TransferError, TransferFaultError

from hil.probe.pyocd_adapter import forget_cached_registers

log = logging.getLogger(__name__)

# Rates that an ST-Link/V2 has; other probes take the nearest that they have.
SWD_CLOCKS_HZ = (4_600_000, 1_800_000, 950_000, 240_000)

BLOCK_BYTES = 6144  # the most that an ST-Link moves with one command
_TRIPS_PER_COMMAND = 2  # the command, then a question about its status
_PAUSES_S = (0, 0.001, 0.005, 0.02, 0.05)  # before each further try

_Result = TypeVar("_Result")


def _commands(address: int, size: int) -> int:
    """Counts the commands of a transfer.

    An ST-Link moves the bytes before and after the whole words with commands of their own.
    """
    head = -address % 4 if size > -address % 4 else 0
    body, tail = divmod(size - head, 4)
    return bool(head) + -(-body * 4 // BLOCK_BYTES) + bool(tail)


class Transfers:
    """Takes the place of an access port's memory methods, which everything above it goes through."""

    def __init__(self, port: Any, clock_hz: int) -> None:
        self.round_trips = 0
        self.retries = 0
        self.clock_hz = clock_hz
        self._port = port
        self._busy = False
        self._wrap("write_memory", lambda *_: 1)
        self._wrap("read_memory_block8", _commands)
        self._wrap("write_memory_block8", lambda address, data: _commands(address, len(data)))
        self._wrap("read_memory_block32", lambda address, words: _commands(address, 4 * words))
        self._wrap("write_memory_block32", lambda address, data: _commands(address, 4 * len(data)))
        self._read_word, port.read_memory = port.read_memory, self._read_memory

    def slow_down(self) -> None:
        slower = [hz for hz in SWD_CLOCKS_HZ if hz < self.clock_hz]
        if slower:
            self.clock_hz = slower[0]
            log.info("Lowering the SWD clock to %d Hz", self.clock_hz)
            self.round_trips += 1
            self._port.dp.set_clock(self.clock_hz)

    def _read_memory(self, address: int, transfer_size: int = 32, now: bool = True) -> Any:
        # A deferred read could not be tried again, so none is deferred.
        value = self._transfer(lambda: self._read_word(address, transfer_size), 1)
        return value if now else lambda: value

    def _wrap(self, name: str, commands: Callable[[int, Any], int]) -> None:
        plain = getattr(self._port, name)

        def flushed(*arguments: Any, **keywords: Any) -> Any:
            result = plain(*arguments, **keywords)
            if name.startswith("write"):
                self._port.dp.flush()  # a CMSIS-DAP probe queues writes, and their errors with them
            return result

        def counted(address: int, what: Any, *rest: Any, **keywords: Any) -> Any:
            return self._transfer(lambda: flushed(address, what, *rest, **keywords), commands(address, what))

        setattr(self._port, name, counted)

    def _transfer(self, action: Callable[[], _Result], commands: int) -> _Result:
        if self._busy:  # pyOCD builds byte transfers from word transfers
            return action()
        self._busy = True
        try:
            for failures, pause_s in enumerate(_PAUSES_S):
                try:
                    self.round_trips += commands * _TRIPS_PER_COMMAND
                    return action()
                except TransferError as error:
                    time.sleep(pause_s)
                    self._recover(error, repeated=failures > 0)
            self.round_trips += commands * _TRIPS_PER_COMMAND
            return action()
        finally:
            self._busy = False

    def _recover(self, error: Exception, *, repeated: bool) -> None:
        log.info("Retrying a transfer after: %s", error)
        self.retries += 1
        self.round_trips += 1
        with suppress(TransferError):
            forget_cached_registers(self._port)
            self._port.dp.clear_sticky_err()
        # A fault is the chip's own answer to a bad address, which a slower clock does not change.
        if repeated and not isinstance(error, TransferFaultError):
            self.slow_down()
