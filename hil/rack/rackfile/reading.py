"""From a rack file to a Rack. Nothing here touches a board."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from hil.errors import InputError
from hil.rack.rack import LabgridConfig, Rack
from hil.rack.rackfile.jobs import read_jobs
from hil.rack.rackfile.schema import FORMAT, JobTable, LabgridTable, RackTable, SlotTable, Table
from hil.rack.rackfile.slots import missing_programs, read_slots
from hil.rack.rackfile.validation import Problems, Resolver
from hil.report.wording import printable

MAX_BYTES = 1 << 20
_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 20408  # labgrid's own

T = TypeVar("T", bound=Table)


def read_rack(path: Path, *, hardware: bool = False) -> Rack:
    """Raises one InputError that lists every mistake. With `hardware`, a virtual slot is one."""
    document = _parse(path)
    problems = Problems(path, document)
    try:
        table = RackTable.model_validate(document)
    except ValidationError as error:
        problems.add_invalid(error)
        table = None
    names = Resolver(path.absolute().parent, problems)
    slots = read_slots(_sound(SlotTable, document.get("slot")), names, problems, hardware)
    # The rack's kinds of board are unknown while a slot has a mistake, and until a coordinator is asked.
    complete = table and not table.labgrid and len(slots) == len(table.slot)
    jobs = read_jobs(_sound(JobTable, document.get("job")), names, problems, slots if complete else ())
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
        cure = "A key stands once in a table. Start each slot with [[slot]], and each job with [[job]]."
    elif "\\" in line:
        cure = "In a path, write / for each backslash."
    else:
        cure = 'Write one `key = value` a line, with text in straight quotes: name = "f103-1".'
    shown = f"\n  {line:.200}" if line else ""
    return InputError(printable(f"{path} is not TOML: {error}.{shown}"), cure)


def _sound(table: type[T], entries: object) -> dict[int, T]:
    """The entries whose keys and types are right, by position. Their values can be checked further."""
    sound = {}
    for index, entry in enumerate(entries if isinstance(entries, list) else ()):
        try:
            sound[index] = table.model_validate(entry)
        except ValidationError:
            continue
    return sound


def _lab(table: LabgridTable, problems: Problems) -> LabgridConfig:
    address = table.coordinator or os.environ.get("LG_COORDINATOR") or _DEFAULT_HOST
    match = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(?::(\d{1,5}))?", address, re.ASCII)
    if not match or not 0 < int(match[2] or 1) < 65536:
        problems.add(["labgrid", "coordinator"], f'cannot be "{address}". Write "HOST:PORT".')
    for key in table.tags:
        if key in ("board", "name"):
            problems.add(["labgrid", "tags", key], "hil sets this one. Choose kinds with a job's `boards`.")
    return LabgridConfig(address if not match or match[2] else f"{address}:{_DEFAULT_PORT}", table.tags)
