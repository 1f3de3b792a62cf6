"""A rack run as JSON and as JUnit XML. The history stores the same fields of each job."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from junitparser import Failure, TestCase

from hil.rack.outcome import JobOutcome, RackOutcome
from hil.report.json_report import result_fields, run_fields
from hil.report.junit import document, error_case, run_case, with_warnings
from hil.report.wording import cause_of, printable
from hil.runner.results import Result


def json_text(outcome: RackOutcome, rack_file: str) -> str:
    """Returns the JSON of `hil run`, with the jobs and slots added."""
    fields = result_fields(Result(rack_file, "", (), error=outcome.error))
    return (
        json.dumps(
            {key: fields[key] for key in ("format", "hil", "error")}
            | {
                "verdict": outcome.verdict,
                "rack": rack_file,
                "warnings": outcome.warnings,
                "jobs": [job_fields(job) for job in outcome.jobs],
                "slots": [asdict(slot) for slot in outcome.slots],
                "runs": [
                    {"job": job.job, "slot": job.slot, **run_fields(run)}
                    for job in outcome.jobs
                    for run in job.result.runs
                ],
            }
        )
        + "\n"
    )


def job_fields(job: JobOutcome) -> dict[str, Any]:
    result = job.result
    return {
        "job": job.job,
        "board": job.board,
        "slot": job.slot,
        "verdict": job.verdict,
        "suite": result.suite,
        "reference": result.reference,
        "error": job.error,
        "attempts": [asdict(attempt) for attempt in job.attempts],
        "second_opinion": job.second_opinion,
        "gates": [asdict(gate) for gate in job.gates],
        "regressions": [{"measure": gate.measure, "text": gate.text} for gate in job.regressions],
        "notes": result.notes,
        "warnings": job.warnings,
    }


def junit_bytes(outcome: RackOutcome) -> bytes:
    """Returns JUnit XML. Trouble that a job recovered from is no error, so that CI agrees with the exit
    code.
    """
    suites: dict[str, list[TestCase]] = {}
    for job in outcome.jobs:
        suites[f"{job.job} on {job.board}"] = with_warnings(
            list(_cases(job)), [*job.warnings, *outcome.warnings]
        )
    if outcome.error:
        suites["rack"] = [error_case("set-up", "rack", outcome.error)]
    return document(dict(suites))


def _cases(job: JobOutcome) -> Iterator[TestCase]:
    # CI follows a test from night to night by this name, so it leaves the slot out.
    group = printable(f"{job.job}.{job.board}")
    for run in job.result.runs:
        case = run_case(run, job.job)
        case.classname = group
        slot = job.slot and f"Slot {job.slot}{' (virtual)' if run.slot.virtual else ''}"
        opinion = job.second_opinion if run.verdict == "fail" else None
        case.system_out = printable("\n".join(filter(None, (slot, case.system_out, opinion))))
        yield case
    for gate in job.regressions:
        case = TestCase(f"gate on {gate.measure}", group, 0)
        failure = Failure(printable(cause_of(gate.text)), "regression")
        failure.text = printable(gate.text)
        case.result = [failure]
        yield case
    for gate in job.unchecked:
        yield error_case(f"gate on {gate.measure}", group, gate.text)
    if job.result.error:
        yield error_case("finding a slot" if job.result.runs else "build", group, job.result.error)
