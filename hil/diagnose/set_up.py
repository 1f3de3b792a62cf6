"""The cause `set-up`: the user's function fails only because the application had not yet set it up."""

import contextlib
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
from hil.runtime.user_elf import UserElf

_MORE_WINDOWS = 8  # tried after the first that failed
_START_TIMEOUT_S = 6
_CALLS_TRIED = 2


def try_after_set_up(experiments: Experiments, case: Case, run: Run) -> tuple[Diagnosis | None, str | None]:
    """Runs again from later in the application. Gives the cause if that passes, or else what it showed."""
    runtime, spec = experiments.plan.runtime, experiments.plan.spec
    if (
        not isinstance(runtime, UserElf)
        or run.conditions is None
        or runtime.start.address == runtime.call.address
    ):
        return None, None
    first = min(
        each
        for each in (*run.wrong_windows[:1], run.stopped_window, run.overwriting_window, run.done)
        if each is not None
    )
    case = replace(case, model=case.model.select(slice(first + _MORE_WINDOWS)))
    assert spec.function
    starts = [spec.function]
    with contextlib.suppress(HilError):
        for start in starts:  # grows if the function is not reached
            timeout_s = min(spec.start_timeout, _START_TIMEOUT_S)
            try:
                session = experiments.session_with(replace(spec, run_to=start, start_timeout=timeout_s))
                session.conditions()
            except NotReached as stop:
                starts += _in_main_loop(Elf(runtime.image.elf), stop.pc) if len(starts) == 1 else ()
                continue
            except (FirmwareError, InputError):
                continue
            again = CaseRun(experiments.plan, case)
            again.stream(session)
            option = (
                f"--run-to {start}"
                if start.isidentifier() or start.startswith("0x")
                else f"--run-to '{start}'"
            )
            result = again.result()
            if result.verdict == "pass":
                return _diagnosis(runtime, run, option, result.done), None
            if result.verdict == "fail":
                return None, _other_failure(run, result, option)
    if spec.run_to:
        return None, None
    return (
        None,
        "The application's set-up did not run, since hil stops at main. If it matters, pass --run-to.",
    )


def _in_main_loop(elf: Elf, pc: int) -> Iterator[str]:
    """Places that are likely to come after the set-up, for an application that does not call the function."""
    if elf.function_at(pc) == "main":
        yield f"0x{pc:08X}"
    yield from map(plain_name, CallGraph(elf.path).called_by("main")[::-1][:_CALLS_TRIED])


def _diagnosis(runtime: UserElf, run: Run, option: str, windows: int) -> Diagnosis:
    lines = [
        f"{runtime.call.name} needs what the application sets up after {runtime.start.name}, where hil "
        "stopped it.",
        *(run.diagnosis.text.splitlines()[:1] if run.diagnosis else ()),
        f"Proof: with {option}, all {windows:,} windows tried are exact.",
        f"Cure: pass {option}.",
    ]
    return Diagnosis("set-up", None, "\n".join(lines))


def _other_failure(run: Run, again: Run, option: str) -> str | None:
    """None if the set-up makes no difference."""
    causes = [each.diagnosis and each.diagnosis.cause for each in (run, again)]
    has_same_outputs = run.outputs[: again.done].tobytes() == again.outputs[: run.done].tobytes()
    if causes[0] == causes[1] and has_same_outputs:
        return None
    return (
        f"After the application's set-up, it fails in another way. Pass {option} first, to find that cause."
    )
