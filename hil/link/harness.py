"""The harness on a board, as the host sees it: start it, prove who answers, and send it requests."""

import secrets
import struct
import time

from hil.elf.file import Elf
from hil.errors import RigError
from hil.link import messages
from hil.link.link import Link, LinkError
from hil.link.memory import MemoryLink
from hil.link.messages import Command, Identity, Reply, Request
from hil.link.port import FIRST_BAUD, Port
from hil.link.uart import UartLink
from hil.link.watch import BoardReset, CoreWatch, Expectation, Progress
from hil.probe.connection import Device
from hil.spec import LinkName

_NONCE_BYTES = 16
_EVERY_BYTE = bytes(range(256))  # a port that swallows XOFF or rewrites line ends shows at once
HELLO_REQUEST_BYTES = _NONCE_BYTES + len(_EVERY_BYTE)
HELLO_REPLY_BYTES = messages.IDENTITY_BYTES + HELLO_REQUEST_BYTES

_GUARD_BYTES = 32
_START_S = 15.0
_TRIAL_S = 2.5  # for a faster baud rate, which may simply not work
_TIMEOUT_S = 5.0
_FAST_BAUDS = (460_800, 230_400)
_CYCLES_PER_BYTE = 1000  # what the firmware may need at the end of a frame, with a margin
_BAUD_ERROR = 0.01


