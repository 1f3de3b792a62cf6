"""Decides how to call the user's function, from its signature and the variables that the user named."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

import numpy as np

from hil.elf.declarations import VOID, CType, Parameter, Signature
from hil.elf.file import Definition, Elf
from hil.elf.lookup import Place, Variable, find_functions, find_variable, only_one
from hil.elf.names import plain_name
from hil.errors import InputError
from hil.runtime.encoding import FLOAT, UINT8, UINT8_OFFSET, Encoding, dtype_of
from hil.spec import Form, RunSpec
from hil.suite.suite import SuiteModel

Side = Literal["window", "outputs"]

ARGUMENT_REGISTERS = 4
RETURN_VALUE = "return"  # as the value of --read-class. No variable can have that name

_CALLABLE = """\
hil can call these, where T is int8_t, uint8_t, int16_t or float, and the result is void or a number:
  f(const T *input, T *output)
  f(const T *input, size_t length, T *output)   and a length of the output
  f(const T *input)                             with --read VARIABLE
  f(void)                                       with --write VARIABLE and --read VARIABLE
If --run-to names the function itself, a first parameter such as `this` keeps the application's value."""
_OUTPUT_WORDS = re.compile("out|class|label|score|result|logit|prob", re.IGNORECASE)
_INPUT_WORDS = re.compile("(?<![a-z])in(?![a-z])|[iI]nput|In(?![a-z])|[sS]ample|[fF]eature")
_OTHER_WORDS = re.compile(  # whole numbers that are no length
    "mode(?!l)|flag|debug|verbose|thresh|timeout|index|idx|offset|stride|option|(?<![a-z])id$", re.IGNORECASE
)
_OPTION_OF = {"window": "--write", "outputs": "--read"}
_UNTYPED_POINTER = Parameter("", CType("pointer", "void *", 4, target=VOID))


@dataclass(frozen=True)
class Argument:
    """A pointer `value` bytes into the window or the outputs, a number, or what the application passed."""

    kind: Literal[Side, "number", "kept"]
    value: int = 0


@dataclass(frozen=True)
class FunctionCall:
    """Everything about calling the function that is known before the board runs."""

    name: str
    function: Definition
    arguments: tuple[Argument, ...]
    window: Encoding
    outputs: Encoding
    has_ambiguous_bytes: bool  # it declares uint8_t for an int8 model
    window_place: Place | None  # None if the function takes a pointer
    outputs_place: Place | None
    class_place: Place | None
    class_bytes: int
    returns_class: bool
    result: Literal["signed", "unsigned"] | None  # None unless it is known to return a whole number
    notes: tuple[str, ...] = field(compare=False)

    @property
    def address(self) -> int:
        return self.function.address

    @property
    def keeps_arguments(self) -> bool:
        return any(each.kind == "kept" for each in self.arguments)

    @property
    def form(self) -> Form:
        return "float" if self.window.dtype == FLOAT else "int8"


class _NotCallable(Exception):
    """Its text follows "because"."""


def plan_call(elf: Elf, model: SuiteModel, spec: RunSpec, start: int | None) -> FunctionCall:
    """Plans the call.

    `start` is where the application is stopped, or None if that is at the function itself.
    """
    assert spec.function
    overloads = find_functions(elf, spec.function)
    calls, errors = {}, []
    for function in overloads:
        try:
            calls[function] = _CallPlanner(
                elf, model, spec, function, start in (None, function.address)
            ).call()
        except InputError as error:
            errors.append(error)
    if not calls:
        raise errors[0]
    # Of two overloads, the one that can be called is meant. Of two that differ in name, that is not sure.
    is_overloaded = (
        len({plain_name(each.symbol) for each in overloads}) == 1 < len({e.symbol for e in overloads})
    )
    return calls[only_one(spec.function, list(calls) if is_overloaded else overloads)]


@dataclass(frozen=True)
class _Part:
    """The values that one pointer stands for."""

    side: Side
    first: int
    count: int


