"""Writing one rack run into the history, a job at a time."""

import contextlib
import socket
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from hil.errors import HilError
from hil.rack.history.checkout import RackLocation, enter_rack, revision_of
from hil.rack.history.database import SCHEMA_VERSION, Database
from hil.rack.history.explanation import paired_layers
from hil.rack.history.gates import GateCheck
from hil.rack.history.rows import (
    NIGHT_COLUMNS,
    SUBJECT_COLUMNS,
    DamagedRow,
    checked,
    from_rows,
    job_from,
    job_text,
    nights_from,
)
from hil.rack.outcome import JobOutcome, RackOutcome
from hil.rack.rack import Gate
from hil.rack.reports import job_fields
from hil.report.fields import Fields, as_fields
from hil.report.json_report import summary_fields
from hil.report.records import Baseline, Metric, Subject
from hil.report.wording import printable


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


class Night:
    def __init__(self, database: Database, rack_file: Path) -> None:
        self._database = database
        self._added: set[tuple[str, str]] = set()
        location, revision = RackLocation.of(rack_file), revision_of(rack_file.resolve().parent)
        with database.writing() as sql:
            self._rack = enter_rack(sql, location)
            night = sql.execute(
                """INSERT INTO nights (rack, rack_file, host, started, git_commit, git_dirty, hil, verdict)
                   VALUES (?, ?, ?, ?, ?, ?, ?, 'error')""",
                (
                    self._rack,
                    location.path,
                    printable(socket.gethostname()),
                    _now(),
                    *revision,
                    version("hil"),
                ),
            ).lastrowid
            row = sql.execute(f"SELECT {NIGHT_COLUMNS} FROM nights WHERE id = ?", (night,)).fetchone()
            (self._record,) = nights_from([row])
            sql.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
            # Damage to a baseline is found now, before any board is touched.
            for job, board in sql.execute(
                "SELECT DISTINCT job, board FROM series WHERE rack = ?", (self._rack,)
            ).fetchall():
                self._baselines(sql, job, board)

    @property
    def id(self) -> int:
        return self._record.id

    def why_unchecked(self, outcome: JobOutcome, gates: Sequence[Gate], *, has_silicon: bool) -> str | None:
        """Says why the slot that gave this outcome cannot check the gates. Nothing is stored."""
        with self._database.reading() as sql:
            baselines = self._baselines(sql, printable(outcome.job), outcome.board)
        check = GateCheck(_summary(outcome), gates, self._record, baselines, has_silicon)
        return replace(outcome, gates=tuple(check.results())).error

    def add(
        self, outcome: JobOutcome, gates: Sequence[Gate] = (), *, has_silicon: bool = False
    ) -> JobOutcome:
        """Stores the outcome, and returns it with the results of its gates."""
        job = _summary(outcome)
        with self._database.writing() as sql:
            baselines = self._baselines(sql, job.job, job.board)
            check = GateCheck(job, gates, self._record, baselines, has_silicon)
            outcome = replace(outcome, gates=tuple(check.results()))
            job.update(_job_only(outcome))
            for metric in check.metrics:
                _add_baseline_cycles(metric, baselines.get(metric.subject))
            self._insert(sql, job, check)
        self._added.add((outcome.job, outcome.board))
        return outcome

    def finish(self, outcome: RackOutcome) -> None:
        for job in outcome.jobs:
            if (job.job, job.board) not in self._added:
                self.add(job)
        slots = [astuple(slot) for slot in outcome.slots]
        with self._database.writing() as sql:
            sql.executemany(
                "INSERT INTO slots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [(self.id, *(printable(v) if isinstance(v, str) else v for v in slot)) for slot in slots],
            )
            sql.execute(
                """UPDATE nights SET ended = ?, error = ?,
                       verdict = CASE verdict WHEN 'fail' THEN verdict ELSE ? END WHERE id = ?""",
                (_now(), outcome.error and printable(outcome.error), outcome.verdict, self.id),
            )

    def abort(self, reason: str) -> None:
        """Ends a night that an error stopped.

        If the history cannot be written, the night stays unfinished.
        """
        with contextlib.suppress(HilError), self._database.writing() as sql:
            sql.execute(
                "UPDATE nights SET ended = ?, error = ? WHERE id = ? AND ended IS NULL",
                (_now(), printable(reason), self.id),
            )

    def _baselines(self, sql: sqlite3.Connection, job: str, board: str) -> Mapping[Subject, Baseline]:
        rows = sql.execute(
            f"""SELECT baseline, baseline_job, {SUBJECT_COLUMNS} FROM series
                WHERE rack = ? AND job = ? AND board = ? AND coalesce(baseline, baseline_job) IS NOT NULL""",
            (self._rack, job, board),
        ).fetchall()
        sources = {}
        for job_id in {row[1] for row in rows}:
            found = sql.execute(
                f"SELECT record, {NIGHT_COLUMNS} FROM jobs, nights WHERE jobs.id = ? AND nights.id = night",
                (job_id,),
            ).fetchone()
            if not found or not (stored := job_from(found[0])).runs:
                raise DamagedRow("the job of a baseline is missing")
            sources[job_id] = stored, nights_from([found[1:]])[0]
        subjects = from_rows(Subject, (row[2:] for row in rows))
        return {
            subject: Baseline(subject, checked(int, row[0]), *sources[row[1]])
            for subject, row in zip(subjects, rows, strict=True)
        }

    def _insert(self, sql: sqlite3.Connection, job: Fields, check: GateCheck) -> None:
        job_id = sql.execute(
            "INSERT INTO jobs (night, name, board, slot, outputs, verdict, record) VALUES (?,?,?,?,?,?,?)",
            (self.id, job.job, job.board, job.slot, job.outputs, job.verdict, job_text(job)),
        ).lastrowid
        if job.verdict == "fail":
            sql.execute("UPDATE nights SET verdict = 'fail' WHERE id = ?", (self.id,))
        for metric in check.metrics:
            series = self._series(sql, metric)
            if job.verdict == "pass":
                sql.execute(
                    "UPDATE series SET baseline = ?, baseline_job = ? WHERE id = ? AND baseline IS NULL",
                    (metric.value, job_id, series),
                )
            sql.execute(
                "INSERT INTO points SELECT id, ?, ?, ?, baseline, ? FROM series WHERE id = ?",
                (self.id, job_id, metric.value, check.limit(metric), series),
            )

    def _series(self, sql: sqlite3.Connection, metric: Metric) -> int:
        columns, marks = "(rack, job, board, measure, model, input, clock_hz, source)", "(?,?,?,?,?,?,?,?)"
        values = self._rack, *astuple(metric.subject)
        sql.execute(f"INSERT OR IGNORE INTO series {columns} VALUES {marks}", values)
        found = sql.execute(f"SELECT id FROM series WHERE {columns} = {marks}", values).fetchone()
        return int(checked(tuple[int], found)[0])


def _job_only(outcome: JobOutcome) -> Fields:
    """Names are keys in the database, which cannot hold every file name."""
    names = {"job": printable(outcome.job), "slot": outcome.slot and printable(outcome.slot)}
    return as_fields(job_fields(outcome) | names)


def _summary(outcome: JobOutcome) -> Fields:
    job = summary_fields(outcome.result, _job_only(outcome))
    for run in job.runs:
        run["model"] = printable(run.model)
    return job


def _add_baseline_cycles(metric: Metric, baseline: Baseline | None) -> None:
    """Adds to each layer its cycles in the baseline, for the page."""
    if metric.run and baseline and baseline.run:
        for layer, before in paired_layers(metric.run.layers, baseline.run.layers):
            layer["baseline"] = before.cycles if before else None
