"""Runs a bench on several boards at once, with one process for each."""

from collections.abc import Iterator, Sequence

from hil.bench.board_bench import bench_on_board
from hil.bench.options import BenchOptions
from hil.bench.plan import BenchPlan
from hil.bench.results import BenchResult, Measurement
from hil.runner.events import Collector, Listener
from hil.runner.execute import run_boards
from hil.runtime.checks import COUNTER_DISTURBED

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
