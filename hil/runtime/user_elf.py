"""An image that the user built: which model its function stands for, and where the test starts."""

import hashlib
import shlex
from collections.abc import Sequence

from hil.elf.file import Elf
from hil.elf.lookup import KEEP_ONE_COPY, find_code, find_copies
from hil.elf.names import plain_name
from hil.errors import InputError
from hil.link.breakpoints import MOST_BREAKPOINTS
from hil.probe.connection import Device
from hil.runtime.application import Start, check_board_holds
from hil.runtime.call import plan_call
from hil.runtime.call_session import CallSession
from hil.runtime.runtime import OwnBuild, Runtime
from hil.runtime.session import Session
from hil.spec import Form, RunSpec
from hil.suite.suite import Suite, SuiteModel
from hil.target.board import CCM_BASE, FLASH_BASE, Board
from hil.target.chip import EXTERNAL_MEMORY


class UserElf(Runtime):
    image: OwnBuild
    links = ("memory",)

    def __init__(self, suite: Suite, board: Board, spec: RunSpec) -> None:
        assert spec.elf
        assert spec.function
        elf = Elf(spec.elf)
        self._is_on_board = spec.no_flash and not elf.runs_from_ram
        if not self._is_on_board:  # else reading back shows whether it was built for this chip
            elf.check_fits(board)
        elif CCM_BASE <= elf.vector_table < EXTERNAL_MEMORY.start:
            raise InputError(f"{spec.elf} does not start in flash.", "Leave --no-flash out.")
        self.model = _model(suite, spec.function)
        starts = [] if spec.run_to == spec.function else _find_start(elf, spec)
        self.call = plan_call(elf, self.model, spec, starts[0] if starts else None)
        copies = find_copies(elf, self.call.function)
        if not starts or starts[0] == self.call.address:  # a copy may have its arguments anywhere
            starts = [self.call.address, *([] if self.call.keeps_arguments else copies)]
        self.start = Start(
            name=spec.run_to or "main",
            addresses=tuple(starts[: MOST_BREAKPOINTS - 1]),  # one may be needed for main
            is_set_up=spec.run_to is not None,
            timeout_s=spec.start_timeout,
        )
        self.notes = self.call.notes
        self._warnings = [_other_copy_warning(elf, self.call.name, copy) for copy in copies[:1]]
        if not spec.run_to:
            self.notes += (
                "hil stopped the application at main, before any set-up of the clock there. "
                "For times at the application's own clock, pass --run-to.",
            )
        if not elf.runs_from_ram and FLASH_BASE < elf.vector_table < CCM_BASE:
            self.notes += (
                f"{spec.elf.name} has its vectors at 0x{elf.vector_table:08X}, so hil starts it there. "
                "No boot loader runs.",
            )
        self.image = OwnBuild(
            elf=spec.elf.resolve(),
            function=spec.function,
            sha256=hashlib.sha256(spec.elf.read_bytes()).hexdigest(),
            flash_bytes=sum(len(data) for _, data in elf.stored_parts()),
            ram_bytes=sum(len(each.addresses) for each in elf.sections if each.takes_ram),
            run_to=spec.run_to,
        )

    def forms(self, model: SuiteModel, asked: Sequence[Form]) -> tuple[Form, ...]:
        return (self.call.form,) if model.name == self.model.name else ()

    def why_not(self, model: str, form: Form) -> str | None:
        if (model, form) == (self.model.name, self.call.form):
            return None
        return f"{self.image.function} takes {self.call.form} windows of model {self.model.name}"

    def load(self, device: Device, baud: int | None = None) -> Session:
        if not self._is_on_board:
            return super().load(device, baud)
        device.ram_image = None
        device.reset_and_halt()  # so that nothing writes the flash between this check and the start
        check_board_holds(device, Elf(self.image.elf), internal=True)
        return self.session(device, baud)

    def session(self, device: Device, baud: int | None = None) -> CallSession:
        return CallSession(device, Elf(self.image.elf), self.model, self.call, self.start, self._warnings)


def _find_start(elf: Elf, spec: RunSpec) -> list[int]:
    if spec.run_to:
        return find_code(elf, spec.run_to)
    try:
        return find_code(elf, "main")
    except InputError as error:
        if not elf.functions:  # it is stripped
            raise
        raise InputError(
            f"{error.cause} The compiler may have inlined it.",
            f"Say where to stop the application, as with --run-to {shlex.quote(spec.function or '')}.",
        ) from None


def _other_copy_warning(elf: Elf, name: str, address: int) -> str:
    return (
        f"The compiler has put another copy of {name} in {plain_name(elf.function_at(address) or '')}. "
        "The application may run only that copy, which is neither tested nor timed. "
        f"Mark the function {KEEP_ONE_COPY}."
    )


def _model(suite: Suite, function: str) -> SuiteModel:
    name = plain_name(function)
    named = [model for model in suite.models if len(suite.models) == 1 or name.endswith(f"_{model.name}")]
    if len(named) != 1:
        names = ", ".join(model.name for model in suite.models)
        raise InputError(
            f"Which of the suite's models ({names}) does {function} run?", "Name it with --model."
        )
    return named[0]
