"""pyOCD's probe drivers: finding a probe by its exact ID, opening it, and its errors in our words."""

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

from hil.errors import InputError, RigError
from hil.probe import usb_bus
from hil.probe.locks import ProbeBusy
from hil.probe.probe_ids import REMOTE, VIRTUAL, is_on_usb, remote_address

UPGRADE_CURE = (
    "Update the probe with ST's ST-LINK firmware upgrade tool (STSW-LINK007) or STM32CubeProgrammer."
)
STALE_DATA = "An ST-Link with firmware before V2J32 or V3J2 reads stale data there."

# Another program's listing, or udev just after plugging in, keeps a probe from opening for a moment.
OPEN_RETRY_S = 1.5
_RETRY_PAUSE_S = 0.1

log = logging.getLogger(__name__)

_KINDS = {"stlink": "ST-Link", "cmsisdap": "CMSIS-DAP probe", "jlink": "J-Link", "picoprobe": "Picoprobe"}


def driver_errors() -> tuple[type[Exception], ...]:
    """What a failing probe raises. USB errors are OSErrors, and pyOCD asserts on a short USB write."""
    from pyocd.core.exceptions import Error
    from pyocd.probe.jlink_probe import JLinkException  # which not every method of that driver converts
    from pyocd.probe.pydapaccess import DAPAccess

    return (Error, DAPAccess.Error, JLinkException, OSError, AssertionError)


@contextmanager
def rig_errors(probe_id: str) -> Iterator[None]:
    try:
        yield
    except driver_errors() as error:
        from pyocd.core.exceptions import TargetError

        if isinstance(error, TargetError):
            raise RigError(
                f"The chip behind probe {probe_id} did not answer properly: {reason(error)}.",
                "Check the board's power and the SWD wires, and keep the wires short.",
            ) from error
        raise RigError(
            f"Lost probe {probe_id}: {reason(error)}.", "Check its cable and hub, and plug it in again."
        ) from error


def reason(error: BaseException) -> str:
    return str(error).rstrip(".") or type(error).__name__


def new_session(probe: Any, **options: Any) -> Any:
    """A session that no pyocd.yaml, pyocd_user.py or PYOCD_PROJECT_DIR can change."""
    from pyocd.core.session import Session

    here = Path.cwd()
    with chdir(here):  # Session() changes directory
        return Session(
            probe,
            auto_open=False,
            options={"no_config": True, "user_script": os.devnull, "project_dir": str(here), **options},
        )


def _tries() -> Iterator[bool]:
    """Yields until OPEN_RETRY_S has passed, with pauses between. The value is whether the try is the last."""
    deadline = time.monotonic() + OPEN_RETRY_S
    while time.monotonic() < deadline:
        yield False
        time.sleep(_RETRY_PAUSE_S)
    yield True


def usb_probes(wanted: str | None = None) -> tuple[list[tuple[str, Any]], list[usb_bus.HiddenProbe]]:
    """The kind and the pyOCD object of each probe on USB, and the probes that cannot be opened.

    It waits a moment for those, unless the probe with the wanted ID is there.
    """
    for _ in _tries():
        devices = usb_bus.usb_devices()
        listed = _listed_by_drivers() if devices else []
        if any(probe.unique_id == wanted for _, probe in listed):
            return listed, []
        hidden = usb_bus.hidden_probes(devices, (kind for kind, _ in listed)) if devices else []
        if not hidden:
            break
        log.info("%s", hidden[0].problem.cause)
    return listed, hidden


def _listed_by_drivers() -> list[tuple[str, Any]]:
    from pyocd.probe.aggregator import PROBE_CLASSES

    # With no current session, the CMSIS-DAP driver makes one from the user's pyocd.yaml.
    session = new_session(None)
    found = []
    for name, kind in _KINDS.items():
        # A driver that fails must not hide the others' probes; its own are reported as hidden.
        with suppress(*driver_errors(), ValueError, NotImplementedError):
            if name in PROBE_CLASSES:
                found += [(kind, probe) for probe in PROBE_CLASSES[name].get_all_connected_probes()]
    del session
    return found


def find_probe(probe_id: str) -> Any:
    """pyOCD's object for a probe, not yet open."""
    if probe_id.startswith(REMOTE):
        from hil.probe.pyocd_adapter import RemoteProbe

        return RemoteProbe(*remote_address(probe_id))
    if probe_id.startswith(VIRTUAL):
        return _find_virtual(probe_id)
    listed, hidden_probes = usb_probes(probe_id)
    matches = [probe for _, probe in listed if probe.unique_id == probe_id]
    if len(matches) > 1:
        raise shared_id(probe_id)
    if matches:
        return matches[0]
    cause = f"Probe {probe_id} is not attached."
    for hidden in hidden_probes:
        raise RigError(f"Probe {probe_id} was not found. {hidden.problem.cause}", hidden.problem.cure)
    if listed:
        ids = ", ".join(probe.unique_id for _, probe in listed)
        raise RigError(f"{cause} Attached: {ids}.", "Give the whole ID, as `hil boards` shows it.")
    raise RigError(cause, "Check its cable and hub; `hil doctor` checks the rest.")