class Harness:
    def __init__(self, device: Device, elf: Elf, image_id: bytes, baud: int | None = None) -> None:
        self._device = device
        self._elf = elf
        self._image_id = image_id
        self._chosen_baud = baud
        self._bad_bauds: set[int] = set()
        self._sequence = 1 + secrets.randbits(30)
        self._memory = MemoryLink(device, self._address("g_request"), self._address("g_reply"))
        self._uart: UartLink | None = None
        self._identity: Identity | None = None  # None until started, and again after any trouble
        self._active: LinkName = "memory"
        self._counter_runs = False
        self._seconds_per_window: dict[tuple[int, ...], float] = {}  # so that one poll is mostly enough

    def close(self) -> None:
        if self._uart:
            self._uart.port.close()

    @property
    def wire_bytes(self) -> int:
        return self._memory.wire_bytes + (self._uart.wire_bytes if self._uart else 0)

    @property
    def retries(self) -> int:
        return self._uart.retries if self._uart else 0

    @property
    def baud(self) -> int | None:
        return self._uart.port.baud if self._uart and self._active == "uart" else None

    def use(self, link: LinkName) -> Identity:
        """Gets the harness ready to take requests on a link, resetting the board if need be."""
        identity, self._identity = self._identity, None
        if identity is None:
            identity = self._start()
        if link == "uart" and self._active != "uart":
            self._open_uart(identity)
        elif link == "memory" and self._active != "memory":
            self._device.halt()
        self._active, self._identity = link, identity
        return identity

    def send(self, link: LinkName, request: Request, cycle_budget: int) -> Reply:
        self.use(link)
        carrier = self._uart if self._uart and link == "uart" else self._memory
        work = (request.model, request.command, request.argument)
        seconds = self._seconds_per_window.get(work, 0.0) * request.count
        watch = self._watch(Expectation(seconds, cycle_budget, self._counter_runs))
        try:
            reply = self._ask(carrier, request, watch)
        except BaseException as error:
            if isinstance(error, LinkError) and not isinstance(error, BoardReset) and self.baud:
                self._bad_bauds.add(self.baud)
            self._identity = None
            raise
        if watch.needed_s:
            self._seconds_per_window[work] = watch.needed_s / request.count
        return reply

    def read_arena(self, offset: int, size: int) -> bytes:
        return self._device.read(self._address("hil_guarded_arena") + _GUARD_BYTES + offset, size)

    def _ask(self, link: Link, request: Request, watch: CoreWatch) -> Reply:
        self._sequence += 1
        try:
            answer = link.exchange(request.encode(self._sequence), request.reply_size, watch)
            return messages.decode_reply(answer, request, self._sequence)
        except BoardReset:
            raise
        except LinkError:
            watch.blame_firmware()
            raise

    def _start(self) -> Identity:
        self._active = "memory"
        self._device.reset_and_halt()
        self._device.write32(self._address("g_progress"), 0)  # RAM outlives a reset
        self._device.resume()
        deadline = time.monotonic() + _START_S
        while self._device.read32(self._address("g_progress")) != messages.STATE_IDLE:
            self._watch(Expectation()).blame_firmware()
            if time.monotonic() > deadline:
                raise LinkError(
                    "The firmware did not start, or is not the image that was flashed.",
                    "Cycle the board's power, and run again.",
                )
            time.sleep(0.01)
        self._device.halt()
        return self._hello(self._memory, "The board")

    def _open_uart(self, identity: Identity) -> None:
        if self._uart is None:
            choice = self._device.serial_port()
            if choice.url is None:
                raise RigError(choice.reason)
            self._uart = UartLink(Port(choice.url))
        *trials, last = self._bauds(identity, self._uart.port)
        for baud in trials:
            try:
                return self._hello_at(self._uart, baud, _TRIAL_S)
            except BoardReset:
                raise
            except LinkError:
                self._bad_bauds.add(baud)
        try:
            return self._hello_at(self._uart, last, _TIMEOUT_S)
        except BoardReset:
            raise
        except LinkError as error:
            uart = self._device.slot.board.uart
            assert uart, "a board without serial pins has no port"
            cure = (
                f"Check that this port is wired to {uart.tx} (the board's TX), {uart.rx} (its RX) and ground"
            )
            raise RigError(error.cause, f"{cure}, or pass --link memory.") from error

    def _bauds(self, identity: Identity, port: Port) -> list[int]:
        if self._chosen_baud:
            return [self._chosen_baud]
        fast = [baud for baud in _FAST_BAUDS if port.sets_baud and _keeps_up(identity, baud)][:1]
        return [baud for baud in fast if baud not in self._bad_bauds] + [FIRST_BAUD]

    def _hello_at(self, uart: UartLink, baud: int, timeout_s: float) -> None:
        self._device.halt()
        self._hello(self._memory, "The board", baud)
        self._device.resume()
        uart.port.restart(baud)
        uart.timeout_s = timeout_s
        self._hello(uart, f"The board on {uart.port.url}")
        uart.timeout_s = _TIMEOUT_S

    def _hello(self, link: Link, who: str, baud: int = 0) -> Identity:
        challenge = secrets.token_bytes(_NONCE_BYTES) + _EVERY_BYTE
        request = Request(Command.HELLO, challenge, len(challenge), HELLO_REPLY_BYTES, argument=baud)
        reply = self._ask(link, request, self._watch(Expectation()))
        identity = messages.decode_identity(reply.results)
        if not reply.results.endswith(challenge):
            raise LinkError(f"{who} did not echo the handshake.")
        if identity.uid != self._device.identity.uid:
            raise RigError(
                f"{who} is not the one behind probe {self._device.slot.probe_id}: "
                f"its UID is {identity.uid.hex()}, not {self._device.identity.uid.hex()}.",
                "Name the right serial port with --port.",
            )
        if identity.image_id != self._image_id:
            raise RigError(
                f"{who} runs a stale image: {identity.image_id.hex()}, not {self._image_id.hex()}.",
                "Make sure that no other tool is using the board, and run again.",
            )
        self._counter_runs = reply.counter_runs
        return identity

    def _watch(self, expected: Expectation) -> CoreWatch:
        return CoreWatch(self._device, self._elf, self._progress, expected)

    def _progress(self) -> Progress:
        state, window = struct.unpack("<II", self._device.read(self._address("g_progress"), 8))
        return Progress(state == messages.STATE_BUSY, window)

    def _address(self, name: str) -> int:
        symbol = self._elf.symbol(name)
        if symbol is None:
            raise RigError(f"The image lacks the harness's {name}.", "Delete hil's cache, and run again.")
        return symbol.address


def _keeps_up(identity: Identity, baud: int) -> bool:
    actual = identity.usart_hz / max(16, round(identity.usart_hz / baud))
    return abs(actual / baud - 1) <= _BAUD_ERROR and identity.clock_hz * 10 / baud >= _CYCLES_PER_BYTE
