"""The cause `set-up`: the user's function fails only because the application had not yet set it up."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import replace

from hil.diagnose.experiments import Experiments
from hil.elf.call_graph import CallGraph
from hil.elf.file import Elf
from hil.elf.names import plain_name
from hil.errors import FirmwareError, HilError, InputError
from hil.runner.execute import CaseRun
from hil.runner.plan import Case
from hil.runner.results import Diagnosis, Run
from hil.runtime.application import NotReached
from hil.runtime.session import Session
from hil.runtime.user_elf import UserElf

_MORE_WINDOWS = 8  # tried after the first that failed
_START_TIMEOUT_S, _TIMEOUT_AFTER_RUN_TO_S = 10, 3  # the user's own choice is seldom too early
_CALLS_TRIED = 2


def try_after_set_up(experiments: Experiments, case: Case, run: Run) -> tuple[Diagnosis | None, str | None]:
    """Runs again from later in the application. Gives the cause if that helps, or else a note."""
    runtime, spec = experiments.plan.runtime, experiments.plan.spec
    if (
        not isinstance(runtime, UserElf)
        or not run.conditions
        or runtime.call.address in runtime.start.addresses
    ):
        return None, None
    marks = (*run.wrong_windows[:1], run.stopped_window, run.overwriting_window, run.done)
    count = min(each for each in marks if each is not None) + _MORE_WINDOWS
    with contextlib.suppress(HilError):
        for start, session in _later_starts(experiments, runtime):
            trial = CaseRun(experiments.plan, replace(case, model=case.model.select(slice(count))))
            trial.stream(session)
            again, option = trial.result(), f"--run-to {shlex.quote(start)}"
            if proof := _proof(run, again):
                return _diagnosis(runtime, run, option, proof), None
            is_alike = run.outputs[: again.done].tobytes() == again.outputs[: run.done].tobytes()
            if again.verdict == "fail" and not is_alike:
                return None, f"After the application's set-up it fails in another way, so try {option}."
            return None, None
    if spec.run_to:
        return None, None
    return None, "hil stops at main, so the application's set-up did not run. If it must, pass --run-to."


def _later_starts(experiments: Experiments, runtime: UserElf) -> Iterator[tuple[str, Session]]:
    """Sessions that have started at the function itself, or else in the main loop."""
    spec = experiments.plan.spec
    timeout_s = min(spec.start_timeout, _TIMEOUT_AFTER_RUN_TO_S if spec.run_to else _START_TIMEOUT_S)
    starts = [runtime.image.function]
    for start in starts:  # grows if the function is not reached
        try:
            session = experiments.session_with(replace(spec, run_to=start, start_timeout=timeout_s))
            session.conditions()
        except NotReached as stop:
            if len(starts) == 1 and not spec.run_to:
                starts += _in_main_loop(Elf(runtime.image.elf), stop.pc)
        except (FirmwareError, InputError):
            continue
        else:
            yield start, session


def _in_main_loop(elf: Elf, pc: int) -> Iterator[str]:
    """Places that are likely to come after the set-up, for an application that does not call the function."""
    if elf.function_at(pc) == "main":
        yield f"0x{pc:08X}"
    yield from map(plain_name, CallGraph(elf.path).called_by("main")[::-1][:_CALLS_TRIED])


def _proof(run: Run, again: Run) -> str | None:
    """What the set-up has cured: the whole failure, or a function that did no work at all."""
    if again.verdict == "pass":
        return f"all {again.done:,} windows tried are exact"
    if again.done < again.windows:
        return None
    rest = "It still fails then, for another cause, which a run with that option will look for"
    if run.stopped_window == 0:
        return f"it returns from all {again.done:,} windows tried. {rest}"
    if run.done > 1 and (run.outputs == run.outputs[0]).all() and (again.outputs != again.outputs[0]).any():
        return (
            f"its outputs follow the {again.done:,} windows tried, and without it they never change. {rest}"
        )
    return None


def _diagnosis(runtime: UserElf, run: Run, option: str, proof: str) -> Diagnosis:
    lines = [
        f"{runtime.call.name} needs what the application sets up after {runtime.start.name}, where hil "
        "stopped it.",
        *(run.diagnosis.text.splitlines()[:1] if run.diagnosis else ()),
        f"Proof: with {option}, {proof}.",
        f"Cure: pass {option}.",
    ]
    return Diagnosis("set-up", None, "\n".join(lines))
