"""Holding a job's figures against its gates."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from hil.rack.history.changes import what_changed
from hil.rack.history.growth import where_it_grew
from hil.rack.history.metrics import Baseline, Figure
from hil.rack.rack import Gate
from hil.report.records import MEASURES, GateRecord, JobRecord, Measure, NightRecord, Subject, change


@dataclass(frozen=True)
class Judge:
    """One job, with all that its gates need."""

    job: JobRecord
    night: NightRecord
    figures: Sequence[Figure]
    baselines: Mapping[Subject, Baseline]  # of this job on this board, whether like these figures or not
    gates: Sequence[Gate]

    def most_allowed(self, figure: Figure) -> int | None:
        limits = self._budget(figure.subject.measure), self._most_over_baseline(figure)
        return min((limit for limit in limits if limit is not None), default=None)

    def findings(self) -> Iterator[GateRecord]:
        for measure in MEASURES:
            if self._budget(measure) is not None or self._percent(measure) is not None:
                yield from self._findings_on(measure)

    def _findings_on(self, measure: Measure) -> Iterator[GateRecord]:
        figures = [figure for figure in self.figures if figure.subject.measure == measure]
        limits = [(figure, limit) for figure in figures if (limit := self.most_allowed(figure)) is not None]
        if over := [figure for figure, limit in limits if figure.value > limit]:
            yield GateRecord(measure, "tripped", "\n".join(self._story(over)))
        elif limits:
            lines = [f"{_stated(figure)}, of at most {limit:,}." for figure, limit in limits]
            yield GateRecord(measure, "held", "\n".join(lines))
        gate = f"The {'RAM' if measure == 'ram' else measure} gate"
        for gap in self._gaps(measure, figures):
            yield GateRecord(measure, "unchecked", f"{gate} {gap}")

    def _budget(self, measure: Measure) -> int | None:
        budgets = (gate.budget for gate in self.gates if gate.measure == measure)
        return min((budget for budget in budgets if budget is not None), default=None)

    def _percent(self, measure: Measure) -> float | None:
        percents = (gate.percent for gate in self.gates if gate.measure == measure)
        return min((percent for percent in percents if percent is not None), default=None)

    def _most_over_baseline(self, figure: Figure) -> int | None:
        percent, baseline = self._percent(figure.subject.measure), self.baselines.get(figure.subject)
        if percent is None or baseline is None:
            return None
        # In floats, a rise of exactly 15% would trip a gate of 15%.
        return math.floor(baseline.figure.value * (1 + Fraction(str(percent)) / 100))

    def _story(self, over: Sequence[Figure]) -> Iterator[str]:
        for figure in over:
            baseline = self.baselines.get(figure.subject)
            yield self._headline(figure, baseline)
            yield from (f"  {line}" for line in where_it_grew(figure, baseline.figure if baseline else None))
        known = [self.baselines[figure.subject] for figure in over if figure.subject in self.baselines]
        yield from dict.fromkeys(what_changed(self.job, self.night, baseline) for baseline in known)
        if self.job.outputs == "pass" and any(map(self._rose_too_far, over)):
            which = ["--night", str(self.night.id), "--job", self.job.name, "--board", self.job.board]
            yield f"If this is intended: hil history accept {shlex.join(which)}"

    def _rose_too_far(self, figure: Figure) -> bool:
        most = self._most_over_baseline(figure)
        return most is not None and figure.value > most

    def _headline(self, figure: Figure, baseline: Baseline | None) -> str:
        text, measure = _stated(figure), figure.subject.measure
        if baseline:
            before = baseline.figure.value
            rise = "as in" if before == figure.value else f"{change(figure.value, before)} on"
            text += f", {rise} the baseline of {before:,}"
        if self._rose_too_far(figure):
            text += f"; the gate allows +{self._percent(measure):g}%"
        if (budget := self._budget(measure)) is not None and figure.value > budget:
            text += f"; the budget is {budget:,}"
        return f"{text}."

    def _gaps(self, measure: Measure, figures: Sequence[Figure]) -> Iterator[str]:
        """Why some or all of the gate could not be applied."""
        exact = {(run.model, run.input) for run in self.job.runs if run.verdict == "pass"}
        if not exact:
            yield "was not checked: no run passed."
        elif measure == "cycles" and len(figures) < len(exact):
            yield "was not checked: the board's cycle counter does not advance."
        new = [figure.subject for figure in figures if figure.subject not in self.baselines]
        if new and self._percent(measure) is not None:
            which = f" for {' and '.join(subject.name for subject in new)}" * (len(new) < len(figures))
            others = {each.unit for each in self.baselines if each.measure == measure} - {new[0].unit}
            unlike = f" in {new[0].unit}, only in {' and '.join(sorted(others))}" * bool(others)
            yield f"had no baseline to compare with{which}{unlike}. The first passing result becomes it."


def _stated(figure: Figure) -> str:
    name = figure.subject.name
    return f"{name[0].upper()}{name[1:]}: {figure.value:,} {figure.subject.unit}"
