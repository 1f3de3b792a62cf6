"""labgrid's client, with a time-out on every call and its failures as rig errors."""

import asyncio
import contextlib
import getpass
import os
import secrets
import time
from argparse import Namespace
from collections.abc import Awaitable, Iterator, Mapping
from typing import Any

import grpc
from filelock import FileLock
from labgrid.remote.client import start_session
from labgrid.remote.common import ReservationState
from labgrid.remote.generated import labgrid_coordinator_pb2 as messages
from labgrid.util.ssh import sshmanager

from hil.errors import RigError
from hil.files import write_atomically
from hil.paths import data_dir
from hil.probe.locks import ProbeBusy

CALL_S = 20.0
_POLL_S = 0.25
_CURE = "Check that `labgrid-coordinator` runs there, and any tunnel to it."


class Client:
    def __init__(self, address: str, session: Any) -> None:
        self._address = address
        self._session = session
        self.owner = f"{session.gethostname()}/{session.getuser()}"

    @property
    def places(self) -> Mapping[str, Any]:
        return dict(self._session.places)

    def resources(self, place: str) -> dict[str, Any]:
        """What the exporters offer for a place at the moment, by name."""
        return {
            match.rename or name: entry
            for exporter, groups in self._session.resources.items()
            for group, entries in groups.items()
            for name, entry in entries.items()
            if "cls" in entry.data  # labgrid empties the entries of an exporter that has gone
            and (match := self.places[place].getmatch((exporter, group, entry.cls, name)))
        }

    def acquire(self, place: str, tags: Mapping[str, str], lock_timeout_s: float) -> None:
        """Acquires a place through a reservation, so that whoever queued first is served first."""
        if place not in self.places or not tags.items() <= self.places[place].tags.items():
            raise RigError(f"Place {place} was deleted or given other tags during the run.")
        wanted = messages.Reservation.Filter(filter={**tags, "name": place})
        reservation = self._ask("CreateReservation", filters={"main": wanted}).reservation
        give_up_at = time.monotonic() + lock_timeout_s
        while reservation.state != ReservationState.allocated.value:
            if time.monotonic() >= give_up_at:
                self._sync()
                holder = self.places[place].acquired
                raise ProbeBusy(
                    f"Place {place} is {f'held by {holder}' if holder else 'reserved by another'}."
                )
            time.sleep(_POLL_S)
            reservation = self._ask("PollReservation", token=reservation.token).reservation
        try:
            self._ask("AcquirePlace", placename=place)
        except RigError as error:
            if users := {entry.acquired for entry in self.resources(place).values()} - {None, "", "<broken>"}:
                raise ProbeBusy(
                    f"Place {place} shares a resource with {min(users)}, which is held."
                ) from error
            raise
        self._sync()

    def our_places(self) -> set[str]:
        """Returns the places that this data folder's user holds or has reserved."""
        held = {name for name, place in self.places.items() if place.acquired == self.owner}
        return held | set(self._our_reservations().values())

    def release(self, place: str) -> None:
        """Releases a place. The caller holds its lock, so no other run of ours is using it."""
        if place in self.places:
            self._ask("ReleasePlace", placename=place, fromuser=self.owner)  # leaves other holders alone
        for token, reserved in self._our_reservations().items():
            if reserved == place:
                self._ask("CancelReservation", token=token)

    def cycle_power(self, place: str) -> None:
        """Cycles the power as `labgrid-client power cycle` does, with the driver that suits the place."""
        self._session.args = Namespace(place=place, action="cycle", delay=None, name=None)
        with as_rig_error(f"labgrid could not cycle the power of place {place}"):
            self._session.power()

    def _our_reservations(self) -> dict[str, str]:
        return {
            reservation.token: reservation.filters["main"].filter["name"]
            for reservation in self._ask("GetReservations").reservations
            if reservation.owner == self.owner
        }

    def _ask(self, method: str, **fields: Any) -> Any:
        request = getattr(messages, f"{method}Request")(**fields)

        async def call() -> Any:
            return await getattr(self._session.stub, method)(request)

        return self._await(call())

    def _sync(self) -> None:
        self._await(self._session.sync_with_coordinator())

    def _await(self, call: Awaitable[Any]) -> Any:
        try:
            return self._session.loop.run_until_complete(asyncio.wait_for(call, CALL_S))
        except TimeoutError:
            raise RigError(f"The coordinator at {self._address} did not answer.", _CURE) from None
        except grpc.RpcError as error:
            raise RigError(f"The coordinator at {self._address} failed: {error.details()}.", _CURE) from error


@contextlib.contextmanager
def as_rig_error(cause: str, cure: str = "") -> Iterator[None]:
    """Turns any exception into a RigError, because those of labgrid's drivers have no common base."""
    try:
        yield
    except Exception as error:
        raise RigError(f"{cause}: {str(error).removeprefix('Error: ').rstrip('.')}.", cure) from error


@contextlib.contextmanager
def client_of(address: str) -> Iterator[Client]:
    os.environ["LG_USERNAME"] = _user_name()
    try:
        with as_rig_error(f"Cannot reach the labgrid coordinator at {address}", _CURE):
            session = start_session(address)
        yield Client(address, session)
    finally:
        sshmanager.close_all()  # labgrid leaves its tunnels to atexit, which a worker skips


def _user_name() -> str:
    """Returns a name that is unique to this data folder, whose locks tell live runs from crashed ones."""
    path = data_dir() / "rack" / "labgrid-user-v1"
    with FileLock(path.with_suffix(".lock"), timeout=CALL_S):
        if not path.exists():
            write_atomically(path, f"{getpass.getuser()}-hil-{secrets.token_hex(4)}")
        return path.read_text(encoding="utf-8").strip()
