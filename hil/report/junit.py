"""JUnit XML. A failure is caused by the firmware, and an error by the rig."""

import io
from collections.abc import Iterable

from junitparser import Error, Failure, JUnitXml, TestCase, TestSuite

from hil.report.wording import cause_of, failure_lines, failure_summary, printable
from hil.runner.results import Result, Run


def junit_bytes(result: Result) -> bytes:
    cases = [run_case(run, result.suite) for run in result.runs]
    if result.error:
        cases.append(error_case("set-up", result.suite, result.error))
    return document({result.suite: with_warnings(cases, result.warnings)})


def with_warnings(cases: list[TestCase], warnings: Iterable[str]) -> list[TestCase]:
    """Puts the warnings in every case: CI systems show a case's output, and few show a suite's."""
    if text := "\n".join(f"Warning: {warning}" for warning in warnings):
        for case in cases:
            case.system_err = printable(text)
    return cases


def document(suites: dict[str, Iterable[TestCase]]) -> bytes:
    xml = JUnitXml("hil")
    for name, cases in suites.items():
        suite = TestSuite(printable(name))
        suite.add_testcases(list(cases))
        xml.add_testsuite(suite)
    xml.update_statistics()
    buffer = io.BytesIO()
    xml.write(buffer, pretty=True)
    return buffer.getvalue()


def run_case(run: Run, group: str) -> TestCase:
    name = f"model {run.model}, {run.input} over {run.link}"
    if run.variant:
        name += f" ({run.variant})"
    group = (
        f"{group}.{run.slot.probe_id if run.slot.virtual else f'{run.slot.board.name}:{run.slot.probe_id}'}"
    )
    if run.verdict == "error":
        return error_case(name, group, run.rig_error or "The run did not finish.")
    case = TestCase(printable(name), printable(group), round(run.seconds, 3))
    if run.verdict == "fail":
        failure = Failure(failure_summary(run), run.diagnosis.cause if run.diagnosis else "mismatch")
        failure.text = printable("\n".join(failure_lines(run)))
        case.result = [failure]
    cycles = f"; median {run.cycles.median} cycles ({run.cycles.source})" if run.cycles else ""
    case.system_out = f"{run.exact} of {run.windows} windows exact{cycles}"
    return case


def error_case(name: str, group: str, text: str) -> TestCase:
    case = TestCase(printable(name), printable(group), 0)
    error = Error(printable(cause_of(text)), "rig")
    error.text = printable(text)
    case.result = [error]
    return case
