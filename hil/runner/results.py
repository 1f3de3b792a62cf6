"""What a run found. Every report is drawn from these."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from hil.errors import FirmwareError, HilError
from hil.model.levels import Levels
from hil.probe.slots import Slot
from hil.runtime.runtime import OwnBuild
from hil.runtime.session import Conditions, LayerCycles, Traffic
from hil.toolchain.image import Image

Verdict = Literal["pass", "fail", "error"]
CycleSource = Literal["dwt", "systick", "modelled"]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Returns the worst verdict. A failure is worse than a broken rig, and no run at all is not a pass."""
    found = set(verdicts)
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "error"


def cycle_source(slot: Slot) -> CycleSource:
    if slot.virtual:
        return "modelled"
    return "dwt" if slot.board.chip.core.has_cycle_counter else "systick"


@dataclass(frozen=True)
class Cycles:
    source: CycleSource
    min: int
    median: int
    max: int
    model_version: int | None = None  # of the cycle model, if they are modelled

    @classmethod
    def of(cls, counts: NDArray[Any], slot: Slot) -> Self:
        ordered = np.sort(counts)
        median = ordered[(len(ordered) - 1) // 2]
        version = slot.cycle_model if slot.virtual else None
        return cls(cycle_source(slot), int(ordered[0]), int(median), int(ordered[-1]), version)


@dataclass(frozen=True)
class Mismatch:
    window: int
    part: Literal["output", "quantized input"]
    expected: tuple[int, ...]
    actual: tuple[float, ...]  # whole numbers, unless a real output is on no level
    error_result: int | None = None  # what the user's function returned, if that was negative


@dataclass(frozen=True)
class Difference:
    """How far the board's outputs are from the stored ones, over all of them, in quantization steps."""

    max: float
    mean: float  # of the absolute differences
    rms: float


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    layer: int | None  # counts the model's operators from 0
    text: str


@dataclass(frozen=True, eq=False)
class Run:
    """One model, in one input form, over one link, on one board."""

    slot: Slot
    link: str
    input: str
    model: str
    build: Image | OwnBuild
    windows: int  # how many were to be run; `outputs` has a row for each that was
    outputs: Levels = field(default_factory=lambda: np.empty((0, 0), np.int8))
    wrong_windows: tuple[int, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()  # the first few
    difference: Difference | None = None  # on a mismatch
    same_class: int = 0  # as the reference's
    correct: int | None = None  # against the labels, if there are any
    confusion: list[list[int]] | None = None  # windows by label, and then by the board's class
    recall: list[float | None] | None = None  # by label; None for one that no window has
    overwriting_window: int | None = None  # the first that overwrote a guard of the arena
    stopped_window: int | None = None  # the one in which the code faulted or hung
    reproducing_windows: tuple[int, ...] = ()  # the fewest that fail in the same way, if they were asked for
    conditions: Conditions | None = None
    cycles: Cycles | None = None
    quantize_cycles: Cycles | None = None  # the part of `cycles` that went into input quantization
    instructions: int | None = None  # the median of a window; only a virtual board counts them
    layers: tuple[LayerCycles, ...] = ()
    stack_used: int | None = None
    traffic: Traffic = field(default_factory=Traffic)
    seconds: float = 0.0
    diagnosis: Diagnosis | None = None
    rig_error: str | None = None
    model_sha256: str = ""  # of the .tflite, where there is one
    windows_sha256: str = ""
    variant: str = ""  # how its build differs from the others of a profile

    @property
    def board(self) -> str:
        return self.slot.board.name

    @property
    def probe(self) -> str:
        return self.slot.probe_id

    @property
    def virtual(self) -> bool:
        return self.slot.virtual

    @property
    def key(self) -> tuple[str, ...]:
        return self.probe, self.variant, self.link, self.input, self.model

    @property
    def title(self) -> str:
        build = f" ({self.variant})" if self.variant else ""
        return f"{self.board}{build}, model {self.model}, {self.input} over {self.link}"

    @property
    def done(self) -> int:
        return len(self.outputs)

    @property
    def exact(self) -> int:
        return self.done - len(self.wrong_windows)

    @property
    def verdict(self) -> Verdict:
        if self.wrong_windows or self.overwriting_window is not None or self.diagnosis:
            return "fail"
        return "pass" if self.rig_error is None and self.done == self.windows else "error"

    def ended_by(self, error: HilError) -> Self:
        """The run, after the process of its board ended with this error."""
        if isinstance(error, FirmwareError):
            return replace(self, diagnosis=Diagnosis("fault", None, str(error)))
        return replace(self, rig_error=self.rig_error or str(error))


@dataclass(frozen=True)
class Result:
    suite: str
    reference: str
    runs: tuple[Run, ...]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)  # by stage; the slowest board's
    error: str | None = None  # what ended the command before its runs were over

    @property
    def verdict(self) -> Verdict:
        cut_short: list[Verdict] = ["error"] if self.error else []
        return worst([*(run.verdict for run in self.runs), *cut_short])
