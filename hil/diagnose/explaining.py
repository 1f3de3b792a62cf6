"""Diagnosing all the failed runs of one board, and finding the fewest windows that show each failure."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hil.diagnose.experiments import Lab
from hil.diagnose.verdict import diagnose, locate_stop
from hil.errors import RigError
from hil.probe.connection import Device
from hil.runner.case_run import run_case
from hil.runner.plan import Case, Plan
from hil.runner.results import Run

_MOST_PASSING = 64


def explained(device: Device, plan: Plan, failed: Sequence[tuple[Case, Run]]) -> Iterator[Run]:
    """Each run again, with its diagnosis. The other link, or the other input form, mostly fails alike."""
    lab = Lab(device, plan)
    known: dict[object, Run] = {}
    for case, run in failed:
        symptoms = (run.model, run.outputs.tobytes(), run.mismatches, run.overwriting_window, run.diagnosis)
        if symptoms not in known:
            known[symptoms] = _with_cause(lab, case, run)
            if plan.options.minimize:
                known[symptoms] = replace(
                    known[symptoms], reproducing_windows=_fewest(lab, case, known[symptoms])
                )
        yield replace(
            run, diagnosis=known[symptoms].diagnosis, reproducing_windows=known[symptoms].reproducing_windows
        )
    with contextlib.suppress(RigError):  # the verdict stands, whatever becomes of the rig
        lab.close()


def _with_cause(lab: Lab, case: Case, run: Run) -> Run:
    return replace(run, diagnosis=(locate_stop if run.diagnosis else diagnose)(lab, case, run))


def _fewest(lab: Lab, case: Case, run: Run) -> tuple[int, ...]:
    """Runs ever larger choices of windows from a reset, until one has the same cause in the same layer."""
    assert run.diagnosis
    with contextlib.suppress(RigError):
        for windows in dict.fromkeys(_choices(run)):
            smaller = replace(case, link="memory", model=case.model.select(windows))
            again = run_case(lab.fresh_session(), lab.plan, smaller)
            found = _with_cause(lab, smaller, again).diagnosis if again.verdict == "fail" else None
            if found and (found.cause, found.layer) == (run.diagnosis.cause, run.diagnosis.layer):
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
