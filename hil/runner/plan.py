"""Deciding and building everything that a board will run, before it is touched."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from hil.errors import DoesNotFit, InputError
from hil.link.batch import Windows
from hil.probe.slots import Slot
from hil.runner.events import Activity, Listener, Note
from hil.runner.firmware import Firmware, build_firmware
from hil.runner.options import RunOptions
from hil.runner.own_image import OwnFirmware, open_own_image
from hil.runner.results import Run
from hil.spec import Form, LinkName
from hil.suite.suite import Suite, SuiteModel

_FORMS: tuple[Form, ...] = ("int8", "float")


@dataclass(frozen=True)
class Case:
    link: LinkName
    model: SuiteModel
    form: Form

    @property
    def windows(self) -> Windows:
        windows = self.model.int8_windows if self.form == "int8" else self.model.float_windows
        assert windows is not None
        return windows


@dataclass(frozen=True)
class Plan:
    suite: Suite
    slot: Slot
    options: RunOptions
    firmware: Firmware | OwnFirmware
    cases: tuple[Case, ...]
    notes: tuple[str, ...] = ()

    def blank_run(self, case: Case) -> Run:
        """The case's result before any window is done, which is not a pass."""
        return Run(
            self.slot,
            case.link,
            case.form,
            case.model.name,
            self.firmware.image,
            case.model.count,
            model_sha256=sha256(case.model.tflite).hexdigest() if case.model.tflite else "",
            windows_sha256=sha256(case.windows.tobytes()).hexdigest(),
        )


def make_plans(suite: Suite, slots: Sequence[Slot], options: RunOptions, emit: Listener) -> list[Plan]:
    """A board that nobody asked for is left out if it is too small, as long as another will do."""
    plans, refusals = [], []
    for slot in slots:
        emit(Activity(slot, "building"))
        try:
            plans.append(make_plan(suite, slot, options))
        except DoesNotFit as error:
            if not slot.by_default:
                raise
            refusals.append(error)
            emit(Activity(slot, "too small", 1, 1))
            emit(Note(f"{error.cause} It was left out."))
    if refusals and not plans:
        raise refusals[0]
    return plans


def make_plan(suite: Suite, slot: Slot, options: RunOptions) -> Plan:
    if options.own_image:
        own = open_own_image(suite, slot.board, options.own_image, options.forms)
        return Plan(suite, slot, options, own, (Case("memory", own.model, own.form),), own.notes)
    firmware = build_firmware(suite, slot.board, options)
    work, notes = [], []
    if options.dense == "smlad" and not firmware.image.dsp:
        lacking = "A build without DSP" if slot.board.chip.has_dsp else slot.board.name
        notes.append(f"{lacking} has no SMLAD, so its dense layers use CMSIS-NN.")
    for model in suite.models:
        forms = _forms(model, options)
        fitting = [form for form in forms if firmware.capacity(model.name, form)]
        if len(fitting) < len(forms):
            needed = firmware.models[model.name].entry.request_bytes("float")
            shortage = (
                f"A float window of model {model.name} takes {needed:,} bytes and more for its quantized "
                f"copy, which {slot.board.name} has no RAM left for"
            )
            if options.forms or not fitting:
                raise DoesNotFit(f"{shortage}.", "Pass --input int8, or use a board with more RAM.")
            notes.append(f"{shortage}, so only int8 windows are sent.")
        work += [(model, form) for form in fitting]
    links: tuple[LinkName, ...] = options.links or ("memory", "uart")
    cases = tuple(Case(link, model, form) for link in dict.fromkeys(links) for model, form in work)
    return Plan(suite, slot, options, firmware, cases, tuple(notes))


def _forms(model: SuiteModel, options: RunOptions) -> list[Form]:
    for form in options.forms:
        if form not in model.forms:
            raise InputError(
                f"Model {model.name} has no {form} windows to send, only {model.forms[0]} ones.",
                "Leave --input out.",
            )
    return [form for form in _FORMS if form in (options.forms or model.forms)]
