"""Reads a rack file into a Rack: its slots, its jobs and its labgrid table. Nothing here touches a board."""

import itertools
import os
import pkgutil
import re
import shutil
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import ValidationError

from hil.errors import InputError
from hil.probe.probe_ids import REMOTE, VIRTUAL, remote_address, virtual_board_name
from hil.rack.rack import Gate, Job, LabgridConfig, Rack, RackSlot
from hil.rack.rackfile.schema import FORMAT, JOB_OPTIONS, JobTable, LabgridTable, RackTable, SlotTable, Table
from hil.rack.rackfile.validation import Location, Problems, Resolver, meant, quoted, suggestion
from hil.report.wording import printable
from hil.spec import BUILT_IN_SUITE, RunSpec
from hil.target.board import Board
from hil.virtual.probe_id import FAULTS, parse_probe_id

MAX_BYTES = 1 << 20
_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 20408  # labgrid's own

T = TypeVar("T", bound=Table)


def read_rack(path: Path, *, hardware: bool = False) -> Rack:
    """Reads the file, or raises one InputError that lists every mistake. `hardware` refuses virtual slots."""
    document = _parse(path)
    problems = Problems(path, document)
    try:
        table = RackTable.model_validate(document)
    except ValidationError as error:
        problems.add_invalid(error)
        table = None
    names = Resolver(path.absolute().parent, problems)
    slots = read_slots(_valid_entries(SlotTable, document.get("slot")), names, problems, hardware)
    # The rack's kinds of board are unknown while a slot has a mistake, and until a coordinator is asked.
    complete = table and not table.labgrid and len(slots) == len(table.slot)
    jobs = read_jobs(
        _valid_entries(JobTable, document.get("job")), names, problems, slots if complete else ()
    )
    lab = _lab(table.labgrid, problems) if table and table.labgrid else None
    if table and not table.slot and not lab:
        problems.add(["slot"], "there is none. Add a [[slot]] for each board; `hil rack scan` writes them.")
    if table and not table.job:
        problems.add(["job"], 'there is none. Add a [[job]], with suite = "infer119" for example.')
    problems.raise_any()
    assert table
    warnings = missing_programs(slots, names.folder)
    return Rack(path.absolute(), slots, jobs, lab, table.busy_timeout, table.power_timeout, warnings)


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is too large for a rack file: the limit is 1 MiB.")
        text = content.decode("utf-8-sig")
        document = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "`hil rack scan` writes one.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8, as TOML requires.") from error
    except (ValueError, RecursionError) as error:
        raise _syntax_error(path, text, error) from error
    if isinstance(version := document.get("format"), int) and version > FORMAT:
        raise InputError(f"{path} has format {version}; this hil reads {FORMAT}.", "Upgrade hil.")
    return document


def _syntax_error(path: Path, text: str, error: Exception) -> InputError:
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1].strip() if number else ""
    if "overwrite" in str(error).lower() or "twice" in str(error):
        cure = "A key may appear once in a table. Start each slot with [[slot]], and each job with [[job]]."
    elif "\\" in line:
        cure = "In a path, write / for each backslash."
    else:
        cure = 'Write one `key = value` per line, with text in straight quotes: name = "f103-1".'
    shown = f"\n  {line:.200}" if line else ""
    return InputError(printable(f"{path} is not TOML: {error}.{shown}"), cure)


def _valid_entries(table: type[T], entries: object) -> dict[int, T]:
    """The entries whose keys and types are right, by position. Their values can be checked further."""
    valid = {}
    for index, entry in enumerate(entries if isinstance(entries, list) else ()):
        try:
            valid[index] = table.model_validate(entry)
        except ValidationError:
            continue
    return valid


def _lab(table: LabgridTable, problems: Problems) -> LabgridConfig:
    address = table.coordinator or os.environ.get("LG_COORDINATOR") or _DEFAULT_HOST
    match = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(?::(\d{1,5}))?", address, re.ASCII)
    if not match or not 0 < int(match[2] or 1) < 65536:
        problems.add(["labgrid", "coordinator"], f'cannot be "{address}". Write "HOST:PORT".')
    for key in table.tags:
        if key in ("board", "name"):
            problems.add(["labgrid", "tags", key], "hil sets this one. Choose kinds with a job's `boards`.")
    return LabgridConfig(address if not match or match[2] else f"{address}:{_DEFAULT_PORT}", table.tags)


_IF_SHARED = {
    "name": "Give each slot a name of its own.",
    "probe": "A probe serves one slot; give a second virtual one ?serial=2.",
    "port": "A serial port serves one slot.",
}


