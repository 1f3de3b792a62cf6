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
from hil.rack.history.checkout import RackPlace, enter_rack, revision_of
from hil.rack.history.database import Database
from hil.rack.history.gates import Judge
from hil.rack.history.growth import paired_layers
from hil.rack.history.metrics import Baseline, Figure, figures_of
from hil.rack.history.rows import NIGHT_COLUMNS, SUBJECT_COLUMNS, job_from, job_text, night_from
from hil.rack.outcome import JobOutcome, RackOutcome, Regression
from hil.rack.rack import Gate
from hil.report.recording import copied, job_record
from hil.report.records import AttemptRecord, JobRecord, RunRecord, SlotRecord, Subject
from hil.report.wording import printable


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


class Night:
    def __init__(self, database: Database, rack_file: Path) -> None:
        self._database = database
        self._added: set[tuple[str, str]] = set()
        place, revision = RackPlace.of(rack_file), revision_of(rack_file.resolve().parent)
        with database.writing() as sql:
            self._rack = enter_rack(sql, place)
            night = sql.execute(
                """INSERT INTO nights (rack, rack_file, host, started, git_commit, git_dirty, hil, verdict)
                   VALUES (?, ?, ?, ?, ?, ?, ?, 'error')""",
                (self._rack, place.path, printable(socket.gethostname()), _now(), *revision, version("hil")),
            ).lastrowid
            row = sql.execute(f"SELECT {NIGHT_COLUMNS} FROM nights WHERE id = ?", (night,)).fetchone()
            self._record = night_from(row)

    @property
    def id(self) -> int:
        return self._record.id

    def add(self, outcome: JobOutcome, gates: Sequence[Gate] = ()) -> JobOutcome:
        """Returns the outcome with its regressions, and a warning for each gate that could not be applied."""
        job = replace(
            job_record(outcome.job, outcome.board, outcome.slot, outcome.result),
            attempts=tuple(copied(AttemptRecord, attempt) for attempt in outcome.attempts),
            second_opinion=outcome.second_opinion,
        )
        with self._database.writing() as sql:
            judge = Judge(job, self._record, list(figures_of(job)), self._baselines(sql, job), gates)
            runs = tuple(_with_baseline(run, judge) for run in job.runs)
            job = replace(job, gates=tuple(judge.findings()), runs=runs)
            self._insert(sql, job, judge)
        self._added.add((outcome.job, outcome.board))
        unchecked = [gate.text for gate in job.gates if gate.state == "unchecked"]
        return replace(
            outcome,
            result=replace(outcome.result, warnings=(*outcome.result.warnings, *unchecked)),
            regressions=tuple(Regression(g.measure, g.text) for g in job.gates if g.state == "tripped"),
        )

    def finish(self, outcome: RackOutcome) -> None:
        for job in outcome.jobs:
            if (job.job, job.board) not in self._added:
                self.add(job)
        slots = [astuple(copied(SlotRecord, slot)) for slot in outcome.slots]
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
        """Ends a night that an error stopped. If the history is the trouble, it stays cut short."""
        with contextlib.suppress(HilError), self._database.writing() as sql:
            sql.execute(
                "UPDATE nights SET ended = ?, error = ? WHERE id = ? AND ended IS NULL",
                (_now(), printable(reason), self.id),
            )

    def _baselines(self, sql: sqlite3.Connection, job: JobRecord) -> Mapping[Subject, Baseline]:
        ours = "series.rack = ? AND series.job = ? AND series.board = ?"
        which = self._rack, job.name, job.board
        pinned = {
            (job_id, Subject(*subject))
            for job_id, *subject in sql.execute(
                f"SELECT baseline_job, {SUBJECT_COLUMNS} FROM series WHERE {ours}", which
            )
        }
        sources = sql.execute(
            f"""SELECT jobs.id, record, {NIGHT_COLUMNS} FROM jobs JOIN nights ON nights.id = jobs.night
                WHERE jobs.id IN (SELECT baseline_job FROM series WHERE {ours})""",
            which,
        )
        return {
            figure.subject: Baseline(figure, night_from(tuple(night)))
            for job_id, record, *night in sources
            for figure in figures_of(job_from(record))
            if (job_id, figure.subject) in pinned
        }

    def _insert(self, sql: sqlite3.Connection, job: JobRecord, judge: Judge) -> None:
        job_id = sql.execute(
            "INSERT INTO jobs (night, name, board, slot, outputs, verdict, record) VALUES (?,?,?,?,?,?,?)",
            (self.id, job.name, job.board, job.slot, job.outputs, job.verdict, job_text(job)),
        ).lastrowid
        if job.verdict == "fail":
            sql.execute("UPDATE nights SET verdict = 'fail' WHERE id = ?", (self.id,))
        for figure in judge.figures:
            series = self._series(sql, figure)
            if job.verdict == "pass":
                sql.execute(
                    "UPDATE series SET baseline = ?, baseline_job = ? WHERE id = ? AND baseline IS NULL",
                    (figure.value, job_id, series),
                )
            sql.execute(
                "INSERT INTO points SELECT id, ?, ?, ?, baseline, ? FROM series WHERE id = ?",
                (self.id, job_id, figure.value, judge.most_allowed(figure), series),
            )

    def _series(self, sql: sqlite3.Connection, figure: Figure) -> int:
        columns, marks = "(rack, job, board, measure, model, input, clock_hz, source)", "(?,?,?,?,?,?,?,?)"
        values = self._rack, *astuple(figure.subject)
        sql.execute(f"INSERT OR IGNORE INTO series {columns} VALUES {marks}", values)
        return int(sql.execute(f"SELECT id FROM series WHERE {columns} = {marks}", values).fetchone()[0])


def _with_baseline(run: RunRecord, judge: Judge) -> RunRecord:
    """The run, with what each of its layers took in the baseline."""
    for figure in judge.figures:
        baseline = judge.baselines.get(figure.subject)
        if figure.run is run and baseline and baseline.figure.run:
            pairs = paired_layers(run.layers, baseline.figure.run.layers)
            return replace(
                run, layers=tuple(replace(new, baseline=old.cycles if old else None) for new, old in pairs)
            )
    return run
