"""The keys of a rack file and the types of their values. Each description says what to write."""

import unicodedata
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model

from hil.option import Option, options_of
from hil.spec import BoardOptions, RunSpec

FORMAT = 1
MAX_ENTRIES = 1000
_WEEK_S = 7 * 24 * 3600

T = TypeVar("T")


def _plain(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise ValueError(f"{text!r} holds a control character; in a path, write / for each backslash")
    return text.strip()


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, AfterValidator(_plain)]
Name = Annotated[str, Field(max_length=64), AfterValidator(_plain)]
Several = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]
Seconds = Annotated[float, Field(gt=0, le=_WEEK_S)]

_SECONDS = f"a number of seconds, above 0 and up to {_WEEK_S}"
_PERCENTAGE = "a percentage above 1 and up to 100, such as 90, with no % sign"
_LIMIT = "{ percent = 5 }, { budget = 20000 } or both"


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class SlotTable(Table):
    name: Name = Field(description='a name of up to 64 characters, such as "f103-1"')
    board: Text = Field(description='a board of `hil boards`, such as "nucleo-f103rb"')
    probe: Text = Field(description='an ID of `hil boards` in quotes, "virtual:BOARD" or "remote:HOST:PORT"')
    port: Text | None = Field(None, description="a serial port or a pyserial URL in quotes")
    power: list[str] = Field([], min_length=1, description='a command as a list: ["uhubctl", "-p", "2"]')


class LimitTable(Table):
    budget: int | None = Field(None, gt=0, lt=2**63, description="a whole number of cycles or bytes, above 0")
    percent: float | None = Field(None, ge=0, description="a number from 0, such as 5, with no % sign")


class AccuracyTable(Table):
    # Above 1, so that 0.9 for 90 % is refused and does not pass every model.
    least: float | None = Field(None, gt=1, le=100, description=_PERCENTAGE)
    least_recall: float | None = Field(None, gt=1, le=100, description=_PERCENTAGE)


class GatesTable(Table):
    cycles: LimitTable | None = Field(default=None, description=_LIMIT)
    flash: LimitTable | None = Field(default=None, description=_LIMIT)
    ram: LimitTable | None = Field(default=None, description=_LIMIT)
    accuracy: AccuracyTable | None = Field(
        default=None, description="{ least = 90 }, { least_recall = 80 } or both"
    )


class _JobKeys(Table):
    name: Name | None = Field(None, description="a name of up to 64 characters, in quotes")
    suite: Text = Field(
        description='"infer119", or the path of a suite, a reproducer, a .tflite or an infer119.c'
    )
    boards: Several[Text] = Field([], description='a list of boards, such as ["nucleo-f103rb"]')
    deadline: Seconds = Field(1800, description=_SECONDS)
    gates: GatesTable = Field(GatesTable(), description="a table such as { cycles = { percent = 5 } }")


# The scheduler chooses a job's slots, and its results go to the history.
JOB_OPTIONS = {
    name: option
    for name, option in options_of(RunSpec).items()
    if name not in (*options_of(BoardOptions), "reproducer")
}


def _field(option: Option) -> Any:
    kind: Any = bool if option.kind is bool else Text
    if option.choices:
        kind = Annotated[Literal[option.choices], BeforeValidator(str)]
    elif option.kind is int:
        kind = Annotated[int, Field(ge=option.least, le=option.most)]
    return Several[kind] if option.repeats else kind, Field(
        None, alias=option.key, description=option.expected
    )


if TYPE_CHECKING:
    JobTable = _JobKeys
else:
    JobTable = create_model(
        "JobTable", __base__=_JobKeys, **{name: _field(option) for name, option in JOB_OPTIONS.items()}
    )


class LabgridTable(Table):
    coordinator: Text | None = Field(None, description='"HOST:PORT"')
    tags: dict[str, Text] = Field({}, description='a table of texts, such as { pool = "nightly" }')


class RackTable(Table):
    format: Literal[1] = 1
    busy_timeout: float = Field(1800, ge=0, le=_WEEK_S, description=f"a number of seconds, up to {_WEEK_S}")
    power_timeout: Seconds = Field(20, description=_SECONDS)
    labgrid: LabgridTable | None = Field(None, description="one [labgrid] table")
    slot: list[SlotTable] = Field(
        [], max_length=MAX_ENTRIES, description=f"[[slot]], in double brackets, up to {MAX_ENTRIES} times"
    )
    job: list[JobTable] = Field(
        [], max_length=MAX_ENTRIES, description=f"[[job]], in double brackets, up to {MAX_ENTRIES} times"
    )


# The table that each key opens.
TABLES: dict[str, type[Table]] = {
    "slot": SlotTable,
    "job": JobTable,
    "labgrid": LabgridTable,
    "gates": GatesTable,
    **dict.fromkeys(GatesTable.model_fields, LimitTable),
    "accuracy": AccuracyTable,
}
