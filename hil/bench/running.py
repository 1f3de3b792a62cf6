"""A bench on several boards at once, a process each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hil.bench.board_bench import bench_on_board
from hil.bench.options import BenchOptions
from hil.bench.plan import BenchPlan
from hil.bench.results import BenchResult, Measurement
from hil.probe.slots import Slot
from hil.runner.events import Activity, Listener, Note
from hil.runner.running import supervise

KNOWN_SEQUENCE = 100  # one-cycle instructions, which the harness times at every start
_KNOWN_SEQUENCE_SLACK = 5  # for the fetches of the two reads, when flash has wait states


def run_bench(plans: Sequence[BenchPlan], options: BenchOptions, listener: Listener) -> BenchResult:
    """Trouble on a board ends up in the result, and so does an interruption."""
    images = [image for plan in plans for image in plan.images]
    measurements = {blank.key: blank for plan in plans for blank in plan.blanks}
    notes: list[str] = []

    def emit(event: Any) -> None:
        if isinstance(event, Measurement):
            measurements[event.key] = event
        elif isinstance(event, Note):
            notes.append(event.text)
        elif isinstance(event, Activity):
            listener(event)

    def give_up(slot: Slot, reason: str) -> None:
        for key, each in measurements.items():
            if each.slot == slot and each.outcome == "not run":
                measurements[key] = replace(each, detail=reason)

    error = None
    try:
        supervise(bench_on_board, {plan.slot: plan for plan in plans if plan.images}, emit, give_up)
    except KeyboardInterrupt:
        error = "Interrupted."
    warnings = [text for image in images for text in image.firmware.image.warnings]
    warnings += [text for each in measurements.values() for text in _warnings(each)]
    return BenchResult(
        options=options,
        measurements=tuple(measurements.values()),
        left_out=tuple(each for plan in plans for each in plan.left_out),
        notes=tuple(dict.fromkeys(notes)),
        warnings=tuple(dict.fromkeys(warnings)),
        error=error,
    )


def _warnings(measurement: Measurement) -> Iterator[str]:
    board, conditions = measurement.slot.board.name, measurement.conditions
    if measurement.verdict != "pass" or conditions is None:
        return
    counted = conditions.known_sequence_cycles or 0
    if measurement.cycles is None:
        yield f"The cycle counter of {board} does not advance, so its kernels are checked but not timed."
    elif abs(counted - KNOWN_SEQUENCE) > _KNOWN_SEQUENCE_SLACK:
        yield f"The counter of {board} gave {counted} for {KNOWN_SEQUENCE} cycles. Do not trust its times."
    if not conditions.external_clock:
        yield f"The external clock of {board} did not start, so it ran on its internal one."
