"""The history: starting a night in it, reading it, and moving its baselines."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hil.errors import InputError
from hil.paths import data_dir
from hil.rack.history.checkout import RackLocation, find_rack
from hil.rack.history.database import Database
from hil.rack.history.rows import (
    NIGHT_COLUMNS,
    SUBJECT_COLUMNS,
    DamagedRow,
    checked,
    from_rows,
    job_from,
    nights_from,
)
from hil.report.fields import Fields
from hil.report.records import MEASURES, NightRecord, Point, SlotHealth, Subject, Trend

if TYPE_CHECKING:
    from hil.rack.history.night import Night

TREND_NIGHTS = 90
SLOT_NIGHTS = 14

_RACK_OF_NIGHT = "(SELECT rack FROM nights WHERE id = :night)"
_POINT_ROWS = list[tuple[int, int, int | None, int | None]]
_NOTHING_YET = InputError("The history holds no rack run yet.", "`hil rack run FILE` adds one.")


@dataclass(frozen=True)
class Only:
    """Filters metrics. An empty field matches all."""

    job: tuple[str, ...] = ()
    board: tuple[str, ...] = ()
    measure: tuple[str, ...] = ()
    model: tuple[str, ...] = ()
    input: tuple[str, ...] = ()

    def choose(self, subjects: dict[int, Subject], among: str = "on record") -> dict[int, Subject]:
        for field, wanted in asdict(self).items():
            known = sorted({getattr(subject, field) for subject in subjects.values()} - {""})
            if unknown := [each for each in wanted if each not in known]:
                raise InputError(
                    f"There is no metric for {field} {unknown[0]!r} {among}.",
                    f"There are metrics for: {', '.join(known)}." if known else "",
                )
            if wanted:
                subjects = {key: each for key, each in subjects.items() if getattr(each, field) in wanted}
        return subjects


@dataclass(frozen=True)
class Accepted:
    subject: Subject
    before: int | None
    after: int


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    @classmethod
    @contextlib.contextmanager
    def open(cls, *, create: bool = True) -> Iterator[Self]:
        path = data_dir() / "history.sqlite"
        if not create and not path.exists():
            raise _NOTHING_YET
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(Database(path)) as database:
            database.prepare()
            yield cls(database)

    def begin(self, rack_file: Path) -> Night:
        from hil.rack.history.night import Night  # loads numpy and the builder, which reading does without

        self._database.check_whole()
        return Night(self._database, rack_file)

    def night(self, which: int | date | None = None, rack_file: Path | None = None) -> NightRecord:
        """The night with this number, or else the latest one, or the latest that started on this date."""
        location = RackLocation.of(rack_file) if rack_file else None
        with self._database.reading() as sql:
            rack = find_rack(sql, location) if location else None
            row = sql.execute(
                f"""SELECT {NIGHT_COLUMNS} FROM nights
                    WHERE (:rack IS NULL OR rack = :rack)
                      AND (:which IS NULL OR :which IN (CAST(id AS TEXT), substr(started, 1, 10)))
                    ORDER BY id DESC LIMIT 1""",
                {"rack": rack, "which": None if which is None else str(which)},
            ).fetchone()
            if row and (rack or not location):
                return nights_from([row])[0]
        if location and not rack:
            known = ", ".join(self.rack_files()) or "none"
            raise InputError(f"The history holds no run of {rack_file}.", f"Rack files on record: {known}.")
        if which is None:
            raise _NOTHING_YET
        raise InputError(
            f"The history holds no night {which}{f' of {rack_file}' if location else ''}.",
            "`hil history nights` lists them.",
        )

    def rack_files(self) -> list[str]:
        with self._database.reading() as sql:
            return [str(path) for (path,) in sql.execute("SELECT path FROM racks ORDER BY id")]

    def nights_up_to(self, last: NightRecord, count: int) -> list[NightRecord]:
        """Returns this night and earlier ones of the same rack, oldest first."""
        with self._database.reading() as sql:
            rows = sql.execute(
                f"""SELECT {NIGHT_COLUMNS} FROM nights WHERE rack = {_RACK_OF_NIGHT} AND id <= :night
                    ORDER BY id DESC LIMIT :count""",
                {"night": last.id, "count": min(count, last.id)},
            )
            return nights_from(rows)[::-1]

    def jobs(self, night: NightRecord) -> list[Fields]:
        with self._database.reading() as sql:
            rows = sql.execute("SELECT record FROM jobs WHERE night = ? ORDER BY name, board", (night.id,))
            return [job_from(record) for (record,) in rows]

    def verdict_counts(self, nights: Sequence[NightRecord]) -> dict[int, Counter[str]]:
        """Returns the number of jobs with each verdict, by night."""
        with self._database.reading() as sql:
            query = "SELECT verdict, count(*) FROM jobs WHERE night = ? GROUP BY verdict"
            return {night.id: Counter(dict(sql.execute(query, (night.id,)))) for night in nights}

    def slots(self, nights: Sequence[NightRecord]) -> dict[int, list[SlotHealth]]:
        query = "SELECT name, board, probe, state, reason, since, failures, jobs FROM slots WHERE night = ?"
        with self._database.reading() as sql:
            return {
                night.id: from_rows(SlotHealth, sql.execute(f"{query} ORDER BY rowid", (night.id,)))
                for night in nights
            }

    def trends(self, nights: Sequence[NightRecord], only: Only | None = None) -> list[Trend]:
        """Returns the trend of each metric over these nights, which come from nights_up_to."""
        span = {"first": nights[0].id, "night": nights[-1].id}
        with self._database.reading() as sql:
            rows = sql.execute(
                f"SELECT id, baseline, {SUBJECT_COLUMNS} FROM series WHERE rack = {_RACK_OF_NIGHT}", span
            ).fetchall()
            baselines = checked(dict[int, int | None], {row[0]: row[1] for row in rows})
            known, trends = {night.id for night in nights}, []
            for series, subject in (only or Only()).choose(_subjects(rows, 2)).items():
                found = sql.execute(
                    """SELECT night, value, baseline, most_allowed FROM points
                       WHERE series = :series AND night BETWEEN :first AND :night ORDER BY night, job""",
                    span | {"series": series},
                ).fetchall()
                points = tuple(Point(*row) for row in checked(_POINT_ROWS, found))
                if any(point.night not in known for point in points):
                    raise DamagedRow("a night is missing")
                if points:
                    trends.append(Trend(subject, points, baselines[series]))
        return sorted(trends, key=lambda trend: _order(trend.subject))

    def accept(self, night: NightRecord, only: Only | None = None) -> list[Accepted]:
        """Makes this night's metrics the baselines. A job whose outputs were not all exact is left out."""
        self._database.check_whole()
        with self._database.writing() as sql:
            rows = sql.execute(
                f"""SELECT series.id, jobs.id, series.baseline, value, {SUBJECT_COLUMNS}
                    FROM series JOIN points ON points.series = series.id AND points.night = :night
                                JOIN jobs ON jobs.id = points.job
                    WHERE series.rack = {_RACK_OF_NIGHT} AND jobs.outputs = 'pass'""",
                {"night": night.id},
            ).fetchall()
            checked(list[tuple[int | None, int]], [row[2:4] for row in rows])
            if not rows:
                raise InputError(
                    f"No job of night {night.id} had exact outputs, so none can be a baseline.",
                    "Choose another night with --night.",
                )
            chosen = (only or Only()).choose(
                _subjects(rows, 4),
                f"among the jobs of night {night.id} whose outputs were exact",
            )
            rows = [row for row in rows if row[0] in chosen]
            sql.executemany(
                "UPDATE series SET baseline = ?, baseline_job = ? WHERE id = ?",
                [(value, job, series) for series, job, _, value, *_ in rows],
            )
        accepted = [Accepted(chosen[series], before, value) for series, _, before, value, *_ in rows]
        return sorted(accepted, key=lambda each: _order(each.subject))


def page_for(history: History, night_id: int | None = None, trend_nights: int = TREND_NIGHTS) -> str:
    """Returns the page of a night, by default the latest. It shows nothing that came after that night."""
    from hil.report.html import night_page

    night = history.night(night_id)
    nights = history.nights_up_to(night, trend_nights)
    return night_page(
        nights, history.jobs(night), history.trends(nights), history.slots(nights[-SLOT_NIGHTS:])
    )


def _subjects(rows: Sequence[tuple[Any, ...]], first_column: int) -> dict[int, Subject]:
    """Returns the subjects by the ID of their series, which is the first column."""
    subjects = from_rows(Subject, (row[first_column:] for row in rows))
    return dict(zip((row[0] for row in rows), subjects, strict=True))


def _order(subject: Subject) -> tuple[object, ...]:
    within = MEASURES.index(subject.measure), subject.model, subject.input != "int8"
    return subject.job, subject.board, *within, subject.basis, -subject.clock_hz
