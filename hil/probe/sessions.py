"""Connects from a probe's ID to its chip.

If the chip does not answer, tries more slowly, then under reset.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pyocd.core.exceptions import ProbeDisconnected
from pyocd.coresight.minimal_mem_ap import MinimalMemAP

from hil.errors import RigError
from hil.probe.drivers import (
    close_probe,
    driver_errors,
    find_probe,
    new_session,
    open_probe,
    reason,
    rig_errors,
)
from hil.probe.identity import ChipIdentity, ChipRefused, NoAnswer, read_identity
from hil.probe.pyocd_adapter import skip_board_lookup, stlink_of, wait_after_each_nrst_edge
from hil.probe.transfers import SWD_CLOCKS_HZ, Transfers
from hil.target.board import Board
from hil.target.core import C_DEBUGEN, CPUID, DBGKEY, DEMCR, DHCSR, M7, VC_CORERESET
from hil.target.family import bits

log = logging.getLogger(__name__)

_FASTEST, _FAST, _, _SLOWEST = SWD_CLOCKS_HZ
_UNPOWERED_BELOW_VOLTS = 1.6
_AP_KIND, _AHB3_AP = 0x0FFF_E00F, 0x0477_0001  # in an access port's IDR; an M33 has another kind

_OPTIONS = {
    "auto_unlock": False,  # unlocking erases the chip
    "dap_protocol": "swd",
    "warning.cortex_m_default": False,
    "reset.post_delay": 0.02,  # pyOCD then polls until the reset is over, so its 0.1 s is not needed
}


@dataclass(frozen=True)
class ConnectMode:
    mode: str  # pyOCD's connect_mode
    clock_hz: int

    @property
    def under_reset(self) -> bool:
        return self.mode == "under-reset"

    @property
    def takes_over(self) -> bool:
        return self.mode != "attach"


LOOK = (ConnectMode("attach", _FASTEST), ConnectMode("attach", _SLOWEST))  # does not disturb firmware
TAKE_OVER = (
    ConnectMode("halt", _FASTEST),
    ConnectMode("halt", _FAST),
    ConnectMode("under-reset", _FAST),
    ConnectMode("halt", _SLOWEST),
    ConnectMode("under-reset", _SLOWEST),
)


@dataclass(frozen=True)
class OpenChip:
    probe: Any
    target: Any
    transfers: Transfers
    identity: ChipIdentity
    connect_mode: ConnectMode


@contextmanager
def open_chip(
    probe_id: str, target_name: str, boards: Sequence[Board], connect_modes: Sequence[ConnectMode]
) -> Iterator[OpenChip]:
    """The chip behind a probe, identified. The boards add to the chip table. The caller holds the lock."""
    silence: tuple[type[Exception], ...] = (*driver_errors(), NoAnswer)
    for connect_mode in connect_modes:
        probe = find_probe(probe_id)
        log.info("Connecting to %s: %s, SWD at %d Hz", probe_id, connect_mode.mode, connect_mode.clock_hz)
        skip_board_lookup(probe)
        session = new_session(
            probe,
            **_OPTIONS,
            target_override=target_name,
            connect_mode=connect_mode.mode,
            frequency=connect_mode.clock_hz,
        )
        open_probe(probe, probe_id)
        try:
            try:
                chip = _connect(session, connect_mode, boards)
            except ProbeDisconnected:
                with rig_errors(probe_id):
                    raise
            except silence as error:
                failure = _no_chip(probe, probe_id, error.__cause__ or error, connect_mode)
                log.info("%s", failure.cause)
                continue
            log.info("Probe %s reaches %s, UID %s", probe_id, chip.identity, chip.identity.uid.hex())
            yield chip
            return
        except ChipRefused as refusal:
            log.info("%s", refusal.cause)
            raise
        finally:
            _close(session, connect_mode)
    raise failure


def _connect(session: Any, connect_mode: ConnectMode, boards: Sequence[Board]) -> OpenChip:
    session.probe.set_clock(connect_mode.clock_hz)
    if connect_mode.under_reset:
        wait_after_each_nrst_edge(session.probe)
        session.target.delegate = _ReleaseM7Early()
    session.board.init()
    target = session.target
    core = target.selected_core
    # Discovery only logs a failed transfer, and goes on without the part that it was reading.
    if core.fpb is None or core.dwt is None or not core.core_registers.by_name:
        raise NoAnswer("the core's debug units did not all answer")
    transfers = Transfers(core.ap, connect_mode.clock_hz)
    if connect_mode.takes_over:
        target.halt()
    identity = read_identity(target, boards, may_reset=connect_mode.takes_over)
    return OpenChip(session.probe, target, transfers, identity, connect_mode)


class _ReleaseM7Early:
    """A pyOCD delegate that lets an M7 out of reset, halted, before discovery.

    An F7 or H7 cannot be discovered while NRST is low. pyOCD's own F767 and H743 targets do the same.
    """

    def will_init_target(self, target: Any, init_sequence: Any) -> None:
        init_sequence.insert_after("dp_init", ("release_m7", lambda: self._release(target.dp)))

    def _release(self, debug_port: Any) -> None:
        if debug_port.read_ap(MinimalMemAP.AP0_IDR_ADDR) & _AP_KIND != _AHB3_AP:
            return
        port = MinimalMemAP(debug_port)
        port.init()
        if bits(port.read32(CPUID), 15, 4) == M7.part_number:
            port.write32(DEMCR, VC_CORERESET)
            port.write32(DHCSR, DBGKEY | C_DEBUGEN)
            debug_port.assert_reset(False)
            port.write32(DEMCR, 0)


def _close(session: Any, connect_mode: ConnectMode) -> None:
    """Closes the session. Each step may fail on an unplugged probe, and the next one must still run."""
    probe = session.probe
    try:
        with suppress(*driver_errors()):
            if connect_mode.under_reset and probe.is_reset_asserted():
                probe.assert_reset(False)
        with suppress(*driver_errors()):
            if session.target.cores:
                session.target.disconnect(resume=False)
                if connect_mode.takes_over:
                    _resume_and_detach(session.target)
        with suppress(*driver_errors()):
            if probe.wire_protocol is not None:
                probe.disconnect()
    finally:
        close_probe(probe)


def _resume_and_detach(target: Any) -> None:
    """Resumes the core and detaches.

    pyOCD would clear DEMCR after resuming, and so stop the cycle counter of firmware that has started.
    """
    for core in target.cores.values():
        core.write32(DEMCR, 0)
        core.write32(DHCSR, DBGKEY | C_DEBUGEN)
        core.write32(DHCSR, DBGKEY)
    target.dp.disconnect()


def _no_chip(probe: Any, probe_id: str, error: BaseException, connect_mode: ConnectMode) -> RigError:
    link = stlink_of(probe)
    if link and link.target_voltage is not None and link.target_voltage < _UNPOWERED_BELOW_VOLTS:
        return RigError(
            f"No chip answers probe {probe_id}, which measures its supply at {link.target_voltage:.1f} V.",
            "Power the board. On a Nucleo or Discovery, check the IDD jumper.",
        )
    tried = "even slowly and under reset" if connect_mode.under_reset else "while its firmware runs"
    return RigError(
        f"No chip answers probe {probe_id}, {tried}: {reason(error)}.",
        "Check the power, and SWDIO, SWCLK and GND (on a Nucleo or Discovery, both ST-LINK jumpers). "
        "Firmware that sleeps or reuses the SWD pins needs NRST wired, or BOOT0 high at power-up.",
    )
