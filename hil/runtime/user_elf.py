"""An image that the user built: which model its function stands for, and where the test starts."""

import hashlib
from collections.abc import Sequence

from hil.elf.file import Elf
from hil.elf.lookup import find_code
from hil.elf.names import plain_name
from hil.errors import InputError
from hil.probe.connection import Device
from hil.runtime.application import EXTERNAL_MEMORY, Start, check_board_holds
from hil.runtime.call import plan_call
from hil.runtime.call_session import CallSession
from hil.runtime.runtime import OwnBuild, Runtime
from hil.runtime.session import Session
from hil.spec import Form, RunSpec
from hil.suite.suite import Suite, SuiteModel
from hil.target.board import CCM_BASE, FLASH_BASE, Board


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
        elif CCM_BASE <= elf.vector_table < EXTERNAL_MEMORY:
            raise InputError(f"{spec.elf} does not start in flash.", "Leave --no-flash out.")
        self.model = _model(suite, spec.function)
        start = None if spec.run_to == spec.function else find_code(elf, spec.run_to or "main")
        self.call = plan_call(elf, self.model, spec, start)
        self.start = Start(
            name=spec.run_to or "main",
            address=self.call.address if start is None else start,
            is_set_up=spec.run_to is not None,
            timeout_s=spec.start_timeout,
        )
        self.notes = self.call.notes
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
            ram_bytes=sum(len(each.addresses) for each in elf.sections if each.is_variable),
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
        return CallSession(device, Elf(self.image.elf), self.model, self.call, self.start)


def _model(suite: Suite, function: str) -> SuiteModel:
    name = plain_name(function)
    named = [model for model in suite.models if len(suite.models) == 1 or name.endswith(f"_{model.name}")]
    if len(named) != 1:
        names = ", ".join(model.name for model in suite.models)
        raise InputError(
            f"Which of the suite's models ({names}) does {function} run?", "Name it with --model."
        )
    return named[0]
