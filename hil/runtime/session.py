"""A session with the code under test, and what it measures."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np

from hil.errors import RigError
from hil.link.batch import Batch, Windows, form_of
from hil.link.link import LinkError
from hil.link.watch import CoreStopped
from hil.model.levels import Levels
from hil.probe.connection import Device
from hil.spec import CodeIn, Form, LinkName
from hil.suite.suite import SuiteModel

# More than a suite can hold, so only a long series of calls through the Python API reaches it.
MAX_KEPT_BYTES = 1 << 30


class Sequences:
    """For each model with state, the batches since its state had its first values. It ignores others."""

    def __init__(self, stateful_models: Iterable[str]) -> None:
        self.models = frozenset(stateful_models)
        self._batches: dict[str, list[Windows]] = {}
        self._bytes: dict[str, int] = {}
        self._lost: set[str] = set()  # the models whose state on the board is not what their batches leave

    @property
    def has_begun(self) -> bool:
        return bool(self._batches)

    def clear(self) -> None:
        self._batches.clear()
        self._bytes.clear()
        self._lost.clear()

    def append(self, model: str, batch: Windows) -> None:
        if model not in self.models:
            return
        self._batches.setdefault(model, []).append(batch)
        self._bytes[model] = self._bytes.get(model, 0) + batch.nbytes
        if self._bytes[model] > MAX_KEPT_BYTES:
            self._batches[model].clear()

    def mark_all_lost(self) -> None:
        self._lost = set(self._batches)

    def mark_restored(self, model: str) -> None:
        self._lost.discard(model)

    def to_replay(self, model: str) -> Sequence[Windows]:
        """The batches that a board must run, after its reset, before the model can go on."""
        if model not in self._lost:
            return ()
        if self._bytes[model] > MAX_KEPT_BYTES:
            raise RigError(
                f"The board lost the state of model {model}, and hil keeps only {MAX_KEPT_BYTES >> 20:,} MiB "
                "of windows to send again.",
                "Call reset(), and begin a new sequence.",
            )
        return self._batches[model]


DEFAULT_FILL = 0xA5
_ATTEMPTS = 4
_BATCH_S = 5.0  # batches are cut to this, so that progress shows and little is lost with the board

T = TypeVar("T")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Conditions:
    """The chip, and how it was set up, as read from the chip itself."""

    dev_id: int
    rev_id: int
    uid: str
    clock_hz: int
    external_clock: bool
    wait_states: int
    prefetch: bool
    caches: bool
    code_in: CodeIn = "flash"
    baud: int | None = None
    stack_bytes: int | None = None
    known_sequence_cycles: int | None = None  # of 100 one-cycle instructions


@dataclass(frozen=True)
class Traffic:
    probe_round_trips: int = 0
    wire_bytes: int = 0
    payload_bytes: int = 0
    retries: int = 0


@dataclass(frozen=True)
class LayerCycles:
    op: str
    operator: int | None  # its index in the model; None for a row that is no operator
    kernel: str
    macs: int
    cycles: int  # the median
    weight_bytes: int = 0  # with its biases
    output_bytes: int = 0


@dataclass(frozen=True)
class Violation:
    """Something that fails a run whatever its outputs are."""

    cause: str
    layer: int | None
    text: str
    window: int
    stopped: bool = False  # the code faulted or hung, which the timed run will most likely show too
    derails: bool = False  # it damages the harness, so a timed run is of no use


@dataclass
class Checks:
    """What the checks of one image found."""

    violations: dict[str, Violation] = field(default_factory=dict)  # the first of each model
    never_called: Violation | None = None
    counter_disturbed: set[str] = field(default_factory=set)  # by these models
    warnings: list[str] = field(default_factory=list)


def with_remainder(rows: Sequence[LayerCycles], whole: int, what: str) -> tuple[LayerCycles, ...]:
    """Adds a row for the whole minus the measured rows. It is negative if they exceed the whole."""
    return *rows, LayerCycles("REMAINDER", None, what, 0, whole - sum(row.cycles for row in rows))


def _as_instructions(batch: Batch) -> Batch:
    """Relabels the counts of a core with no timing model, which must never be shown as cycles."""
    return replace(batch, instructions=batch.cycles, cycles=None, quantize_cycles=None)


def _send_counting_from(first: int, send: Callable[[Windows, int], T], part: Windows) -> T:
    """The board counts windows within a batch, and a result counts them within the run."""
    try:
        return send(part, first)
    except CoreStopped as stop:
        stop.window += first
        raise


class Session(ABC):
    """Sends windows in batches to a board that holds an image, and retries after link trouble.

    Trouble ends in a reset, which clears a model's state. So its windows are then replayed from the first.
    """

    def __init__(self, device: Device, stateful: Iterable[str] = ()) -> None:
        """`stateful` names the models that have state."""
        self.device = device
        self._sequences = Sequences(stateful)
        self._restarts = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _conditions(self, link: LinkName) -> Conditions: ...

    @abstractmethod
    def _batch_limits(self, model: str, form: Form) -> tuple[int, int]:
        """How many windows the first batch and any batch may hold."""

    @abstractmethod
    def _run(self, model: str, windows: Windows, link: LinkName, fill: int) -> Batch: ...

    @abstractmethod
    def restart(self) -> None:
        """Makes the next request start from a reset."""

    def close(self) -> None:  # noqa: B027 - most sessions hold nothing but the device
        """Releases what the session itself opened."""

    def traffic(self) -> Traffic:
        """Totals since the device was connected, without the payload."""
        return Traffic(self.device.round_trips, retries=self.device.retries + self._restarts)

    def conditions(self, link: LinkName = "memory") -> Conditions:
        """Gets the link ready, and tells how the chip is set up."""
        return replace(self._retrying(self._conditions, link), code_in=self.device.code_in)

    def reset_state(self) -> None:
        """Gives the state of every model its first values, through a reset if any of them has run."""
        if self._sequences.has_begun:
            self.restart()
        self._sequences.clear()

    def stream(
        self,
        model: str,
        windows: Windows,
        link: LinkName = "memory",
        fill: int = DEFAULT_FILL,
        *,
        keep_state: bool = False,
    ) -> Iterator[Batch]:
        """State is reset, unless `keep_state` makes these windows follow those already sent."""
        if not keep_state:
            self.reset_state()
        batches = self._in_batches(model, windows, lambda part, _: self._run(model, part, link, fill))
        return batches if self.device.slot.counts_cycles else map(_as_instructions, batches)

    def check(self, work: Mapping[str, Windows], on_batch: Callable[[], None] = lambda: None) -> Checks:
        """Looks for what right outputs cannot show, with each model's windows. Call it before `stream`."""
        return Checks()

    def _in_batches(self, model: str, windows: Windows, send: Callable[[Windows, int], T]) -> Iterator[T]:
        """Calls send(some windows, the number of the first), with retries, until all are done."""
        size, most = self._batch_limits(model, form_of(windows))
        done = 0
        while done < len(windows):
            started, part = time.monotonic(), windows[done : done + size]
            result = self._retrying(self._send_next, model, send, part, done)
            done += len(part)
            pace = max(time.monotonic() - started, 1e-3) / len(part)
            size = max(1, min(most, int(_BATCH_S / pace)))
            yield result

    def _send_next(self, model: str, send: Callable[[Windows, int], T], part: Windows, first: int) -> T:
        self._restore_state(model, send)
        result = _send_counting_from(first, send, part)
        self._sequences.append(model, part)
        return result

    def _restore_state(self, model: str, send: Callable[[Windows, int], object]) -> None:
        """Replays the model's windows if a reset has cleared its state."""
        first = 0
        for part in self._sequences.to_replay(model):
            _send_counting_from(first, send, part)
            first += len(part)
        if first:
            _log.info("Replayed %d windows to restore the state of model %s", first, model)
        self._sequences.mark_restored(model)

    def _discard_state(self) -> None:
        """For when the state on the board is unknown, or is not what whole windows leave."""
        if self._sequences.models:
            self.restart()
            self._sequences.mark_all_lost()

    def conditions_after(self, before: Conditions) -> Conditions:
        """Those under which the windows since `conditions` ran, for code that may have changed them."""
        return before

    def warnings(self) -> Iterator[str]:
        """What was odd about the windows since `conditions`."""
        return iter(())

    def image_damage(self) -> str | None:
        """Says where the code has overwritten its image in RAM, if it has. The image is then loaded again."""
        if damage := self.device.ram_image_damage():
            self.restart()
        return damage

    def outputs(self, model: str, windows: Windows, fill: int = DEFAULT_FILL) -> Levels:
        return np.concatenate([batch.outputs for batch in self.stream(model, windows, fill=fill)])

    def time_layers(
        self, model: SuiteModel, windows: Windows, whole: int, quantize: int | None
    ) -> tuple[LayerCycles, ...]:
        """Splits the median cycles of a whole window into rows. `quantize` is the part known already."""
        return (LayerCycles("INFERENCE", None, model.name, 0, whole),)

    def _retrying(self, action: Callable[..., T], *arguments: object) -> T:
        attempts_left = _ATTEMPTS
        while True:
            attempts_left -= 1
            try:
                return action(*arguments)
            except BaseException as error:
                self._discard_state()  # some of the windows may have run
                if not (attempts_left and isinstance(error, LinkError)):
                    raise
                _log.info("Retrying after link trouble: %s", error.cause)
                self._restarts += 1
