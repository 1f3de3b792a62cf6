"""The [[job]] tables."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hil.rack.rack import Gate, Job, RackSlot, SuiteChoice
from hil.rack.rackfile.names import Resolver
from hil.rack.rackfile.schema import JobTable
from hil.rack.rackfile.validation import Location, Problems
from hil.runner.options import RunOptions
from hil.spec import BuildOptions
from hil.suite.opening import BUILT_IN


def read_jobs(
    tables: Mapping[int, JobTable], names: Resolver, problems: Problems, slots: Sequence[RackSlot]
) -> tuple[Job, ...]:
    """Reads the jobs. With no `slots`, it does not check that each has a slot to run on."""
    jobs = []
    for index, name in _job_names(tables, problems).items():
        table, at = tables[index], ("job", index)
        boards = [names.board(board, [*at, "boards"]) for board in dict.fromkeys(table.boards)]
        job = Job(
            name=name,
            suite=_suite(table, names, at),
            boards=tuple(board for board in boards if board),
            options=_options(table, names, at),
            deadline_s=table.deadline,
            gates=tuple(_gates(table, problems, at)),
        )
        if slots and all(boards):
            _check_slots(job, slots, problems, at)
        jobs.append(job)
    return tuple(jobs)


def _job_names(tables: Mapping[int, JobTable], problems: Problems) -> dict[int, str]:
    """A job with no name takes its suite's, with a number if that is taken."""
    owners: dict[str, int] = {}
    for index, table in tables.items():
        if table.name and (first := owners.setdefault(table.name, index)) != index:
            problems.add(["job", index, "name"], f"is the same as job {first + 1}'s. History needs one each.")
    found = {}
    for index, table in tables.items():
        stem = Path(table.suite).stem or "suite"
        numbered = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        found[index] = table.name or next(name for name in numbered if name not in owners)
        owners.setdefault(found[index], index)
    return found


def _suite(table: JobTable, names: Resolver, at: Location) -> SuiteChoice:
    what = BUILT_IN if table.suite == BUILT_IN else names.path(table.suite, [*at, "suite"], BUILT_IN)
    return SuiteChoice(
        what=str(what),
        model=table.model,
        windows=table.windows,
        inputs=names.file(table.inputs, [*at, "inputs"]),
        expected=names.file(table.expected, [*at, "expected"]),
        labels=names.file(table.labels, [*at, "labels"]),
        reference=table.reference,
        forms=tuple(dict.fromkeys(table.forms)),
    )


def _options(table: JobTable, names: Resolver, at: Location) -> RunOptions:
    sources = [names.file(source, [*at, "with"]) for source in table.replacements]
    build = BuildOptions(
        toolchain=table.toolchain,
        cmsis_nn=names.path(table.cmsis_nn, [*at, "cmsis_nn"]),
        dsp=table.dsp,
        clock_mhz=table.clock,
        optimize=table.optimize,
        replacements=tuple(dict.fromkeys(source for source in sources if source)),
    )
    return RunOptions(
        links=tuple(dict.fromkeys(table.links)),
        forms=tuple(dict.fromkeys(table.forms)),
        rounding=table.rounding,
        build=build,
        dense=table.dense,
        baud=table.baud,
        profile=True,  # gates and the report name layers
    )


def _gates(table: JobTable, problems: Problems, at: Location) -> Iterator[Gate]:
    for measure in ("cycles", "flash", "ram"):
        if limit := getattr(table.gates, measure):
            if limit.budget is None and limit.percent is None:
                problems.add([*at, "gates", measure], "sets no limit. Give it a budget, a percent or both.")
            yield Gate(measure, limit.budget, limit.percent)


def _check_slots(job: Job, slots: Sequence[RackSlot], problems: Problems, at: Location) -> None:
    kinds = list(dict.fromkeys(slot.board.name for slot in slots))
    for kind in [board.name for board in job.boards] or kinds:
        if kind not in kinds:
            problems.add([*at, "boards"], f"no slot has a {kind}. The rack has {', '.join(kinds)}.")
        elif not any(job.suits(slot) for slot in slots if slot.board.name == kind):
            problems.add(
                [*at, "links"], f"no {kind} slot has a serial port. Give one a `port`, or drop uart."
            )
