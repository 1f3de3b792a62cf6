"""Runs a bench: one process for each board, which flashes each image, and checks and then times each case."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hil.bench.images import Trial
from hil.bench.options import BenchOptions
from hil.bench.plan import BenchPlan
from hil.bench.problems import Problem
from hil.bench.results import BenchResult, Measurement, Outcome
from hil.bench.source import CHECK_FAILED, STAGES, STATUS_BYTES
from hil.link.batch import Batch
from hil.link.checks import registers_in
from hil.link.watch import CoreStopped
from hil.runner.events import Activity, Collector, Listener
from hil.runner.execute import connected, run_boards
from hil.runner.results import Cycles
from hil.runtime.checks import COUNTER_DISTURBED, describe_finding
from hil.runtime.harness_session import HarnessSession

KNOWN_SEQUENCE = 100  # one-cycle instructions, which the harness times at every start
_KNOWN_SEQUENCE_SLACK = 5  # for the fetches of the two reads, when flash has wait states


def run_bench(plans: Sequence[BenchPlan], options: BenchOptions, listener: Listener) -> BenchResult:
    """Runs the plans. Trouble on a board, and an interruption, are reported in the result."""
    collector = Collector(blank for plan in plans for blank in plan.blanks)
    error = None
    try:
        run_boards(bench_on_board, {plan.slot: plan for plan in plans if plan.images}, collector, listener)
    except KeyboardInterrupt:
        error = "Interrupted."
    warnings = [text for plan in plans for runtime in plan.images for text in runtime.image.warnings]
    warnings += [*collector.texts(warning=True), *(text for row in collector.rows for text in _warnings(row))]
    return BenchResult(
        options=options,
        measurements=collector.rows,
        left_out=tuple(each for plan in plans for each in plan.left_out),
        notes=tuple(
            dict.fromkeys([*(text for plan in plans for text in plan.notes), *collector.texts(warning=False)])
        ),
        warnings=tuple(dict.fromkeys(warnings)),
        error=error,
    )


def _warnings(measurement: Measurement) -> Iterator[str]:
    board, conditions = measurement.slot.board.name, measurement.conditions
    if measurement.verdict != "pass" or conditions is None:
        return
    # Code in the H7's AXI RAM runs with no cache, and waits for its fetches.
    fetches_slowly = conditions.code_in == "ram" and measurement.slot.board.chip.axi_ram_kib > 0
    counted = conditions.known_sequence_cycles or 0
    yield from measurement.warnings
    if measurement.counter_disturbed:
        yield f"{measurement.kernel} {COUNTER_DISTURBED}"
    elif not measurement.slot.counts_cycles:
        yield f"The virtual {board} has no timing model, so its kernels get instructions and no cycles."
    elif measurement.cycles is None:
        yield f"The cycle counter of {board} does not advance, so its kernels are checked but not timed."
    elif counted < KNOWN_SEQUENCE - _KNOWN_SEQUENCE_SLACK or (
        counted > KNOWN_SEQUENCE + _KNOWN_SEQUENCE_SLACK and not fetches_slowly
    ):
        yield f"The counter of {board} gave {counted} for {KNOWN_SEQUENCE} cycles. Do not trust its times."
    if measurement.slot.board.starts_external_clock and not conditions.external_clock:
        yield f"The external clock of {board} did not start, so it ran on its internal one."


_MOST_TIMED = 9  # of the random inputs
_OVERHEAD = 1  # the warm one of the two empty stages
_COLD, _WARM = (number for number, stage in enumerate(STAGES) if stage == "kernel")
_OUTCOMES: dict[str, Outcome] = {"hang": "hang", "stack-overflow": "stack-overflow", "memory": "wrong"}
_SUSPICIOUS_CYCLES = 12  # enough to store a constant, from flash with wait states
_MOST_MACS_PER_CYCLE = 4  # twice what SMLAD can do


def bench_on_board(plan: BenchPlan, emit: Listener) -> None:
    total = len(plan.blanks)
    done = 0
    with connected(plan.slot, emit) as device:
        for image in plan.images:
            emit(Activity(plan.slot, "flashing", done, total))
            with image.load(device) as session:
                assert isinstance(session, HarnessSession)
                bench = _Bench(session)
                for trial in image.trials:
                    emit(Activity(plan.slot, trial.blank.title, done, total))
                    emit(bench.measure(trial))
                    done += 1


class _Bench:
    def __init__(self, session: HarnessSession) -> None:
        self._session = session
        self._stage_instructions: int | None = None

    def measure(self, trial: Trial) -> Measurement:
        blank = replace(trial.blank, slot=self._session.device.slot, conditions=self._session.conditions())
        try:
            measurement = self._check_and_time(trial, blank)
        except CoreStopped as stop:
            measurement = replace(blank, outcome=_OUTCOMES.get(stop.kind, "fault"), detail=str(stop))
        if measurement.verdict == "fail":  # it may have written anywhere, so the next one starts from reset
            self._session.restart()
        return measurement

    def _check_and_time(self, trial: Trial, blank: Measurement) -> Measurement:
        windows = trial.problem.inputs.view(np.int8)
        batches = list(self._session.stream(trial.model, windows))
        if detail := what_is_wrong(trial.problem, batches):
            return replace(blank, outcome="wrong", detail=detail)
        right = replace(blank, outcome="exact" if trial.checked else "unchecked")
        passes = list(self._session.checked_passes(trial.model, windows)) if trial.kernel.files else []
        if finding := next((each.finding for each in passes if each.finding), None):
            _, does, _ = describe_finding(finding, None, self._session)
            return replace(blank, outcome="wrong", detail=f"It {does}.")
        if any(each.disturbs_counter(stage) for each in passes for stage in (_COLD, _WARM)):
            return replace(right, counter_disturbed=True)
        if not blank.slot.counts_cycles:
            return replace(right, instructions=self._instructions(trial.model, windows[0]))
        if any(batch.cycles is None for batch in batches):
            return right
        timed = windows[: min(trial.problem.random_count, _MOST_TIMED)]
        stages = self._session.layer_cycles(trial.model, timed).astype(np.int64)
        cycles = np.maximum(stages - stages[:, _OVERHEAD].min(), 0)
        warm = Cycles.of(cycles[:, _WARM], blank.slot)
        return replace(
            right,
            warnings=(*right.warnings, *_removed_work(trial, warm.median)),
            cycles=warm,
            cold_cycles=int(cycles[0, _COLD]),
            instructions=self._instructions(trial.model, windows[0]),
        )

    def _instructions(self, model: str, window: NDArray[np.int8]) -> int | None:
        """Returns the instructions that the kernel's stage adds to a request, minus those of an empty
        stage.
        """
        if self._session.device.instructions is None:
            return None
        retries = self._session.traffic().retries
        if self._stage_instructions is None:
            self._stage_instructions = self._added_by(model, window, _OVERHEAD)
        count = self._added_by(model, window, _COLD) - self._stage_instructions
        if self._session.traffic().retries == retries:
            return count
        self._stage_instructions = None  # some request ran twice
        return None

    def _added_by(self, model: str, window: NDArray[np.int8], stage: int) -> int:
        counts = [self._session.device.instructions or 0]
        for first in (stage, stage + 1):
            self._session.layer_cycles(model, window[np.newaxis], first)
            counts.append(self._session.device.instructions or 0)
        return int(np.diff(counts, 2)[0])


def _removed_work(trial: Trial, cycles: int) -> Iterator[str]:
    """A warning for a bench_ function in C that is too quick to have done its work."""
    kernel, macs = trial.kernel, trial.blank.macs
    if kernel.family != "custom" or trial.has_assembly:
        return
    if cycles <= _SUSPICIOUS_CYCLES or cycles * _MOST_MACS_PER_CYCLE < macs:
        yield (
            f"{kernel.name} takes almost no time, so the compiler has probably removed its work. "
            "Take its inputs from variables that are not static or const, and store its result in one."
        )


def what_is_wrong(problem: Problem, batches: Sequence[Batch]) -> str | None:
    returned = np.concatenate([batch.outputs for batch in batches])
    status = int(np.bitwise_or.reduce(returned[:, :STATUS_BYTES].copy().view("<u4"), axis=None))
    if changed := registers_in(status):
        return f"It changes {', '.join(changed)}, which a function must preserve."
    if status & CHECK_FAILED:
        return "Its check function returned 0."
    if any(batch.overwriting_window is not None for batch in batches):
        return "It writes outside its buffers: past the end of its output, or before its input."
    return _mismatch(problem, returned[:, STATUS_BYTES:].tobytes())


def _mismatch(problem: Problem, returned: bytes) -> str | None:
    expected = problem.expected
    if returned == expected.tobytes():
        return None
    actual = np.frombuffer(returned, expected.dtype).reshape(expected.shape)
    bits = f"u{expected.itemsize}"  # so that a float's sign of zero counts too
    differs = actual.view(bits) != expected.view(bits)
    row, column = np.argwhere(differs)[0]
    text = (
        f"{differs.sum():,} of {differs.size:,} outputs differ. The first is output {column} for "
        f"{problem.describe_input(row)}: expected {expected[row, column]}, got {actual[row, column]}."
    )
    if problem.otherwise_rounded is not None and np.array_equal(actual, problem.otherwise_rounded):
        text += " It is exact under the other --rounding."
    return text
