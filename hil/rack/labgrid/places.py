"""labgrid places as slots: finds them, holds one, and releases those that a crashed run still holds."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from labgrid.resource.common import NetworkResource
from labgrid.util.proxy import proxymanager

from hil.errors import RigError
from hil.probe.locks import ProbeBusy, probe_lock
from hil.probe.probe_ids import REMOTE
from hil.probe.slots import Slot
from hil.rack.labgrid.client import Client, as_rig_error, client_of
from hil.rack.rack import LabgridConfig, LabgridPlace, RackSlot
from hil.target.board import Board, known_boards

PROBE_RESOURCE = "pyocd"
_SSH_PORT = 22
# The resources for which `labgrid-client power` has a driver.
_POWER_CLASSES = (
    "NetworkPowerPort", "NetworkUSBPowerPort", "NetworkSiSPMPowerPort", "NetworkYKUSHPowerPort",
    "PDUDaemonPort", "TasmotaPowerPort", "NetworkSysfsGPIO",
)  # fmt: skip


def discover(lab: LabgridConfig) -> tuple[tuple[RackSlot, ...], list[str]]:
    """Returns the places with a known board and the lab's tags, and the names of those that it released."""
    boards = known_boards()
    with client_of(lab.coordinator) as client:
        reclaimed = [name for name in sorted(client.our_places()) if _reclaim(client, lab, name)]
        slots = tuple(
            _slot_of(lab, name, boards[place.tags["board"]], client.resources(name))
            for name, place in sorted(client.places.items())
            if place.tags.get("board") in boards and lab.tags.items() <= place.tags.items()
        )
    return slots, reclaimed


@contextlib.contextmanager
def holding_place(
    place: LabgridPlace, board: Board, lock_timeout_s: float
) -> Iterator[tuple[Slot, Callable[[], None]]]:
    """Yields the board, and a function that cycles its power. The caller holds the place's lock."""
    with client_of(place.lab.coordinator) as client:
        client.release(place.name)  # in case a run of ours was killed on it
        try:
            client.acquire(place.name, {**place.lab.tags, "board": board.name}, lock_timeout_s)
            resources = client.resources(place.name)
            slot = Slot(board, _probe_id(place.name, resources), _port_url(resources))
            yield slot, lambda: client.cycle_power(place.name)
        finally:
            client.release(place.name)


def _reclaim(client: Client, lab: LabgridConfig, place: str) -> bool:
    try:
        with probe_lock(lab.id_of(place)):
            client.release(place)
    except ProbeBusy:
        return False
    return True


def _slot_of(lab: LabgridConfig, name: str, board: Board, resources: Mapping[str, Any]) -> RackSlot:
    classes = {entry.cls for entry in resources.values()}
    # With its exporter down a place shows nothing. It is still tried, so that its trouble is seen.
    has_port = "NetworkSerialPort" in classes or not classes
    place = LabgridPlace(lab, name, has_port, has_power=not classes.isdisjoint(_POWER_CLASSES))
    return RackSlot(name, board, lab.id_of(name), place=place)


def _probe_id(place: str, resources: Mapping[str, Any]) -> str:
    if not resources:
        raise RigError(f"No exporter offers anything for place {place}.", "Check that its exporter runs.")
    services = {
        name: entry
        for name, entry in resources.items()
        if entry.cls == "NetworkService" and entry.args.get("port", _SSH_PORT) != _SSH_PORT
    }
    choices = [services[PROBE_RESOURCE]] if PROBE_RESOURCE in services else list(services.values())
    if len(choices) != 1:
        raise RigError(
            f"Place {place} does not say where its `pyocd server` is.",
            f"Export a NetworkService named {PROBE_RESOURCE}, with the server's address and port.",
        )
    return REMOTE + _address(choices[0], choices[0].args["address"])


def _port_url(resources: Mapping[str, Any]) -> str | None:
    for entry in resources.values():
        if entry.cls == "NetworkSerialPort":
            if not entry.args.get("port"):
                raise RigError("The place's serial port is not attached to its exporter.", "Check its cable.")
            address = _address(entry, entry.args["host"])
            is_raw = entry.args.get("protocol") == "raw"
            # ser2net does not confirm modem lines that the port lacks.
            return f"socket://{address}" if is_raw else f"rfc2217://{address}?ign_set_control"
    return None


def _address(entry: Any, host: str) -> str:
    """Returns the address as HOST:PORT, which is the near end of an ssh tunnel for an isolated exporter or
    under LG_PROXY.
    """
    resource = NetworkResource(None, None, host)
    resource.extra = entry.extra
    with as_rig_error(f"Cannot open an ssh tunnel to {host}", "Check that ssh logs in with no prompt."):
        host, port = proxymanager.get_host_and_port(resource, force_port=entry.args["port"])
    return f"{host}:{port}"
