"""A rack, as its file describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hil.probe.probe_ids import REMOTE, VIRTUAL
from hil.probe.slots import Slot
from hil.report.records import GateMeasure
from hil.spec import RunSpec
from hil.target.board import Board


@dataclass(frozen=True)
class LabgridConfig:
    """A labgrid coordinator, and the tags that a place needs besides `board`."""

    coordinator: str
    tags: Mapping[str, str] = field(default_factory=dict)

    def id_of(self, place: str) -> str:
        """Returns the text that serves as the probe ID of a place."""
        return f"labgrid:{self.coordinator}/{place}"


@dataclass(frozen=True)
class LabgridPlace:
    """What a labgrid place offers. Its addresses are known only while it is held."""

    lab: LabgridConfig
    name: str
    has_port: bool
    has_power: bool


@dataclass(frozen=True)
class RackSlot:
    name: str
    board: Board
    probe: str  # also names the slot's lock and its health record
    port: str | None = None
    power: tuple[str, ...] = ()
    place: LabgridPlace | None = None

    @property
    def virtual(self) -> bool:
        """Whether the file names a virtual board. One behind a remote probe is known only when connected."""
        return self.probe.startswith(VIRTUAL)

    @property
    def has_power(self) -> bool:
        return self.place.has_power if self.place else bool(self.power)

    @property
    def may_have_port(self) -> bool:
        if self.place:
            return self.place.has_port
        uart = self.board.uart
        on_probe = uart is not None and uart.wired_to_probe and not self.probe.startswith(REMOTE)
        return bool(self.port) or self.virtual or on_probe

    @property
    def device_slot(self) -> Slot:
        return Slot(self.board, self.probe, self.port)


@dataclass(frozen=True)
class Gate:
    """A limit on one measure of a job: a budget or a rise over the baseline, or for accuracy a floor."""

    measure: GateMeasure
    budget: int | None = None
    percent: float | None = None
    least: float | None = None  # percent of all windows
    least_recall: float | None = None  # percent of the windows of each label


@dataclass(frozen=True)
class Job:
    name: str
    spec: RunSpec
    boards: tuple[Board, ...]  # none: every kind that the rack has
    deadline_s: float
    gates: tuple[Gate, ...] = ()

    def suits(self, slot: RackSlot) -> bool:
        return slot.may_have_port or "uart" not in self.spec.links


@dataclass(frozen=True)
class Rack:
    path: Path
    slots: tuple[RackSlot, ...]
    jobs: tuple[Job, ...]
    lab: LabgridConfig | None
    busy_timeout_s: float
    power_timeout_s: float
    warnings: tuple[str, ...] = ()