def _find_virtual(probe_id: str) -> Any:
    from pyocd.core.exceptions import Error
    from pyocd.probe.aggregator import DebugProbeAggregator

    try:
        probe = DebugProbeAggregator.get_probe_with_id(probe_id)
    except Error as error:
        raise InputError(f"{reason(error)}.") from error
    if probe is None:
        raise RigError(f"Probe {probe_id} is not attached.")
    return probe


def shared_id(probe_id: str) -> RigError:
    return RigError(
        f"Several attached probes share the ID {probe_id}, as clones often do, so none can be chosen.",
        "Unplug all but one. A firmware upgrade gives some clones an ID of their own.",
    )


def is_stlink(probe: Any) -> bool:
    from hil.probe.pyocd_adapter import stlink_of

    return stlink_of(probe) is not None


def bypasses_data_cache(probe: Any) -> bool:
    """An old ST-Link cannot mark its accesses as cacheable, and pyOCD does not say so."""
    from hil.probe.pyocd_adapter import stlink_of

    link = stlink_of(probe)
    return bool(link and link.jtag_version < link.MIN_JTAG_VERSION_MEM_CSW[link.hw_version])


def open_probe(probe: Any, probe_id: str) -> None:
    from hil.probe.pyocd_adapter import finish_transfers_before_signals, stlink_of

    if link := stlink_of(probe):
        finish_transfers_before_signals(link)
    for is_last in _tries():
        try:
            probe.open()
            return
        except driver_errors() as error:
            log.info("Probe %s did not open: %s", probe_id, reason(error))
            close_probe(probe)
            if is_last or not (_is_refusal(error) and is_on_usb(probe_id)):
                raise _why_not_open(probe, probe_id, error) from error


@contextmanager
def opened_probe(probe_id: str) -> Iterator[Any]:
    """Opens a probe without touching its chip. The caller holds the lock."""
    from hil.probe.pyocd_adapter import skip_board_lookup

    probe = find_probe(probe_id)
    skip_board_lookup(probe)
    session = new_session(probe, target_override="cortex_m")  # the probe keeps only a weak reference
    open_probe(probe, probe_id)
    try:
        yield probe
    finally:
        close_probe(probe)
        del session


def read_board_id(probe: Any) -> str | None:
    """The ID of the board that an open ST-Link is part of, if it tells."""
    board_id = None
    # If the probe does not tell, pyOCD searches the disks through each system's own tools, and does not catch
    # the errors that their output causes.
    with suppress(Exception):
        board_id = probe.board_id
    return board_id if isinstance(board_id, str) and board_id.isalnum() and board_id != "0000" else None


def pulse_reset(probe_id: str) -> None:
    """Pulls NRST low for a moment, whether or not the chip answers. The caller holds the lock."""
    with opened_probe(probe_id) as probe, rig_errors(probe_id):
        with suppress(*driver_errors()):
            probe.connect()  # some probes drive their pins only from here on; it fails if no chip answers
        try:
            probe.reset()
        finally:
            with suppress(*driver_errors()):
                probe.disconnect()


def _is_refusal(error: BaseException) -> bool:
    """Whether another program holds the probe.

    A listed probe has permission, but macOS and Windows say EACCES.
    """
    causes = (error, error.__cause__)
    return any(isinstance(each, OSError) and each.errno in (errno.EBUSY, errno.EACCES) for each in causes)


def close_probe(probe: Any) -> None:
    """Frees the probe, also when it is half open or has been unplugged."""
    from hil.probe.pyocd_adapter import release_usb, stlink_of

    with suppress(*driver_errors()):
        if probe.is_open:
            probe.close()
    if link := stlink_of(probe):
        release_usb(link)


def _why_not_open(probe: Any, probe_id: str, error: Exception) -> RigError:
    from hil.probe.pyocd_adapter import stlink_of

    link = stlink_of(probe)
    if link and link.hw_version == 2 and link.jtag_version < link.MIN_JTAG_VERSION:
        return RigError(
            f"The firmware of ST-Link {probe_id} is too old: it is {link.version_str}, and "
            f"V2J{link.MIN_JTAG_VERSION} or later is needed.",
            UPGRADE_CURE,
        )
    cause = f"Cannot open probe {probe_id}: {reason(error)}."
    if probe_id.startswith(REMOTE):
        return RigError(cause, "Check that `pyocd server` runs there, and any tunnel to it.")
    if _is_refusal(error):
        return ProbeBusy(
            f"Probe {probe_id} is in use by another program or user.",
            "Close the debugger that holds it: an IDE, OpenOCD, st-util or pyOCD.",
        )
    return RigError(cause, "Close other programs that use it, and plug it in again.")
