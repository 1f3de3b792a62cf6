"""The file: its versions, damage, kills and overlapping runs."""

import contextlib
import json
import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hil.errors import HilError, InputError, RigError
from hil.rack.history import History, database, listing, page_for
from hil.rack.history.rows import DamagedRow, job_from
from hil.rack.outcome import RackOutcome
from hil.rack.rack import Gate
from hil.report.json_report import run_fields
from tests.golden.lab import SAMPLES
from tests.support.nights import RACK_FILE, job, night, run, slot, wrong


@pytest.fixture
def file(hil_home):
    (hil_home / "data").mkdir()
    return hil_home / "data" / "history.sqlite"


def execute(file, script):
    with contextlib.closing(sqlite3.connect(file)) as sql:
        sql.executescript(script)


def test_a_version_1_history_still_gates_measured_cycles(file):
    execute(file, (SAMPLES / "data/history.sql").read_text())
    (outcome,) = night(job(run(1100)), gates=[Gate("cycles", percent=5)])
    assert "+10.0% on the baseline of 1,000" in outcome.regressions[0].text


def test_what_made_a_result_is_kept_and_its_outputs_are_not(file):
    night(job(wrong(run(600, 400))), slots=[slot(failures=2)])
    with History.open() as history:
        (kept,) = history.jobs(history.night())
        assert history.slots([history.night()])[1][0].failures == 2
    (only,) = kept.runs
    assert (kept.reference, only.chip, only.probe) == ("litert 2.4", "STM32F103RB", "066DFF")
    assert (kept.build.sha256, kept.build.flags, kept.build.toolchain) == (
        "ab" * 32,
        ["-mthumb", "-O2"],
        "gcc 12",
    )
    assert (only.conditions.dev_id, only.conditions.wait_states) == (0x410, 2)
    assert ([each.cycles for each in only.layers], only.diagnosis.cause) == ([600, 400], "rounding")
    assert set(run_fields(run(1))) - set(only) == {"outputs", "wrong_windows"}
    assert b"117,117" not in file.read_bytes()


def _overwrite(file, at, data):
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(data)


