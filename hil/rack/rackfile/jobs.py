"""The [[job]] tables."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hil.errors import InputError
from hil.rack.rack import Gate, Job, RackSlot
from hil.rack.rackfile.schema import JOB_OPTIONS, JobTable
from hil.rack.rackfile.validation import Location, Problems, Resolver
from hil.spec import BUILT_IN_SUITE, RunSpec


def read_jobs(
    tables: Mapping[int, JobTable], names: Resolver, problems: Problems, slots: Sequence[RackSlot]
) -> tuple[Job, ...]:
    """Reads the jobs. With no `slots`, it does not check that each has a slot to run on."""
    jobs = []
    for index, name in _job_names(tables, problems).items():
        table, at = tables[index], ("job", index)
        spec = _spec(table, names, problems, at)
        # A reproducer names the boards that failed, which the rack may not have.
        kinds = table.boards or [slot.board.name for slot in slots if slot.board.name in spec.boards]
        boards = [names.board(board, [*at, "boards"]) for board in dict.fromkeys(kinds)]
        job = Job(
            name=name,
            spec=spec,
            boards=tuple(board for board in boards if board),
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


def _spec(table: JobTable, names: Resolver, problems: Problems, at: Location) -> RunSpec:
    given = {name: getattr(table, name) for name in JOB_OPTIONS if name in table.model_fields_set}
    for name, option in JOB_OPTIONS.items():
        if name in given and option.kind is Path:
            find = names.file if option.path_to == "file" else names.path
            texts = given[name] if option.repeats else [given[name]]
            paths = [find(text, [*at, option.key]) or text for text in texts]
            given[name] = paths if option.repeats else paths[0]
    is_built_in = table.suite == BUILT_IN_SUITE
    what = None if is_built_in else names.path(table.suite, [*at, "suite"], BUILT_IN_SUITE)
    try:
        return replace(RunSpec.parse(what, given), profile=True)  # gates and the report name layers
    except InputError as error:
        problems.add(at, f"{error.cause} {error.cure}".strip())
        return RunSpec()


def _gates(table: JobTable, problems: Problems, at: Location) -> Iterator[Gate]:
    for measure in ("cycles", "flash", "ram"):
        if limit := getattr(table.gates, measure):
            if limit.budget is None and limit.percent is None:
                problems.add([*at, "gates", measure], "sets no limit. Give it a budget, a percent or both.")
            yield Gate(measure, limit.budget, limit.percent)
    if floor := table.gates.accuracy:
        if floor.least is None and floor.least_recall is None:
            problems.add([*at, "gates", "accuracy"], "sets no limit. Give it least, least_recall or both.")
        yield Gate("accuracy", least=floor.least, least_recall=floor.least_recall)


def _check_slots(job: Job, slots: Sequence[RackSlot], problems: Problems, at: Location) -> None:
    kinds = list(dict.fromkeys(slot.board.name for slot in slots))
    for kind in [board.name for board in job.boards] or kinds:
        if kind not in kinds:
            problems.add([*at, "boards"], f"no slot has a {kind}. The rack has {', '.join(kinds)}.")
        elif not any(job.suits(slot) for slot in slots if slot.board.name == kind):
            problems.add(
                [*at, "links"], f"no {kind} slot has a serial port. Give one a `port`, or drop uart."
            )
