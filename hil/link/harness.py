"""The host's side of the harness: starts it, verifies who answers, and sends it requests."""

import logging
import secrets
import time

from hil.elf.file import Elf, Symbol
from hil.errors import RigError
from hil.link import messages
from hil.link.breakpoints import Breakpoints
from hil.link.link import Link, LinkError, MemoryLink
from hil.link.messages import Command, Identity, Progress, Reply, Request
from hil.link.uart import FIRST_BAUD, UartLink, UartPort
from hil.link.watch import BoardReset, CoreStopped, CoreWatch, Expectation
from hil.probe.connection import Device
from hil.spec import LinkName

_log = logging.getLogger(__name__)

_NONCE_BYTES = 16
_EVERY_BYTE = bytes(range(256))  # a port that drops XOFF or rewrites line ends shows at once
HELLO_REQUEST_BYTES = _NONCE_BYTES + len(_EVERY_BYTE)
HELLO_REPLY_BYTES = messages.IDENTITY_BYTES + HELLO_REQUEST_BYTES

GUARD_BYTES = 32  # HIL_GUARD_BYTES
_START_S = 15.0
_TRIAL_S = 2.5  # for a faster baud rate, which may simply not work
_TIMEOUT_S = 5.0
_FAST_BAUDS = (460_800, 230_400)
_CYCLES_PER_BYTE = 1000  # what the firmware may need at the end of a frame, with a margin
_BAUD_ERROR = 0.01
_SUSPICIOUS_LOSSES = 3  # of a reply after the code under test has run, in a row, each from a reset
_CHECKS = (Command.CHECK_INT8, Command.CHECK_FLOAT, Command.CHECK_PATTERN)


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
        self._has_answered = False
        self._last_run = 0  # the sequence number of the last request that reached the code under test
        self._losses_after_running = 0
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

    def restart(self) -> None:
        """Makes the next request start from a reset, which clears all effects of earlier requests."""
        self._identity = None

    def send(
        self, link: LinkName, request: Request, cycle_budget: int, breakpoints: Breakpoints | None = None
    ) -> Reply:
        """Runs a request on the code under test. Breakpoints need the memory link."""
        self.use(link)
        work = (request.model, request.command, request.argument)
        seconds = self._seconds_per_window.get(work, 0.0) * request.count
        watch = self._watch(Expectation(seconds, cycle_budget, self._counter_runs), breakpoints)
        try:
            reply = self._ask(self._carrier(link), request, watch)
            if request.command not in _CHECKS:  # which tell the window and the layer themselves
                self._check_guards(reply, request)
        except BaseException as error:
            self._identity = None
            if isinstance(error, LinkError):
                _log.info("A request over %s failed: %s", link, error.cause)
                if not isinstance(error, BoardReset):
                    self._examine_loss(link, request)
            raise
        self._last_run, self._losses_after_running = self._sequence, 0
        if watch.needed_s and breakpoints is None:
            self._seconds_per_window[work] = watch.needed_s / request.count
        return reply

    def raise_if_restarted(self) -> None:
        """Finds a reset between two requests, after which the harness may answer as if there was none."""
        if self.progress().restarted:
            self._identity = None
            raise BoardReset("The board was reset.", "Check its power supply and its USB hub.")

    def read_arena(self, offset: int, size: int) -> bytes:
        return self._device.read(self._address("hil_guarded_arena") + GUARD_BYTES + offset, size)

    def progress(self) -> Progress:
        return messages.decode_progress(
            self._device.read(self._address("g_progress"), messages.PROGRESS_BYTES)
        )

    def describe_overrun(self, address: int) -> str:
        """Describes the overrun that changed this address, which is in a guard around the variables."""
        below = address < self._address("hil_guard_0_end")
        name = self._elf.variable_beside(address, after=below)
        if name is None:
            return f"writes to 0x{address:08X}, outside its variables and the arena"
        return f"writes {'before the start' if below else 'past the end'} of the variable {name}"

    def _carrier(self, link: LinkName) -> Link:
        return self._uart if self._uart and link == "uart" else self._memory

    def _check_guards(self, reply: Reply, request: Request) -> None:
        if reply.overwritten_guard is not None:
            raise CoreStopped(
                f"In this window or before it, the code {self.describe_overrun(reply.overwritten_guard)}.",
                "Check the sizes of its buffers, and the bounds of its loops.",
                kind="memory",
                window=request.count - 1,
            )

    def _examine_loss(self, link: LinkName, request: Request) -> None:
        """Raises CoreStopped if replies are lost only when the code under test has run."""
        if self.baud:
            self._bad_bauds.add(self.baud)
        progress = self.progress()
        self._losses_after_running = (
            self._losses_after_running + 1 if progress.sequence != self._last_run else 0
        )
        if self._losses_after_running < _SUSPICIOUS_LOSSES:
            return
        self._losses_after_running = 0
        room = min(self._size("g_in"), self._size("g_class") - messages.IDENTITY_BYTES)
        self.use(link)
        self._hello(
            self._carrier(link), "The board", size=min(room, max(len(request.data), request.result_bytes))
        )
        raise CoreStopped(
            f"The harness stops answering each time that the code under test has run, "
            f"{_SUSPICIOUS_LOSSES} times in a row. Without that code, the link works.",
            "Look for writes to the clocks, the USART or its pins, and for an overrun on the stack.",
            window=min(progress.window, request.count - 1),
        )

    def _ask(self, link: Link, request: Request, watch: CoreWatch) -> Reply:
        self._sequence += 1
        try:
            answer = link.exchange(request.encode(self._sequence), request.reply_size, watch)
            return messages.decode_reply(answer, request, self._sequence)
        except BoardReset:
            raise
        except LinkError:
            watch.raise_if_stopped()
            raise

    def _start(self) -> Identity:
        try:
            identity = self._reset_and_greet()
        except CoreStopped as stop:
            if self._has_answered:
                raise
            raise RigError(
                f"The firmware stopped while it started, before any code under test ran. {stop.cause}",
                "Check that the board is the one named, with the crystal that its board file gives.",
            ) from stop
        self._has_answered = True
        return identity

    def _reset_and_greet(self) -> Identity:
        _log.debug("Resetting the board, and starting the harness")
        self._active, self._last_run = "memory", 0
        self._device.reset_and_halt()
        self._device.write(
            self._address("g_progress"), bytes(messages.PROGRESS_BYTES)
        )  # RAM keeps its content through a reset
        self._device.resume()
        deadline = time.monotonic() + _START_S
        while not self.progress().idle:
            self._watch(Expectation()).raise_if_stopped()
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
            self._uart = UartLink(UartPort(choice.url))
        *trials, last = self._bauds(identity, self._uart.port)
        for baud in trials:
            try:
                return self._hello_at(self._uart, baud, _TRIAL_S)
            except BoardReset:
                raise
            except LinkError as error:
                _log.info("The UART does not work at %d baud: %s", baud, error.cause)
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

    def _bauds(self, identity: Identity, port: UartPort) -> list[int]:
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

    def _hello(self, link: Link, who: str, baud: int = 0, size: int = 0) -> Identity:
        """Does the handshake. `size` asks for a longer echo than the minimum."""
        challenge = secrets.token_bytes(max(_NONCE_BYTES, size - len(_EVERY_BYTE))) + _EVERY_BYTE
        reply_bytes = messages.IDENTITY_BYTES + len(challenge)
        request = Request(Command.HELLO, challenge, len(challenge), reply_bytes, argument=baud)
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

    def _watch(self, expected: Expectation, breakpoints: Breakpoints | None = None) -> CoreWatch:
        return CoreWatch(self._device, self._elf, self.progress, expected, breakpoints)

    def _address(self, name: str) -> int:
        return self._symbol(name).address

    def _size(self, name: str) -> int:
        return self._symbol(name).size

    def _symbol(self, name: str) -> Symbol:
        symbol = self._elf.symbol(name)
        if symbol is None:
            raise RigError(f"The image lacks the harness's {name}.", "Delete hil's cache, and run again.")
        return symbol


def _keeps_up(identity: Identity, baud: int) -> bool:
    actual = identity.usart_hz / max(16, round(identity.usart_hz / baud))
    return abs(actual / baud - 1) <= _BAUD_ERROR and identity.clock_hz * 10 / baud >= _CYCLES_PER_BYTE
