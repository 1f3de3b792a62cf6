"""Converts the history's rows to and from Python. Every function here raises DamagedRow for a damaged row."""

import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

from pydantic import PositiveInt, TypeAdapter

from hil.report.fields import Fields, as_fields, parse_fields
from hil.report.records import NightRecord

NIGHT_COLUMNS = (
    "nights.id, rack_file, host, started, ended, git_commit, git_dirty, hil, nights.verdict, error"
)
SUBJECT_COLUMNS = "series.job, series.board, measure, model, input, clock_hz, source"

_RECORD = re.compile(r'\{"format":2,"crc32":(\d+),"job":(.*)\}', re.DOTALL)

T = TypeVar("T")


class DamagedRow(ValueError):
    """A row holds something that hil never writes.

    SQLite checks a file's structure, but not what its rows hold.
    """


@cache
def _reader(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def checked(kind: Any, value: object) -> Any:
    """Returns the value if it has this type, since a column of SQLite can hold any."""
    try:
        return _reader(kind).validate_python(value)
    except ValueError as error:
        raise DamagedRow("a row holds a value of the wrong kind") from error


def from_rows(kind: type[T], rows: Iterable[Iterable[Any]]) -> list[T]:
    """Makes a dataclass of each row, whose columns are in the order of the fields."""
    names = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    return list(checked(list[kind], [dict(zip(names, row, strict=True)) for row in rows]))  # type: ignore[valid-type]


def nights_from(rows: Iterable[Iterable[Any]]) -> list[NightRecord]:
    nights = from_rows(NightRecord, rows)
    if any(time and not time.tzinfo for night in nights for time in (night.started, night.ended)):
        raise DamagedRow("a night's time is unreadable")
    return nights


def job_text(job: Fields) -> str:
    """Serializes a job, with the build once, since all runs share it.

    A checksum replaces a check of every field.
    """
    runs = [{name: value for name, value in run.items() if name != "build"} for run in job.runs]
    text = json.dumps(job | {"runs": runs}, ensure_ascii=False, separators=(",", ":"))
    # A file name that is not UTF-8 holds lone surrogates, which neither JSON nor SQLite can keep.
    content = text.encode(errors="replace")
    return f'{{"format":2,"crc32":{zlib.crc32(content)},"job":{content.decode()}}}'


def job_from(text: Any) -> Fields:
    try:
        if record := _RECORD.fullmatch(text):
            if int(record[1]) != zlib.crc32(record[2].encode()):
                raise ValueError("wrong checksum")
            job = parse_fields(record[2])
        else:
            job = as_fields(_from_version_1(json.loads(text)))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedRow("a stored result is unreadable") from error
    for run in job.runs:
        run["build"] = job.build
    return job


def _take(old: Any, **kinds: Any) -> Any:
    """Copies these keys, and checks their types: a record of version 1 has no checksum."""
    return old and {name: checked(kind, old[name]) for name, kind in kinds.items()}


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    text, texts = str | None, list[str]
    job: dict[str, Any] = {"job": checked(str, old["name"])}
    job |= _take(old, board=str, slot=text, suite=str, reference=str, outputs=str, error=text, notes=texts)
    job |= _take(old, warnings=texts, second_opinion=text)
    job["attempts"] = [
        _take(each, slot=str, verdict=str, remedy=text, error=text) for each in old["attempts"]
    ]
    job["gates"] = [_take(each, measure=str, state=str, text=str) for each in old["gates"]]
    for gate in job["gates"]:
        if gate["state"] == "unchecked":  # in version 1 that was only a warning
            job["warnings"].append(gate["text"])
            gate["state"] = "no baseline" if "no baseline" in gate["text"] else "unchecked"
    job["verdict"] = "fail" if any(gate["state"] == "tripped" for gate in job["gates"]) else job["outputs"]
    board = _take(old, probe=text, virtual=bool) | {"chip": checked(text, old["chip_name"])}
    job["runs"] = [_run_from_version_1(run) | board for run in old["runs"]]
    return job | {"build": _build_from_version_1(old["build"]) if job["runs"] else None}


def _run_from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    number, text = int | None, str | None
    run: dict[str, Any] = _take(old, model=str, input=str, link=str, verdict=str, windows=int, exact=int)
    run |= _take(old, correct=number, model_sha256=str, windows_sha256=str, error=text)
    run["traffic"] = _take(old, retries=int)
    run["cycles"] = _take(old["cycles"], source=str, min=int, median=int, max=int)
    chip = {"dev_id": int, "rev_id": int, "uid": str, "clock_hz": PositiveInt, "wait_states": int}
    run["conditions"] = _take(old["chip"], **chip, external_clock=bool, prefetch=bool, caches=bool)
    sizes = dict.fromkeys(("macs", "cycles", "weight_bytes", "output_bytes"), int)
    run["layers"] = [
        _take(layer, op=str, operator=number, kernel=str, baseline=number, **sizes) for layer in old["layers"]
    ]
    run["failure"] = _take(old["failure"], summary=str, mismatches=list[str])
    if old["failure"] and old["failure"]["cause"]:
        words = checked(str, old["failure"]["diagnosis"])
        run["diagnosis"] = _take(old["failure"], cause=str, layer=number) | {"text": words}
    return run


def _build_from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    settings = checked(dict[str, str], old["settings"])
    sizes = _take(old, flash=int, ram=int) | _take(old["ram_parts"], arena=int, stack=int)
    sizes |= _take(old["flash_parts"], weights=int, quantization=int, kernels=int, harness=int)
    replaced = settings["replaced functions"]
    return {
        **_take(old, sha256=str, flags=list[str], function_sizes=dict[str, int], user_files=dict[str, str]),
        **{f"{part}_bytes": size for part, size in sizes.items()},
        "toolchain": settings["compiler"],
        "cmsis_nn": settings["CMSIS-NN"],
        "rounding": settings["rounding"],
        "dsp": settings["DSP"] == "on",
        "arena_in_ccm": settings["arena"] == "in CCM",
        "replaced": [] if replaced == "none" else replaced.split(", "),
    }
