"""An image that the user built: which model its function stands for, and what it takes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from hil.elf.file import Elf
from hil.errors import InputError
from hil.probe.connection import Device
from hil.runtime.call_session import CallSession
from hil.runtime.runtime import OwnBuild, Runtime
from hil.spec import Form, RunSpec
from hil.suite.suite import Suite, SuiteModel
from hil.target.board import Board

_FORM_OF_TYPE: dict[bytes, Form] = {b"float": "float", b"signed char": "int8", b"char": "int8"}


class UserElf(Runtime):
    image: OwnBuild
    links = ("memory",)

    def __init__(self, suite: Suite, board: Board, spec: RunSpec) -> None:
        path, function = spec.elf, spec.function
        assert path
        assert function
        elf = Elf(path)
        elf.check_fits(board)
        self.main, self.function = (_address(elf, path, name) for name in ("main", function))
        self.model = _model(suite, function)
        with path.open("rb") as file:
            parsed = ELFFile(file)
            self.form, self.notes = _form(
                self.model, function, _declared_form(parsed, self.function), spec.forms
            )
            sections = [each for each in parsed.iter_sections() if each["sh_flags"] & SH_FLAGS.SHF_ALLOC]
            # Where each variable starts and ends in memory.
            self.variables: tuple[tuple[int, int], ...] = tuple(
                (symbol["st_value"], symbol["st_value"] + symbol["st_size"])
                for symbol in parsed.get_section_by_name(".symtab").iter_symbols()
                if symbol["st_info"]["type"] == "STT_OBJECT"
            )
        self.image = OwnBuild(
            elf=path.resolve(),
            function=function,
            sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
            flash_bytes=sum(each["sh_size"] for each in sections if each["sh_type"] != "SHT_NOBITS"),
            ram_bytes=sum(each["sh_size"] for each in sections if each["sh_flags"] & SH_FLAGS.SHF_WRITE),
        )

    def forms(self, model: SuiteModel, asked: Sequence[Form]) -> tuple[Form, ...]:
        return (self.form,) if model.name == self.model.name else ()

    def why_not(self, model: str, form: Form) -> str | None:
        if (model, form) == (self.model.name, self.form):
            return None
        return f"{self.image.function} takes {self.form} windows of model {self.model.name}"

    def session(self, device: Device, baud: int | None = None) -> CallSession:
        return CallSession(device, self)


def _address(elf: Elf, path: Path, name: str) -> int:
    symbol = elf.symbol(name)
    if symbol is None:
        raise InputError(
            f"{path} has no function {name}.",
            "Check the name. Do not strip the image, and keep the function from being inlined or dropped: "
            'mark it __attribute__((used, noinline)) and link with -u, and in C++ declare it extern "C".',
        )
    return symbol.address


def _model(suite: Suite, function: str) -> SuiteModel:
    named = [model for model in suite.models if len(suite.models) == 1 or function.endswith(f"_{model.name}")]
    if len(named) != 1:
        names = ", ".join(model.name for model in suite.models)
        raise InputError(
            f"Which of the suite's models ({names}) does {function} run?", "Name it with --model."
        )
    return named[0]


def _form(
    model: SuiteModel, function: str, declared: Form | None, asked: Sequence[Form]
) -> tuple[Form, tuple[str, ...]]:
    if len(set(asked)) > 1:
        raise InputError(f"{function} takes windows of one form.", "Give --input once.")
    if declared and asked and declared != asked[0]:
        raise InputError(f"{function} is declared to take {declared} windows.", "Leave --input out.")
    form: Form = declared or (asked[0] if asked else "int8" if model.float_windows is None else "float")
    if (model.float_windows if form == "float" else model.int8_windows) is None:
        raise InputError(
            f"{function} takes {form} windows, and model {model.name} has none.",
            f"Record the suite from {form} inputs.",
        )
    if declared or asked:
        return form, ()
    return form, (
        f"The image does not say what {function} takes, so it gets {form} windows; --input changes that.",
    )


def _declared_form(elf: Any, address: int) -> Form | None:
    """What the first parameter of the function at an address points to, if there is debug information."""
    if not elf.has_dwarf_info(strict=True):
        return None
    for unit in elf.get_dwarf_info().iter_CUs():
        for die in unit.get_top_DIE().iter_children():
            start = die.attributes.get("DW_AT_low_pc")
            if die.tag == "DW_TAG_subprogram" and start and start.value & ~1 == address:
                parameters = [
                    child for child in die.iter_children() if child.tag == "DW_TAG_formal_parameter"
                ]
                return _pointee(parameters[0]) if parameters else None
    return None


def _pointee(die: Any) -> Form | None:
    for _ in range(16):  # through the parameter's origin, pointers, qualifiers and typedefs
        links = [name for name in ("DW_AT_type", "DW_AT_abstract_origin") if name in die.attributes]
        if not links:
            break
        die = die.get_DIE_from_attribute(links[0])
    return _FORM_OF_TYPE.get(die.attributes["DW_AT_name"].value) if die.tag == "DW_TAG_base_type" else None
