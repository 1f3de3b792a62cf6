"""Decides and builds everything that a board will run, before it is touched."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

from hil.errors import DoesNotFit, InputError
from hil.link.batch import Windows
from hil.probe.slots import Slot
from hil.runner.events import Activity, Listener, Note
from hil.runner.variants import Variant
from hil.runtime import Runtime, build_runtime
from hil.spec import Form, LinkName, RunSpec
from hil.suite.suite import Suite, SuiteModel


@dataclass(frozen=True)
class Case:
    """One model, in one input form, over one link."""

    link: LinkName
    model: SuiteModel
    form: Form

    @property
    def windows(self) -> Windows:
        windows = self.model.int8_windows if self.form == "int8" else self.model.float_windows
        assert windows is not None
        return windows

    @cached_property
    def model_sha256(self) -> str:
        return sha256(self.model.tflite).hexdigest() if self.model.tflite else ""

    @cached_property
    def windows_sha256(self) -> str:
        return sha256(self.windows.tobytes()).hexdigest()


@dataclass(frozen=True)
class Plan:
    """One image on one board, and the cases that it runs."""

    suite: Suite
    slot: Slot
    spec: RunSpec
    runtime: Runtime
    cases: tuple[Case, ...]
    notes: tuple[Note, ...] = ()
    variant: str = ""  # how its build differs from the others of a profile


def windows_to_check(cases: Iterable[Case]) -> dict[str, Windows]:
    """One form of windows for each model. Float ones reach more code, so they are preferred."""
    return {case.model.name: case.windows for case in sorted(cases, key=lambda case: case.form == "float")}


def make_plans(
    suite: Suite, slots: Sequence[Slot], variants: Sequence[Variant], emit: Listener
) -> list[Plan]:
    """Plans each variant on each board. Variants that give a board the same image share one plan."""
    plans: dict[tuple[Slot, str], Plan] = {}
    for variant in variants:
        for plan in _plans_that_fit(suite, slots, variant.spec, emit):
            named = replace(plan, variant=variant.name_on(plan.slot.board))
            if plans.setdefault((plan.slot, plan.runtime.image.sha256), named) is not named:
                for note in plan.notes:
                    emit(note)
                emit(Note(f"Builds that are the same image on {plan.slot.board.name} share one column."))
    return list(plans.values())


def _plans_that_fit(suite: Suite, slots: Sequence[Slot], spec: RunSpec, emit: Listener) -> list[Plan]:
    """A default board that is too small is left out, if another will do. A named one is refused."""
    plans, too_small = [], {}
    for slot in slots:
        emit(Activity(slot, "building"))
        try:
            plans.append(make_plan(suite, slot, spec))
        except DoesNotFit as error:
            too_small[slot] = error
    for slot, refusal in too_small.items():
        if not plans:
            raise refusal
        if not slot.by_default:
            others = " and ".join(dict.fromkeys(plan.slot.board.name for plan in plans))
            raise DoesNotFit(refusal.cause, f"Leave that board out: it fits {others}.")
        emit(Activity(slot, "too small", 1, 1))
        emit(Note(f"{refusal.cause} It was left out."))
    return plans


def make_plan(suite: Suite, slot: Slot, spec: RunSpec) -> Plan:
    slot = slot.running_from(spec.code_in)
    if slot.board.code_in == "ram" and "uart" in spec.links:
        raise InputError(
            f"From RAM, {slot.board.name} drives no pin, so it has no serial port.", "Omit --link uart."
        )
    runtime = build_runtime(suite, slot.board, spec)
    notes = [Note(text) for text in (*suite.notes, *runtime.notes)]
    if runtime.built_image:
        notes += [Note(text, warning=True) for text in runtime.built_image.warnings]
    if spec.profile and not slot.counts_cycles:
        notes.append(
            Note(f"The virtual {slot.board.name} has no timing model, so no layer is timed.", warning=True)
        )
    work = []
    for model in suite.models:
        obstacles = {form: runtime.why_not(model.name, form) for form in runtime.forms(model, spec.forms)}
        usable = [form for form, obstacle in obstacles.items() if not obstacle]
        for obstacle in filter(None, obstacles.values()):
            cause = f"On {slot.board.name}, {obstacle}."
            if spec.forms or not usable:
                smaller = (
                    "Pass --input int8, or use"
                    if "int8" in model.forms and obstacles.get("int8") is None
                    else "Use"
                )
                raise DoesNotFit(cause, f"{smaller} a board with more RAM.")
            notes.append(Note(f"{cause} So only {usable[0]} windows are sent."))
        work += [(model, form) for form in usable]
    links = spec.links or (runtime.links if slot.board.serial_pins or slot.port else ("memory",))
    cases = tuple(Case(link, model, form) for link in links for model, form in work)
    return Plan(suite, slot, spec, runtime, cases, tuple(notes))
