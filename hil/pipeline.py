"""A run from start to finish. Every front end goes through these steps:

RunSpec -> suite -> plan -> build -> load -> stream -> compare -> diagnose -> Result
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, partial

from hil.diagnose import reproducer
from hil.errors import InputError
from hil.model.fit import refuse_hopeless_on_all
from hil.model.graph import Graph
from hil.probe.connection import Device
from hil.probe.slots import Selection, Slot, choose_slots
from hil.runner.events import Collector, Event, Listener, StageTime
from hil.runner.execute import CaseRun, blank_runs, execute_plans, run_boards
from hil.runner.plan import Plan, make_plans
from hil.runner.results import Result, Run
from hil.runner.variants import Variant
from hil.spec import BoardOptions, RunSpec, SuiteOptions
from hil.suite.assembly import GraphCheck
from hil.suite.opening import open_suite
from hil.suite.suite import Suite
from hil.target.board import known_boards

# Smaller windows are made in a moment, and their model is refused when it is built.
_LARGE_WINDOW = 10_000


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM, with what had been finished."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


def prepare(spec: RunSpec) -> tuple[Suite, Selection]:
    """Opens the suite and chooses the boards. Most wrong input is refused here."""
    if spec.reproducer:
        reproducer.check_destination(spec.reproducer)
    choose_boards = cache(partial(boards_of, spec.only(BoardOptions)))

    def check_fit(graph: Graph) -> None:
        if spec.elf:
            return
        if graph.refusal:
            raise InputError(*graph.refusal)
        if graph.input_size >= _LARGE_WINDOW:
            boards = [slot.board.running_from(spec.code_in) for slot in choose_boards().slots]
            refuse_hopeless_on_all(
                graph, boards, list(known_boards().values()), spec.kernels == "hil" and spec.dsp
            )

    return suite_of(spec, check_fit), choose_boards()


def suite_of(spec: RunSpec, check: GraphCheck | None = None) -> Suite:
    suite = open_suite(spec.what, check, **asdict(spec.only(SuiteOptions)))
    if not spec.reproduced:
        return suite
    return replace(suite, notes=(f"This reproducer sets: {', '.join(spec.reproduced)}.", *suite.notes))


def boards_of(options: BoardOptions) -> Selection:
    return choose_slots(**asdict(options))


def run_suite(
    suite: Suite,
    slots: Sequence[Slot],
    spec: RunSpec,
    listener: Listener = lambda event: None,
    variants: Sequence[Variant] = (),
) -> Result:
    """Builds for every board, and then runs them all at once. Trouble on a board ends up in the result."""
    collector: Collector[Run] = Collector()

    def emit(event: Event) -> None:
        collector.add(event)
        listener(event)

    started = time.monotonic()
    plans = make_plans(suite, slots, variants or [Variant({}, spec)], emit)
    collector.add(StageTime("build", time.monotonic() - started))
    by_slot: dict[Slot, list[Plan]] = {}
    for plan in plans:
        expect(plan, collector)
        by_slot.setdefault(plan.slot, []).append(plan)
    try:
        run_boards(run_on_board, by_slot, collector, listener)
    except KeyboardInterrupt:
        raise Interrupted(result_of(suite, collector, "Interrupted.")) from None
    if spec.reproducer and any(run.verdict == "fail" for run in collector.rows):
        collector.add(reproducer.save(spec.reproducer, plans, collector.rows))
    return result_of(suite, collector)


def run_on_board(plans: Sequence[Plan], emit: Listener) -> None:
    """The work of one board's process."""
    execute_plans(plans, emit, _explain)


def _explain(device: Device, failed: Sequence[CaseRun]) -> Iterator[CaseRun]:
    from hil.diagnose.explaining import explain  # loads an interpreter, which a pass never needs

    return explain(device, failed)


def expect(plan: Plan, collector: Collector[Run]) -> None:
    """Gives the collector the plan's notes, and a blank run for each case."""
    for event in (*plan.notes, *blank_runs(plan)):
        collector.add(event)


def result_of(suite: Suite, collector: Collector[Run], error: str | None = None) -> Result:
    return Result(
        suite=suite.name,
        reference=str(suite.reference),
        runs=collector.rows,
        notes=collector.texts(warning=False),
        warnings=collector.texts(warning=True),
        seconds=dict(collector.seconds),
        error=error,
    )