DAMAGE = {
    "newer": (lambda file: execute(file, "PRAGMA user_version = 3"), "schema version 3; this hil reads 2"),
    "text": (lambda file: file.write_text("notes\n" * 100), "is damaged"),
    "cut": (lambda file: file.write_bytes(file.read_bytes()[:10_000]), "is damaged"),
    "page": (lambda file: _overwrite(file, file.stat().st_size - 4096, b"\xff" * 4096), "is damaged"),
    "foreign": (lambda file: execute(file, "PRAGMA application_id = 0"), "other program's database"),
    "baseline's job": (lambda file: execute(file, "DELETE FROM jobs"), "job of a baseline is missing"),
    "baseline": (lambda file: execute(file, "UPDATE series SET baseline = 'x'"), "is damaged"),
    "digit": (
        lambda file: execute(file, "UPDATE jobs SET record = replace(record, '1000', '9000')"),
        "is damaged",
    ),
    "table": (lambda file: execute(file, "DROP TABLE nights"), "is damaged"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_file_that_cannot_be_used_is_reported_and_left_alone(file, kind):
    night(job(run(1000)))
    spoil, told = DAMAGE[kind]
    spoil(file)
    before = file.read_bytes()
    with pytest.raises(InputError, match=told) as raised, History.open() as history:
        history.begin(RACK_FILE)
    assert str(file) in str(raised.value)
    assert file.read_bytes() == before


def test_a_spoilt_record_is_reported(file):
    night(job(run(1000)))
    execute(file, "UPDATE jobs SET record = substr(record, 1, 50)")
    with pytest.raises(InputError, match="is damaged"), History.open() as history:
        page_for(history)


def use_every_way():
    """Does what each command does. A message is a right outcome, and any other exception is not."""
    with contextlib.suppress(HilError), History.open() as history:
        nights = history.nights_up_to(history.night(), 30)
        trends = history.trends(nights)
        listing.render_trends(nights, trends, plain=True)
        listing.render_nights(nights, history.verdict_counts(nights))
        listing.history_json(nights, trends)
        page_for(history)
    with contextlib.suppress(HilError), History.open() as history:
        listing.render_accepted(history.night(), history.accept(history.night()))
    with contextlib.suppress(HilError):
        night(job(run(2000)), gates=[Gate("cycles", percent=5), Gate("flash", budget=1)])


@pytest.mark.slow
def test_no_value_in_any_column_gives_a_traceback(file, tmp_path):
    for _ in range(2):
        night(job(run(1000)), slots=[slot()])
    shutil.copy(file, tmp_path / "whole")
    with contextlib.closing(sqlite3.connect(file)) as sql:
        query = (
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'"
        )
        columns = sql.execute(query).fetchall()
    for table, column in columns:
        for value in ("'text'", "x'ff00'", "-1"):
            shutil.copy(tmp_path / "whole", file)
            execute(
                file,
                f"UPDATE OR IGNORE {table} SET {column} = {value}"
                if column != "id"
                else f"DELETE FROM {table}",
            )
            use_every_way()


@pytest.mark.slow
def test_no_damaged_byte_gives_a_traceback(file):
    night(job(run(1000)), slots=[slot()])
    whole, dice = file.read_bytes(), random.Random(0)
    used = [at for at, byte in enumerate(whole) if byte]
    for _ in range(80):
        file.write_bytes(whole)
        _overwrite(file, dice.choice(used), dice.randbytes(1))
        use_every_way()


def test_a_version_1_record_with_a_wrong_field_is_reported(file):
    execute(file, (SAMPLES / "data/history.sql").read_text())
    with contextlib.closing(sqlite3.connect(file)) as sql:
        (text,) = sql.execute("SELECT record FROM jobs WHERE outputs = 'pass'").fetchone()
    record = json.loads(text)
    for owner in (record, record["build"], record["runs"][0], record["runs"][0]["layers"][0]):
        for key in list(owner):
            whole, owner[key] = owner[key], [[1]]
            with pytest.raises(DamagedRow):
                job_from(json.dumps(record))
            owner[key] = whole


def test_a_file_that_stays_locked_is_rig_trouble(file, monkeypatch):
    night()
    monkeypatch.setattr(database, "_BUSY_TIMEOUT_S", 0.01)
    with contextlib.closing(sqlite3.connect(file)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with pytest.raises(RigError, match="locked"):
            night()


# Stops inside the second job's transaction, with pages of it already in the file.
_TO_BE_KILLED = """
import sys
from tests.golden.lab import SAMPLES
from tests.support.nights import *

def stop(statement):
    if statement == "COMMIT":
        print(flush=True)
        sys.stdin.read()

with History.open() as history:
    begun = history.begin(RACK_FILE)
    begun.add(job(run(1000)), [])
    history._database._connection.execute("PRAGMA cache_size = 1")
    history._database._connection.set_trace_callback(stop)
    begun.add(job(*[run(500)] * 200, name="second"), [])
"""


def test_a_kill_keeps_finished_jobs_and_the_next_run_works(file, pytestconfig):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _TO_BE_KILLED], cwd=pytestconfig.rootpath, **pipes) as child:
        assert child.stdout.readline()
        child.kill()
    assert b"second" in file.read_bytes()
    with History.open() as history:
        assert [each.job for each in history.jobs(history.night())] == ["gestures"]
        assert history.night().outcome == "ERROR (cut short, or still going)"
    after = night(job(run(1100)), job(run(1100), name="second"), gates=[Gate("cycles", percent=5)])
    assert [each.verdict for each in after] == ["fail", "pass"]


def test_overlapping_runs_lose_nothing_and_pin_one_baseline():
    def one_run(at):
        night(*(job(run(1000 + at), name=f"job-{number}") for number in range(3)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(one_run, range(4)))
    with History.open() as history:
        trends = history.trends(history.nights_up_to(history.night(), 10))
        assert len(history.rack_files()) == 1
    assert [len(trend.points) for trend in trends] == [4] * 9
    assert all(point.baseline == trend.baseline for trend in trends for point in trend.points)


def test_a_failure_shows_even_if_the_night_never_ends():
    night(job(wrong(run(1000))), finish=False)
    with History.open() as history:
        assert history.night().verdict == "fail"


def test_jobs_that_an_interruption_left_undone_are_kept_too():
    with History.open() as history:
        begun = history.begin(RACK_FILE)
        jobs = begun.add(job(run(1000)), []), job(name="late", slot=None, error="Interrupted.")
        begun.finish(RackOutcome(jobs, (), "Interrupted."))
        assert [each.verdict for each in history.jobs(history.night())] == ["pass", "error"]
        assert (history.night().verdict, history.night().error) == ("error", "Interrupted.")
