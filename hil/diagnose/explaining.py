"""Diagnosing all the failed runs of one board, and finding the fewest windows that show each failure."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hil.diagnose.experiments import Experiments
from hil.diagnose.verdict import diagnose, locate_stop
from hil.errors import RigError
from hil.probe.connection import Device
from hil.runner.execute import CaseRun
from hil.runner.plan import Case
from hil.runner.results import Diagnosis, Run

_MOST_PASSING = 64


def explain(device: Device, failed: Sequence[CaseRun]) -> Iterator[CaseRun]:
    """Diagnoses each run and yields it. Runs with the same symptoms, as over two links, share one search."""
    experiments = Experiments(device, failed[0].plan)
    known: dict[object, tuple[Diagnosis, tuple[int, ...]]] = {}
    for each in failed:
        run = each.result()
        symptoms = (run.model, run.outputs.tobytes(), run.mismatches, run.overwriting_window, run.diagnosis)
        if symptoms not in known:
            diagnosis = _cause(experiments, each.case, run)
            wanted = each.plan.spec.reproducer is not None
            known[symptoms] = diagnosis, _fewest(experiments, each.case, run, diagnosis) if wanted else ()
        each.diagnosis, each.reproducing_windows = known[symptoms]
        yield each
    with contextlib.suppress(RigError):  # the verdict stands, whatever becomes of the rig
        experiments.close()


def _cause(experiments: Experiments, case: Case, run: Run) -> Diagnosis:
    return (locate_stop if run.diagnosis else diagnose)(experiments, case, run)


def _fewest(experiments: Experiments, case: Case, run: Run, diagnosis: Diagnosis) -> tuple[int, ...]:
    """Runs ever larger choices of windows from a reset, until one has the same cause in the same layer."""
    with contextlib.suppress(RigError):
        for windows in dict.fromkeys(_choices(run)):
            smaller = CaseRun(
                experiments.plan, replace(case, link="memory", model=case.model.select(windows))
            )
            smaller.stream(experiments.fresh_session())
            again = smaller.result()
            found = _cause(experiments, smaller.case, again) if again.verdict == "fail" else None
            if found and (found.cause, found.layer) == (diagnosis.cause, diagnosis.layer):
                return windows
    return tuple(range(run.windows))


def _choices(run: Run) -> Iterator[tuple[int, ...]]:
    """Failing windows alone; then with those before them, for faults that depend on what came earlier."""
    marked = {run.stopped_window, run.overwriting_window, *run.wrong_windows}
    failing = sorted(window for window in marked if window is not None)
    if not failing:
        return
    for count in (1, 2, 4, 8, 16, 32):
        yield tuple(failing[:count])
    yield tuple(range(failing[0] + 1))
    yield tuple(sorted({*failing[:32], *range(min(_MOST_PASSING, run.windows))}))
