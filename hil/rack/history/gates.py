"""The metrics of a job, and the check of them against its gates."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product

from hil.rack.history.explanation import what_changed, where_it_grew
from hil.rack.outcome import GateResult
from hil.rack.rack import Gate
from hil.report.comparison import CycleBasis, most_allowed, source_of, split_model_version, why_untimed
from hil.report.fields import Fields, timed_runs
from hil.report.records import MEASURES, Baseline, Measure, Metric, NightRecord, Subject
from hil.report.wording import capitalized, change


def metrics_of(job: Fields) -> Iterator[Metric]:
    """Yields what gates and trends follow. Only a run that passed, at its planned clock, has cycles."""
    for run in timed_runs(job):
        if run.verdict == "pass" and not why_untimed(run):
            counted = run.model, run.input, run.conditions.clock_hz, CycleBasis.of(run).key
            yield Metric(Subject(job.job, job.board, "cycles", *counted), run.cycles.median, job)
    if any(run.verdict == "pass" for run in job.runs):
        yield Metric(Subject(job.job, job.board, "flash"), job.build.flash_bytes, job)
        yield Metric(Subject(job.job, job.board, "ram"), job.build.ram_bytes, job)


class GateCheck:
    """One job against its gates.

    `baselines` holds all of this job on this kind of board, comparable or not. `has_silicon` says whether the
    rack has a real board that could run the job.
    """

    def __init__(
        self,
        job: Fields,
        gates: Sequence[Gate],
        night: NightRecord,
        baselines: Mapping[Subject, Baseline],
        has_silicon: bool,
    ) -> None:
        self.metrics = list(metrics_of(job))
        self._job = job
        self._gates = {gate.measure: gate for gate in gates}
        self._night = night
        self._baselines = baselines
        self._has_silicon = has_silicon

    def results(self) -> Iterator[GateResult]:
        for measure in MEASURES:
            if measure in self._gates:
                yield from self._results_of(measure)
        if gate := self._gates.get("accuracy"):
            yield check_accuracy(self._job, gate)

    def limit(self, metric: Metric) -> int | None:
        limits = self._gate(metric).budget, self._limit_from_baseline(metric)
        return min((limit for limit in limits if limit is not None), default=None)

    def _results_of(self, measure: Measure) -> Iterator[GateResult]:
        metrics = [metric for metric in self.metrics if metric.subject.measure == measure]
        limits = [(metric, limit) for metric in metrics if (limit := self.limit(metric)) is not None]
        if over := [metric for metric, limit in limits if metric.value > limit]:
            yield GateResult(measure, "tripped", "\n".join(self._explain(over)))
        elif limits:
            lines = [f"{_stated(metric)}, of at most {limit:,}." for metric, limit in limits]
            yield GateResult(measure, "held", "\n".join(lines))
        gate = f"The {'RAM' if measure == 'ram' else measure} gate"
        is_relative = self._gates[measure].percent is not None
        new = [each.subject for each in metrics if is_relative and each.subject not in self._baselines]
        if why := self._why_unchecked(measure, new):
            yield GateResult(measure, "unchecked", f"{gate} was not checked: {why}.")
        elif new:
            yield GateResult(measure, "no baseline", f"{gate} {self._no_baseline(new, len(metrics))}")

    def _why_unchecked(self, measure: Measure, new: Sequence[Subject]) -> str | None:
        passed = [run for run in self._job.runs if run.verdict == "pass"]
        if not passed:
            return "no run passed"
        if measure != "cycles":
            return None
        timed = {(each.subject.model, each.subject.input) for each in self.metrics}
        for run in passed:
            if (run.model, run.input) not in timed:
                return f"in slot {self._job.slot}, {why_untimed(run)}"
        measured = {(old.model, old.input) for old in self._baselines if source_of(old.basis) != "modelled"}
        for subject in new if self._has_silicon else ():
            if source_of(subject.basis) == "modelled" and (subject.model, subject.input) in measured:
                return f"the baseline was measured on silicon, and {self._job.slot} is virtual"
        # The rack file sets the clock of hil's images. An application's own may change by mistake.
        for subject, old in product(new if self._job.build.function else (), self._baselines):
            if replace(old, clock_hz=subject.clock_hz) == subject:
                why = f"the application's clock changed, so it gives {subject.unit}, not {old.unit}"
                return f"{why}. If this is intended, `{self._accept_command()}` moves the baseline"
        return None

    def _no_baseline(self, new: Sequence[Subject], total: int) -> str:
        text = "had no baseline to compare with"
        if len(new) < total:
            text += f" for {' and '.join(subject.name for subject in new)}"
        if versions := self._other_model_versions(new[0]):
            text += (
                f", because the cycle model changed from version {max(versions)} to"
                f" {split_model_version(new[0].basis)[1]}, and the counts of two versions are not comparable"
            )
        elif others := {each.unit for each in self._baselines if each.measure == new[0].measure} - {
            new[0].unit
        }:
            text += f" in {new[0].unit}, only in {' and '.join(sorted(others))}"
        return f"{text}. The first passing result becomes it."

    def _other_model_versions(self, subject: Subject) -> list[int]:
        """The versions of the baselines that differ from the subject in nothing else."""
        basis, _ = split_model_version(subject.basis)
        versions = []
        for old in self._baselines:
            old_basis, version = split_model_version(old.basis)
            if old_basis == basis and replace(old, basis=subject.basis) == subject:
                versions.append(version)
        return versions

    def _gate(self, metric: Metric) -> Gate:
        return self._gates.get(metric.subject.measure) or Gate(metric.subject.measure)

    def _limit_from_baseline(self, metric: Metric) -> int | None:
        percent, baseline = self._gate(metric).percent, self._baselines.get(metric.subject)
        return None if percent is None or baseline is None else most_allowed(baseline.value, percent)

    def _rose_too_far(self, metric: Metric) -> bool:
        limit = self._limit_from_baseline(metric)
        return limit is not None and metric.value > limit

    def _explain(self, over: Sequence[Metric]) -> Iterator[str]:
        job = self._job
        for metric in over:
            baseline = self._baselines.get(metric.subject)
            yield self._headline(metric, baseline)
            yield from (f"  {line}" for line in where_it_grew(metric, baseline))
        known = [self._baselines[metric.subject] for metric in over if metric.subject in self._baselines]
        yield from dict.fromkeys(what_changed(job, self._night, baseline) for baseline in known)
        if job.outputs == "pass" and any(map(self._rose_too_far, over)):
            yield f"If this is intended: {self._accept_command()}"

    def _accept_command(self) -> str:
        which = ["--night", str(self._night.id), "--job", self._job.job, "--board", self._job.board]
        return f"hil history accept {shlex.join(which)}"

    def _headline(self, metric: Metric, baseline: Baseline | None) -> str:
        text, gate = _stated(metric), self._gate(metric)
        if baseline:
            rise = "as in" if baseline.value == metric.value else f"{change(metric.value, baseline.value)} on"
            text += f", {rise} the baseline of {baseline.value:,}"
        if self._rose_too_far(metric):
            text += f"; the gate allows +{gate.percent:g}%"
        if gate.budget is not None and metric.value > gate.budget:
            text += f"; the budget is {gate.budget:,}"
        return f"{text}."


def _stated(metric: Metric) -> str:
    return f"{capitalized(metric.subject.name)}: {metric.value:,} {metric.subject.unit}"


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
