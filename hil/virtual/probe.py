"""The pyOCD probe in front of a virtual board. pyOCD loads this for every user, so the board loads late."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from pyocd.core.exceptions import ProbeDisconnected, ProbeError
from pyocd.probe.debug_probe import DebugProbe

from hil.errors import HilError, InputError

if TYPE_CHECKING:
    from hil.virtual.board import VirtualBoard
    from hil.virtual.debug_port import DebugPort

_T = TypeVar("_T")


@contextmanager
def _as_probe_error() -> Iterator[None]:
    """Turns errors into pyOCD's, which its tools print without a traceback."""
    try:
        yield
    except HilError as error:
        raise ProbeError(f"{error.cause} {error.cure}") from error


def _result(value: _T, now: bool) -> _T | Callable[[], _T]:
    return value if now else lambda: value


class VirtualProbe(DebugProbe):  # type: ignore[misc]
    vendor_name = "hil"
    supported_wire_protocols = (DebugProbe.Protocol.DEFAULT, DebugProbe.Protocol.SWD)
    capabilities = frozenset(
        (DebugProbe.Capability.MANAGED_AP_SELECTION, DebugProbe.Capability.MANAGED_DPBANKSEL)
    )

    @classmethod
    def get_all_connected_probes(cls, unique_id: str | None = None, is_explicit: bool = False) -> list[Any]:
        """Lists nothing: a virtual probe exists only when its whole ID is given."""
        probe = cls.get_probe_with_id(unique_id, is_explicit) if unique_id else None
        return [probe] if probe else []

    @classmethod
    def get_probe_with_id(cls, unique_id: str, is_explicit: bool = False) -> "VirtualProbe | None":
        if not is_explicit:
            return None
        from hil.virtual.storage import is_unplugged

        probe = cls(unique_id)
        return None if is_unplugged(probe._id) else probe

    def __init__(self, unique_id: str) -> None:
        from hil.virtual.catalogue import model_for
        from hil.virtual.probe_id import parse_probe_id

        super().__init__()
        with _as_probe_error():
            self._id = parse_probe_id(unique_id)
            self._model = model_for(self._id)
        self._board: VirtualBoard | None = None
        self._powered = self._served = self._is_open = False
        self._protocol = None

    @property
    def unique_id(self) -> str:
        return self._id.text

    @property
    def board_name(self) -> str:
        """The board that it claims to be."""
        return self._id.board

    @property
    def product_name(self) -> str:
        return f"virtual {self.board_name}"

    @property
    def board(self) -> "VirtualBoard":
        """The board as it is, or as it was when the probe was closed."""
        if self._board is None:
            raise ProbeError(f"{self.unique_id} has not been opened.")
        return self._board

    @property
    def serial_port(self) -> str:
        return self.board.serial_port

    @property
    def violations(self) -> list[str]:
        """A sentence for each rule of the silicon that the firmware broke."""
        return list(self.board.chip.violations)

    @property
    def instructions(self) -> int:
        """Instructions retired since power-on, without the skipped turns of loops that only wait."""
        return int(self.board.chip.core.engine.state.instructions)

    @property
    def models_cycles(self) -> bool:
        """False for a core with no timing model. Its counters count instructions, and are not cycles."""
        return self._model.chip.processor.has_timing_model

    def take_counter_reads(self) -> list[list[int]]:
        """One list for each time that the firmware wrote CYCCNT since the last call.

        It holds the value of `instructions` at the first ten reads of CYCCNT that followed, and at the last.
        """
        with self.board.scheduler.hold():
            sections = self.board.chip.core.dwt.counter_reads
            taken = list(sections)
            sections.clear()
        return taken

    def start_profile(self, edges: Sequence[int]) -> None:
        """Adds up the cycles that the core spends between these sorted addresses."""
        with self.board.scheduler.hold():
            self.board.chip.core.engine.start_profile(edges)

    def take_profile(self) -> dict[int, int]:
        """Ends that, and gives the cycles by the address at which each span starts."""
        with self.board.scheduler.hold():
            return self.board.chip.core.engine.take_profile()

    @property
    def session(self) -> Any:
        return self._session

    @session.setter
    def session(self, session: Any) -> None:
        self._session = session
        # Only `pyocd server` has a session without a probe. Its board stays on between clients.
        if session is not None and session.probe is None:
            self._served = True
            self._power_on()

    def create_associated_board(self) -> Any:
        from pyocd.board.board import Board
        from pyocd.board.board_ids import BoardInfo

        from hil.probe.targets import register_target, register_targets, target_name
        from hil.target.board import find_board

        with _as_probe_error():
            register_targets()
            try:
                board = find_board(self.board_name)
            except InputError:  # a chip that only the emulator knows
                target = "cortex_m"
            else:
                register_target(board)
                target = target_name(board)
        return Board(self.session, board_info=BoardInfo(self.product_name, target, vendor=self.vendor_name))

    @property
    def is_open(self) -> bool:
        return self._is_open

    def open(self) -> None:
        self._power_on()
        if not self._is_open:
            self.board.timed_sections = 0
        self._is_open = True

    def close(self) -> None:
        self._is_open = False
        with _as_probe_error():
            if self._served:
                with self.board.scheduler.hold():
                    self.board.save_flash()
            elif self._powered:
                self._powered = False
                self.board.power_off()

    def _power_on(self) -> None:
        from hil.virtual.board import VirtualBoard
        from hil.virtual.storage import is_unplugged

        if is_unplugged(self._id):
            raise ProbeDisconnected(f"{self.unique_id} is unplugged.")
        if not self._powered:
            with _as_probe_error():
                self._board = VirtualBoard(self._id)
            self._powered = True

    def _reachable_board(self) -> "VirtualBoard":
        if not self._powered:
            raise ProbeError(f"{self.unique_id} is not open.")
        if self.board.unplugged:
            raise ProbeDisconnected(f"{self.unique_id} was unplugged.")
        return self.board

    @property
    def _port(self) -> "DebugPort":
        return self._reachable_board().debug_port

    @property
    def wire_protocol(self) -> Any:
        return self._protocol

    def connect(self, protocol: Any = None) -> None:
        self._reachable_board()
        if protocol not in (None, *self.supported_wire_protocols):
            raise ProbeError("A virtual board has only SWD.")
        self._protocol = DebugProbe.Protocol.SWD

    def disconnect(self) -> None:
        self._protocol = None

    def set_clock(self, frequency: float) -> None:
        """Every speed works."""

    def reset(self) -> None:
        self.assert_reset(True)
        self.assert_reset(False)

    def assert_reset(self, asserted: bool) -> None:
        self._reachable_board().hold_in_reset(asserted)

    def is_reset_asserted(self) -> bool:
        return self._reachable_board().chip.core.held_in_reset

    def read_dp(self, addr: int, now: bool = True) -> Any:
        return _result(self._port.read_dp(addr), now)

    def write_dp(self, addr: int, data: int) -> None:
        self._port.write_dp(addr, data)

    def read_ap(self, addr: int, now: bool = True) -> Any:
        return _result(self._port.read_ap(addr, 1)[0], now)

    def write_ap(self, addr: int, data: int) -> None:
        self.write_ap_multiple(addr, (data,))

    def read_ap_multiple(self, addr: int, count: int = 1, now: bool = True) -> Any:
        return _result(self._port.read_ap(addr, count), now)

    def write_ap_multiple(self, addr: int, values: Sequence[int]) -> None:
        # pyOCD's CRC request for an F1 has words that are too wide, and relies on the probe to cut them.
        self._port.write_ap(addr, [value & 0xFFFF_FFFF for value in values])