class _CallPlanner:
    def __init__(
        self, elf: Elf, model: SuiteModel, spec: RunSpec, function: Definition, stops_there: bool
    ) -> None:
        self._elf, self._model, self._spec, self._function = elf, model, spec, function
        self._stops_there = stops_there
        self._name = plain_name(function.symbol)
        self._notes: list[str] = []
        self._has_ambiguous_bytes = False
        self._sizes: dict[Side, int] = {"window": model.input_size, "outputs": model.output_size}
        named: dict[Side, str | None] = {"window": spec.write, "outputs": spec.read}
        self._variables = {side: self._variable(text) for side, text in named.items() if text}
        self._encodings = {side: self._encoding_of(each, side) for side, each in self._variables.items()}

    def call(self) -> FunctionCall:
        declared = self._elf.declarations.signature(self._function.symbol, self._function.address)
        signature = declared or Signature((_UNTYPED_POINTER,) * (2 - len(self._variables)), None)
        try:
            arguments = self._arguments(signature)
        except _NotCallable as reason:
            text = signature.text(self._name)
            raise InputError(f"hil cannot call {text}, because {reason}.", _CALLABLE) from None
        if not self._elf.declarations.is_described(self._function.address):
            if self._stops_there and len(self._variables) == 2:  # a symbol does not list `this`
                arguments = (Argument("kept"),) * ARGUMENT_REGISTERS
            elif "::" in self._name:
                self._notes.append(
                    f"The image does not say whether {self._name} is a method, so it gets no `this`. "
                    "If it needs one, build with -g."
                )
        self._check_form()
        result = signature.result or VOID
        is_whole = result.kind in ("signed", "unsigned", "enum", "bool") and result.size <= 4
        returns_class = self._spec.read_class == RETURN_VALUE
        if returns_class and signature.result and not is_whole:
            raise InputError(f"{self._name} returns {result.text}, which is not a class.", "Name a variable.")
        class_place, class_bytes = (None, 0) if returns_class else self._class_variable()
        places = {side: variable.place for side, variable in self._variables.items()}
        return FunctionCall(
            name=self._name,
            function=self._function,
            arguments=arguments,
            window=self._encodings["window"],
            outputs=self._encodings["outputs"],
            has_ambiguous_bytes=self._has_ambiguous_bytes,
            window_place=places.get("window"),
            outputs_place=places.get("outputs"),
            class_place=class_place,
            class_bytes=class_bytes,
            returns_class=returns_class,
            result=("signed" if result.kind in ("signed", "enum") else "unsigned") if is_whole else None,
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _arguments(self, signature: Signature) -> tuple[Argument, ...]:
        parameters, result = list(signature.parameters), signature.result or VOID
        if not signature.is_standard:
            raise _NotCallable("the compiler has changed how it is called. Mark it __attribute__((used))")
        if result.kind == "struct" and result.size > 4:
            raise _NotCallable(f"it returns {result.text} by value")
        if len(parameters) > ARGUMENT_REGISTERS:
            raise _NotCallable(f"it has more than {ARGUMENT_REGISTERS} parameters")
        if (
            len(self._variables) == 2
            and self._stops_there
            and all(_is_word(each.type) for each in parameters)
        ):
            return (Argument("kept"),) * len(parameters)
        kept: tuple[Argument, ...] = ()
        if len(parameters) > 2 - len(self._variables) and self._is_context(parameters):
            if not self._stops_there:
                raise _NotCallable(
                    f"only the application knows its {parameters[0].name or 'first parameter'}. "
                    "Add --run-to with the name of this function"
                )
            kept, parameters = (Argument("kept"),), parameters[1:]
        for each in parameters:
            if not (_is_buffer(each.type) or (each.type.is_integer and each.type.size <= 4)):
                raise _NotCallable(f"{each.type.text} is neither a length nor a pointer to a model's values")
        parts = self._parts({at: each for at, each in enumerate(parameters) if _is_buffer(each.type)})
        arguments = {at: self._pointer(parameters[at].type, part) for at, part in parts.items()}
        arguments |= self._lengths(parameters, parts)
        return (*kept, *(arguments[at] for at in range(len(parameters))))

    def _is_context(self, parameters: Sequence[Parameter]) -> bool:
        """Whether the first is an object or a handle, which is a pointer that no buffer is left for."""
        first = parameters[0].type
        if first.kind != "pointer" or not first.target:
            return False
        buffers = sum(_is_buffer(each.type) for each in parameters)
        is_handle = first.target.kind == "void" and buffers == 3 - len(self._variables)
        return is_handle or (first.target.kind == "struct" and not _is_buffer(first))

    def _parts(self, pointers: dict[int, Parameter]) -> dict[int, _Part]:
        """One pointer for each side that has no variable, or else one for each tensor."""
        sides = [side for side in self._sizes if side not in self._variables]
        parts = [_Part(side, 0, self._sizes[side]) for side in sides]
        if len(pointers) > len(parts) and (graph := self._model.graph):
            tensors = {"window": graph.inputs, "outputs": graph.outputs}
            parts = [
                _Part(side, end - tensor.size, tensor.size)
                for side in sides
                for tensor, end in zip(tensors[side], accumulate(t.size for t in tensors[side]), strict=True)
            ]
        is_const = [_element(each.type)[0].is_const for each in pointers.values()]
        named = [_side_named(each.name) for each in pointers.values()]
        if len(pointers) < len(sides):
            served = "outputs" if is_const == [False] and named == ["outputs"] else "window"
            options = [_OPTION_OF[side] for side in sides if not (pointers and side == served)]
            exact = " A class alone cannot show that the outputs are exact" if self._spec.read_class else ""
            raise _NotCallable(f"it has too few pointers. Add {' and '.join(options)}.{exact}".rstrip("."))
        if len(pointers) != len(parts):
            raise _NotCallable(f"it has {len(pointers)} pointers, and hil has values for {len(parts)}")
        is_reversed = is_const == [False, True] or (named == ["outputs", "window"] and not any(is_const))
        if len(sides) == 2 and is_reversed:  # as in memcpy
            parts.reverse()
        if any(const and part.side == "outputs" for const, part in zip(is_const, parts, strict=True)):
            raise _NotCallable("it cannot write its outputs through a pointer to const")
        return dict(zip(pointers, parts, strict=True))

    def _pointer(self, pointer: CType, part: _Part) -> Argument:
        element, count = _element(pointer)
        # A parameter such as `float in[125][3]` is a pointer to its first row.
        is_row = pointer.text.endswith("*") and (pointer.target or VOID).kind == "array"
        if count and 1 < count < part.count and not (is_row and part.count % count == 0):
            raise _NotCallable(
                f"{pointer.text} is too small for the {part.count:,} values of the {part.side}"
            )
        dtype = dtype_of(element) or self._assumed(part.side)
        if not self._suits(dtype, part.side):
            raise _NotCallable(f"{element.text} does not suit the {self._describe(part.side)}")
        encoding = self._encoding(dtype, part.side)
        if self._encodings.setdefault(part.side, encoding) != encoding:
            raise _NotCallable(f"the parts of its {part.side} differ in type")
        return Argument(part.side, part.first * encoding.item_bytes)

    def _lengths(self, parameters: Sequence[Parameter], parts: dict[int, _Part]) -> dict[int, Argument]:
        """A length belongs to the side that its name tells, or else to the pointer beside it."""
        places = [at for at in range(len(parameters)) if at not in parts]
        free = list(parts.values()) or [_Part(side, 0, size) for side, size in self._sizes.items()]
        free.sort(key=lambda part: part.side == "outputs")
        arguments = {}
        for at in places:
            name = parameters[at].name
            side = _side_named(name)
            follows = parts.get(at - 1) if at - 1 != max(parts, default=0) or len(parts) == 1 else None
            choices = [part for part in free if side in (None, part.side)]
            if not choices or _OTHER_WORDS.search(name):
                raise _NotCallable(f"it does not know what to pass for {name or parameters[at].type.text}")
            part = follows if follows in choices else choices[0]
            assert part
            free.remove(part)
            is_untyped = any(
                parts[p] == part and _element(parameters[p].type)[0].kind == "void" for p in parts
            )
            in_bytes = is_untyped or "byte" in name.lower()
            value = part.count * (self._encodings[part.side].item_bytes if in_bytes else 1)
            declared = parameters[at].type
            if value >> 8 * declared.size - (declared.kind == "signed"):
                raise _NotCallable(f"the length {value:,} does not fit in {declared.text}")
            unit = "bytes" if in_bytes else "values"
            self._notes.append(
                f"{self._name} gets {name or 'the length'} = {value}: the {unit} of the {part.side}."
            )
            arguments[at] = Argument("number", value)
        return arguments

    def _variable(self, text: str) -> Variable:
        variable = find_variable(self._elf, text)
        is_constant = any(variable.place.address in part for part in self._elf.read_only_parts())
        if is_constant and not variable.place.offsets:
            raise InputError(f"{text} is a constant.", "Name a variable in RAM.")
        return variable

    def _encoding_of(self, variable: Variable, side: Side) -> Encoding:
        element, text, count = variable.element or VOID, variable.place.text, self._sizes[side]
        dtype, outer = dtype_of(element), self._outer_dtype(side)
        if element.kind == "void":
            is_float = variable.size == 4 * count if variable.size else outer == FLOAT
            is_float = is_float if side == "outputs" or not self._spec.forms else "float" in self._spec.forms
            dtype = FLOAT if is_float else UINT8 if outer == UINT8 else self._levels_dtype(side)
        elif dtype and element.size == 1 and np.dtype(outer).itemsize > 1:
            # ST's templates declare every buffer as bytes, whatever the model's file keeps in it.
            is_whole = variable.size == count * np.dtype(outer).itemsize
            if is_whole or (variable.size is None and (outer != FLOAT or "float" in self._spec.forms)):
                dtype = outer
        if dtype is None or not self._suits(dtype, side):
            members = ", ".join(element.members())
            raise InputError(
                f"{text} holds {element.text}, which does not suit the {self._describe(side)}.",
                f"Name one of its members: {members}."
                if members
                else "Name an array of int8_t, uint8_t, int16_t or float, or a pointer to one.",
            )
        encoding = self._encoding(dtype, side)
        needed = count * encoding.item_bytes
        if variable.size is not None and variable.size < needed:
            cure = "Check the name, and that the image was built from this model."
            if variable.element is None and variable.size == 4:
                cure = "If it is a pointer, build the image with -g, so that hil can tell."
            raise InputError(
                f"{text} has {variable.size:,} bytes, and needs {needed:,} for the {side}.", cure
            )
        if variable.size and variable.size > needed:
            self._notes.append(f"{text} has {variable.size:,} bytes. The first {needed:,} hold the {side}.")
        return encoding

    def _class_variable(self) -> tuple[Place | None, int]:
        if not self._spec.read_class:
            return None, 0
        variable = self._variable(self._spec.read_class)
        element = variable.element
        size = variable.size or (element.size if element else 0)
        is_number = element is None or (
            _is_word(element) and element.kind != "pointer" and element.size == size
        )
        if not is_number or size not in (1, 2, 4):
            raise InputError(
                f"{variable.place.text} is not one whole number, so it cannot hold the class.",
                f"Name an int or an enum, or pass --read-class {RETURN_VALUE} for the function's result.",
            )
        return variable.place, size

    def _assumed(self, side: Side) -> str:
        """The type behind a pointer that has none."""
        if side == "outputs":
            return self._levels_dtype(side)
        asked = self._spec.forms
        form = asked[0] if asked else "int8" if self._model.float_windows is None else "float"
        if not asked:
            self._notes.append(
                f"The image does not say what {self._name} takes, so it gets {form} windows; "
                "--input changes that."
            )
        return FLOAT if form == "float" else self._levels_dtype(side)

    def _suits(self, dtype: str, side: Side) -> bool:
        if dtype == FLOAT:
            return side == "window" or self._model.graph is not None  # which has the scale of the outputs
        levels = self._levels_dtype(side)
        return dtype == levels or (levels == "int8" and dtype in (UINT8, "int16"))

    def _encoding(self, dtype: str, side: Side) -> Encoding:
        if dtype == UINT8 and self._outer_dtype(side) != UINT8:
            self._has_ambiguous_bytes = True
            if "int8" in self._spec.forms:
                self._notes.append("With --input int8, uint8_t holds the model's int8 bytes as they are.")
                return Encoding("int8")
            self._notes.append(f"The model is int8, so each uint8_t holds a level plus {UINT8_OFFSET}.")
        elif dtype == "int16" != self._levels_dtype(side):
            self._notes.append("The model is int8, so each int16_t holds one of its levels.")
        return Encoding(dtype)

    def _check_form(self) -> None:
        asked, model = self._spec.forms, self._model
        form = "float" if self._encodings["window"].dtype == FLOAT else "int8"
        subject = self._spec.write or self._name
        if len(set(asked)) > 1:
            raise InputError(f"{subject} takes windows of one form.", "Give --input once.")
        if asked and asked[0] != form:
            raise InputError(f"{subject} is declared to take {form} windows.", "Omit --input.")
        if (model.float_windows if form == "float" else model.int8_windows) is None:
            raise InputError(
                f"{subject} takes {form} windows, and model {model.name} has none.",
                f"Record the suite from {form} inputs.",
            )

    def _levels_dtype(self, side: Side) -> str:
        levels = self._model.outputs if side == "outputs" else self._model.int8_windows
        return "int8" if levels is None else levels.dtype.name

    def _outer_dtype(self, side: Side) -> str:
        """The type in the .tflite file, which a runtime gives to its own tensors."""
        graph = self._model.graph
        tensors = () if graph is None else graph.outer_inputs if side == "window" else graph.outer_outputs
        return tensors[0].dtype if tensors else self._levels_dtype(side)

    def _describe(self, side: Side) -> str:
        return f"{self._levels_dtype(side)} {side} of model {self._model.name}"


def _side_named(name: str) -> Side | None:
    return "outputs" if _OUTPUT_WORDS.search(name) else "window" if _INPUT_WORDS.search(name) else None


def _element(pointer: CType) -> tuple[CType, int | None]:
    return (pointer.target or VOID).elements()


def _is_buffer(declared: CType) -> bool:
    if declared.kind != "pointer":
        return False
    element = _element(declared)[0]
    return element.kind == "void" or dtype_of(element) is not None


def _is_word(declared: CType) -> bool:
    """Whether it is passed in one core register."""
    return declared.kind in ("pointer", "signed", "unsigned", "enum", "bool") and declared.size <= 4
