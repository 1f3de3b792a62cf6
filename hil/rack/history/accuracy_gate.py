"""The gate on accuracy. Exact outputs fix it, so it trips when the model or the labelled windows change."""

from collections.abc import Iterator
from fractions import Fraction

from hil.rack.outcome import GateResult
from hil.rack.rack import Gate
from hil.report.fields import Fields


def check_accuracy(job: Fields, gate: Gate) -> GateResult:
    runs = [run for run in job.runs if run.verdict == "pass" and run.correct is not None]
    if not runs:
        return GateResult(
            "accuracy", "unchecked", "The accuracy gate was not checked: no labelled run passed."
        )
    findings = dict(finding for run in runs for finding in _findings(run, gate))
    if below := [text for text, holds in findings.items() if not holds]:
        return GateResult("accuracy", "tripped", "\n".join(below))
    return GateResult("accuracy", "held", "\n".join(findings))


def _findings(run: Fields, gate: Gate) -> Iterator[tuple[str, bool]]:
    """Yields a sentence for each limit, and whether that limit holds."""
    if gate.least is not None:
        share = Fraction(run.correct, run.done)
        yield _against(gate.least, share, f"Model {run.model}: {run.correct:,} of {run.done:,} windows right")
    if gate.least_recall is not None and not any(each is not None for each in run.recall or ()):
        yield f"Model {run.model} has too many classes, or no label of its own, for a gate on recall.", False
    elif gate.least_recall is not None:
        recall, label = min((each, label) for label, each in enumerate(run.recall) if each is not None)
        share = Fraction(recall).limit_denominator(run.done)  # the ratio of counts that it came from
        yield _against(gate.least_recall, share, f"Model {run.model}: class {label} has the lowest recall")


def _against(least_percent: float, share: Fraction, subject: str) -> tuple[str, bool]:
    holds = 100 * share >= Fraction(str(least_percent))
    return f"{subject}, {float(share):.2%}; the gate asks for at least {least_percent:g}%.", holds
