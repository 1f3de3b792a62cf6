"""The health of each slot, stored from one run to the next. Runs that overlap share the file."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock
from pydantic import AfterValidator, BaseModel, Field

from hil.errors import InputError
from hil.files import write_atomically
from hil.paths import data_dir
from hil.rack.rack import Rack, RackSlot
from hil.report.wording import printable

FORMAT = 1
_LOCK_WAIT_S = 60


def _check_time(text: str) -> str:
    if text:
        datetime.fromisoformat(text)
    return text


_Time = Annotated[str, AfterValidator(_check_time)]


class Record(BaseModel, frozen=True):
    name: str
    board: str
    probe: str
    rack: str  # the file that named it last
    state: Literal["healthy", "quarantined", "unused"] = "unused"
    since: _Time = ""
    reason: str = ""  # its last trouble
    last_used: _Time = ""
    consecutive_failures: int = Field(0, alias="strikes")  # jobs in a row in which it gave trouble


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_records() -> dict[str, Record]:
    """Returns the records by probe ID, which is the same in every rack file that names the probe."""
    path = _path()
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(
                f"{path} has format {document['format']}; this hil reads {FORMAT}.", "Upgrade hil."
            )
        return {record.probe: record for record in map(Record.model_validate, document["slots"])}
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged.", "Delete it; that only ends every quarantine.") from error


def json_text(records: Iterable[Record]) -> str:
    return (
        json.dumps(
            {"format": FORMAT, "slots": [record.model_dump(by_alias=True) for record in records]}, indent=1
        )
        + "\n"
    )


def records_of(rack: Rack) -> list[Record]:
    """Returns the records of the file's slots, used or not, and of its coordinator's past places."""
    records = read_records()
    places = [
        record for record in records.values() if rack.lab and record.probe.startswith(rack.lab.id_of(""))
    ]
    return [_renamed(records.get(slot.probe), slot, rack.path) for slot in rack.slots] + places


def register(rack: Path, slots: Sequence[RackSlot], *, forget_others: bool) -> dict[str, Record]:
    """Updates the records to match a rack file. A slot with a new probe keeps its quarantine."""
    with _editing() as records:
        probes = {slot.probe for slot in slots}
        gone = {
            old.name: old
            for old in records.values()
            if old.rack == printable(str(rack)) and old.probe not in probes
        }
        for slot in slots:
            records[slot.probe] = _renamed(records.get(slot.probe) or gone.get(slot.name), slot, rack)
        for old in gone.values() if forget_others else ():
            del records[old.probe]
        return dict(records)


def update(record: Record, **changes: Any) -> Record:
    """Changes these fields only, so that what another run stored meanwhile is kept."""
    with _editing() as records:
        stored = records.get(record.probe, record)
        if changes.get("state", stored.state) != stored.state:
            changes["since"] = timestamp()
        records[record.probe] = stored.model_copy(update=changes)
        return records[record.probe]


def _renamed(old: Record | None, slot: RackSlot, rack: Path) -> Record:
    names = {"name": slot.name, "board": slot.board.name, "probe": slot.probe, "rack": printable(str(rack))}
    return Record.model_validate((old.model_dump(by_alias=True) if old else {}) | names)


@contextmanager
def _editing() -> Iterator[dict[str, Record]]:
    with FileLock(_path().with_suffix(".lock"), timeout=_LOCK_WAIT_S):
        records = read_records()
        yield records
        write_atomically(_path(), json_text(records.values()))


def _path() -> Path:
    return data_dir() / "rack" / "slots.json"
