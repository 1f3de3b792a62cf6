"""What a bench found. The table, JSON and CSV are drawn from these."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from hil.bench.kernels import PLAIN_C
from hil.bench.options import BenchOptions
from hil.bench.shapes import Family, Shape
from hil.errors import FirmwareError, HilError
from hil.probe.slots import Slot
from hil.runner.results import Cycles, Verdict, worst
from hil.runtime.session import Conditions
from hil.toolchain.image import Image

SMLAD_LIMIT = 0.5  # cycles per multiply-accumulate: two in each cycle, with nothing loaded or unpacked

# "unchecked" is set-up code without a check; "not run" is what a broken rig left undone.
Outcome = Literal["exact", "unchecked", "wrong", "fault", "stack-overflow", "hang", "not run"]
_VERDICTS: dict[Outcome, Verdict] = {"exact": "pass", "unchecked": "pass", "not run": "error"}

Key = tuple[str, str, Shape]


@dataclass(frozen=True)
class Measurement:
    """One kernel on one shape, on one board. A kernel that is not right has no cycles."""

    slot: Slot
    kernel: str
    family: Family
    shape: Shape
    macs: int
    image: Image
    code_bytes: int | None
    constant_bytes: int  # weights, biases and scales
    outcome: Outcome = "not run"
    detail: str = ""
    conditions: Conditions | None = None
    cycles: Cycles | None = None  # of the warm runs
    cold_cycles: int | None = None
    instructions: int | None = None  # only a virtual board counts them
    warnings: tuple[str, ...] = ()
    counter_disturbed: bool = False  # by the kernel, which therefore has no cycles

    @property
    def key(self) -> Key:
        return self.slot.probe_id, self.kernel, self.shape

    @property
    def title(self) -> str:
        return f"{self.kernel} {list(self.shape)}" if self.shape else self.kernel

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS.get(self.outcome, "fail")

    def ended_by(self, error: HilError) -> Self:
        """The measurement, after the process of its board ended with this error."""
        outcome: Outcome = "fault" if isinstance(error, FirmwareError) else "not run"
        return replace(self, outcome=outcome, detail=str(error), cycles=None)

    @property
    def cycles_per_mac(self) -> float | None:
        return self.cycles.median / self.macs if self.cycles and self.macs else None

    @property
    def times_smlad_limit(self) -> float | None:
        per_mac = self.cycles_per_mac
        return per_mac / SMLAD_LIMIT if per_mac and self.slot.board.chip.has_dsp else None


@dataclass(frozen=True)
class LeftOut:
    slot: Slot
    kernel: str
    shape: Shape | None  # None: every shape
    reason: str


@dataclass(frozen=True)
class Change:
    """Against a baseline."""

    before: int  # median cycles
    percent: float
    regressed: bool  # past the threshold


@dataclass(frozen=True)
class BenchResult:
    options: BenchOptions
    measurements: tuple[Measurement, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    changes: tuple[tuple[Key, Change], ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None  # what ended the command early

    @property
    def verdict(self) -> Verdict:
        verdicts = [each.verdict for each in self.measurements]
        verdicts += ["fail" for _, change in self.changes if change.regressed]
        if self.error:
            verdicts.append("error")
        return worst(verdicts)

    def change(self, measurement: Measurement) -> Change | None:
        return dict(self.changes).get(measurement.key)

    def speed_up(self, measurement: Measurement) -> float | None:
        """Returns the speed-up over plain C on the same board and shape."""
        key = (measurement.slot.probe_id, PLAIN_C.get(measurement.family), measurement.shape)
        plain = next((each.cycles for each in self.measurements if each.key == key), None)
        if not plain or not measurement.cycles or measurement.cycles.median <= 0:
            return None
        return plain.median / measurement.cycles.median