def read_slots(
    tables: Mapping[int, SlotTable], names: Resolver, problems: Problems, hardware: bool
) -> tuple[RackSlot, ...]:
    slots = []
    first_with: dict[tuple[str, str], int] = {}
    for index, table in tables.items():
        board = names.board(table.board, ["slot", index, "board"])
        found = {
            "probe": _probe_problem(table.probe, board, hardware),
            "port": table.port and _port_problem(table.port),
            "power": table.power and _power_problem(table.power),
        }
        for key, problem in found.items():
            if problem:
                problems.add(["slot", index, key], str(problem))
        for key, value in {"name": table.name, "probe": _identity(table.probe), "port": table.port}.items():
            if value and (first := first_with.setdefault((key, value), index)) != index:
                problems.add(["slot", index, key], f"is the same as slot {first + 1}'s. {_IF_SHARED[key]}")
        if board:
            slots.append(RackSlot(table.name, board, table.probe, table.port, tuple(table.power)))
    return tuple(slots)


def missing_programs(slots: Sequence[RackSlot], folder: Path) -> tuple[str, ...]:
    """Returns a warning for each missing power command. It is no error, since a night may never need it."""
    programs = dict.fromkeys(slot.power[0] for slot in slots if slot.power)
    return tuple(
        f"The power command {quoted(program)} is not on PATH or not executable, so it will not work."
        for program in programs
        if not shutil.which(program if Path(program).name == program else folder / program)
    )


def _identity(probe: str) -> str:
    """Returns a key that is the same for two spellings of one probe."""
    name, _, query = probe.partition("?")
    return repr((name.lower(), sorted(set(parse_qsl(query)))))


def _probe_problem(probe: str, board: Board | None, hardware: bool) -> str | None:
    try:
        if probe.startswith(VIRTUAL):
            return _virtual_problem(probe, board, hardware)
        if probe.startswith(REMOTE):
            remote_address(probe)
            return None
    except InputError as error:
        return f"{error.cause} {error.cure}"
    prefix, colon, rest = probe.partition(":")
    if board and prefix.lower() in (VIRTUAL[:-1], board.name) and not colon:
        return f"is not a probe's ID. Did you mean {quoted(VIRTUAL + board.name)}?"
    if colon and (likely := meant(prefix, [VIRTUAL[:-1], REMOTE[:-1]])):
        return f"has an unknown prefix. Did you mean {quoted(f'{likely[0]}:{rest}')}?"
    if re.fullmatch(r"[\w.-]*(\.|localhost)[\w.-]*:\d+", probe):
        return f"looks like an address. Did you mean {quoted(REMOTE + probe)}?"
    return None


def _virtual_problem(probe: str, board: Board | None, hardware: bool) -> str | None:
    if hardware:
        return f"--hardware rules out the virtual probe {probe}."
    for option, value in parse_qsl(probe.partition("?")[2]):
        if option == "fault" and value not in FAULTS:
            return f"there is no virtual fault {quoted(value)}. {suggestion(value, FAULTS)}"
    parse_probe_id(probe)
    if board and (claimed := virtual_board_name(probe)) != board.name:
        meant = probe.replace(VIRTUAL + claimed, VIRTUAL + board.name, 1)
        return f"names {quoted(claimed)}, but the slot's board is {board.name}. Did you mean {quoted(meant)}?"
    return None


def _port_problem(port: str) -> str | None:
    from serial import urlhandler

    scheme, separator, rest = port.partition("://")
    if not separator:
        is_address = re.fullmatch(r"[\w.-]+:\d+", port)
        return f"looks like an address. Did you mean {quoted(f'socket://{port}')}?" if is_address else None
    schemes = [module.name.removeprefix("protocol_") for module in pkgutil.iter_modules(urlhandler.__path__)]
    if scheme.lower() not in schemes:
        return f"pyserial has no {scheme}://. {suggestion('socket' if scheme == 'tcp' else scheme, schemes)}"
    number = re.fullmatch(r"[^/?]+:(\d{1,5})([/?].*)?", rest)
    if scheme.lower() in ("socket", "rfc2217") and not (number and 0 < int(number[1]) < 65536):
        return f"cannot be {quoted(port)}. Write {scheme}://HOST:PORT."
    return None


def _power_problem(command: Sequence[str]) -> str | None:
    if not command[0] or any("\0" in word for word in command):
        return "is not a command. Start the list with the program, and give each argument a string."
    if len(command) == 1 and " -" in command[0]:
        return f"never goes through a shell, so give each word a string: {quoted(command[0].split())}"
    if operator := next((word for word in command if word in ("&&", "||", "|", ";", ">")), None):
        return f"never goes through a shell, so {operator} does nothing. Put the commands in a script."
    return None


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
    """Names each job. A job with no name takes its suite's, with a number if that is taken."""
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
