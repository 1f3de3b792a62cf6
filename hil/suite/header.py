"""A user's model119.h: its #defines and constant arrays, and the suite that they make."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.suite.c_expression import Number, evaluate, literal
from hil.suite.c_preprocessor import UNREAD, code_of
from hil.suite.limits import MAX_HEADER_BYTES, check_file
from hil.suite.suite import Reference, Suite, SuiteModel

HEADER = "model119.h"

_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(.+)$", re.MULTILINE)
_DIRECTIVE = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
_ATTRIBUTE = re.compile(
    r"\b(?:__attribute__|__ALIGNED|_Alignas|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
)
# A macro, as for alignment, may stand before the equals sign.
_ARRAY = re.compile(r"\b(\w++)\s*+((?:\[[^\[\]]*+\]\s*+)++)(?:\w++\s*+)*+=\s*+\{([^;]*+)(;?)")
_KNOWN_ARRAY = re.compile(r"[AB]_(TEST_X|TFL|QIN|MU|SD|(W|B|M|SH)\d)|TEST_Y")
_INT8_ARRAY = re.compile(r"[AB]_(TFL|QIN|W\d)")
# A size may also be an enumerator or a constant variable.
_NAMED_CONSTANT = re.compile(r"\b([AB]_[A-Z_0-9]++|N_TEST)\s*+=([^,;{}]++)(?=[,;}])")
_MODEL_PART = re.compile(r"[AB]_(IN|HID|TEST_X|TFL|QIN|[WB]\d)")
_CAST = re.compile(r"^\(\s*(?:float|double|int|u?int\d+_t)\s*\)")
_BRACES = re.compile(r"[{}]")
_LIMITS = {
    f"INT{bits}_{end}": str(value)
    for bits in (8, 16, 32)
    for end, value in (("MIN", -(2 ** (bits - 1))), ("MAX", 2 ** (bits - 1) - 1))
}


@dataclass(frozen=True)
class Header:
    """Arrays are flat, and int64 or, if any number in them has a fraction or an exponent, float32."""

    path: Path
    defines: Mapping[str, Number]
    arrays: Mapping[str, NDArray[Any]]
    unevaluated: Mapping[str, str]  # the other defines and arrays, each with the reason
    is_whole: bool = True  # False if it includes a file that was not found

    def mentions(self, model: str) -> bool:
        """Whether anything in the header belongs to model "a" or "b"."""
        names = (*self.defines, *self.unevaluated, *self.arrays)
        return any(name.startswith(f"{model.upper()}_") and _MODEL_PART.fullmatch(name) for name in names)

    def has_array(self, name: str) -> bool:
        return name in self.arrays or name in self.unevaluated

    def size(self, name: str) -> int:
        if name in self.unevaluated:
            raise InputError(
                f"{self.path}: {self.unevaluated[name]}.",
                "Define it once, as a number or as arithmetic on other numbers in this header.",
            )
        value = self.defines.get(name)
        if not isinstance(value, int) or value < 1:
            raise InputError(f"{self.path} does not #define {name} as a positive whole number.")
        return value

    def rows(self, name: str, dtype: type[np.number], width: int | None = None) -> NDArray[Any]:
        """An array with one row for each of the N_TEST windows."""
        if name in self.unevaluated:
            raise InputError(f"{self.path}: {self.unevaluated[name]}.", "List it once, as plain numbers.")
        array, count = self.arrays[name], self.size("N_TEST")
        if not array.size or array.size != count * (width or array.size // count):
            wanted = f"{count} windows of {width}" if width else f"a multiple of {count}"
            raise InputError(f"{self.path}: {name} has {array.size:,} values, but N_TEST asks for {wanted}.")
        converted = array.astype(dtype)
        if dtype is not np.float32 and (converted != array).any():
            at = int(np.argmax(converted != array))
            raise InputError(f"{self.path}: {name}[{at}] is {array[at]}, which is not {converted.dtype}.")
        return converted.reshape(count, -1)


def read_header(path: Path) -> Header:
    """Takes the numbers that are written out. What it cannot evaluate is left to the compiler."""
    check_file(path, MAX_HEADER_BYTES)
    text = code_of(path, includes=True)
    code = _ATTRIBUTE.sub(" ", _DIRECTIVE.sub("", text))
    constants = [(name, f"({expression})") for name, expression in _NAMED_CONSTANT.findall(code)]
    macros, defines, unevaluated = _definitions([*_DEFINE.findall(text), *constants])
    arrays: dict[str, NDArray[Any]] = {}
    for name, sizes, body, end in _ARRAY.findall(code):
        if not end or not body.rstrip().endswith("}"):
            raise InputError(f"{path} is cut short or damaged: the array {name} does not end.")
        if not _KNOWN_ARRAY.fullmatch(name):
            continue
        try:
            array = _array(path, name, sizes, body, macros)
        except ValueError as error:
            unevaluated[name] = str(error)
        else:
            if not np.array_equal(arrays.setdefault(name, array), array, equal_nan=True):
                unevaluated[name] = f"{name} is defined more than once, with different values"
    arrays = {name: array for name, array in arrays.items() if name not in unevaluated}
    return Header(path, defines, arrays, unevaluated, UNREAD not in text)


def _definitions(found: list[tuple[str, str]]) -> tuple[dict[str, str], dict[str, Number], dict[str, str]]:
    """By name: the text of each macro, its value, or why it has none."""
    macros = _LIMITS | dict(found)
    # Which branch of an #if holds depends on the compiler's options, so two values are ambiguous.
    unevaluated = {
        name: f"{name} is defined more than once, with different values"
        for name, expression in found
        if expression != macros[name] and evaluate(expression, macros) != evaluate(macros[name], macros)
    }
    macros = {name: expression for name, expression in macros.items() if name not in unevaluated}
    defines = {}
    for name, expression in macros.items():
        if name in _LIMITS:
            continue
        if (value := evaluate(expression, macros)) is None:
            unevaluated[name] = f"{name} is {expression.strip()[:60]!r}, which hil cannot evaluate"
        else:
            defines[name] = value
    return macros, defines, unevaluated


def user_suite(source: Path, chosen: str | None = None) -> Suite:
    """The models of a user's infer119.c, with the windows and stored outputs of the header beside it.

    `chosen` is the one model that the user asked for, if any.
    """
    check_file(source, MAX_HEADER_BYTES)
    if not source.with_name(HEADER).is_file():
        raise InputError(
            f"There is no {HEADER} beside {source}.",
            "A C file that holds no .tflite as an array is run as an infer119.c, whose weights, windows and "
            "stored outputs are in that header. A kernel of your own goes to --with.",
        )
    header = read_header(source.with_name(HEADER))
    names = [name for name in "ab" if header.mentions(name)]
    if not names:
        raise InputError(f"{header.path} defines neither A_IN nor B_IN, so it describes no model.")
    models = tuple(_model(header, name) for name in names)
    code = code_of(source)
    lacking = [name for name in "ab" if name not in names and re.search(rf"\bclassify_{name}\b", code)]
    if lacking and not header.is_whole and not chosen:
        raise InputError(
            f"{source.name} names classify_{lacking[0]}, and that model may be in a file that {HEADER} "
            "includes, which is not beside it.",
            f"Put that file beside {HEADER}, or pass --model {names[0]} to test the other model alone.",
        )
    notes = tuple(
        f"{source.name} names classify_{name}, but {HEADER} has no model {name}, so it is not tested."
        for name in lacking
    )
    return Suite(source.name, Reference("stored", ""), models, "user", source.absolute(), notes)


def _model(header: Header, name: str) -> SuiteModel:
    prefix = name.upper()
    windows, outputs, quantized = (f"{prefix}_{part}" for part in ("TEST_X", "TFL", "QIN"))
    for needed, role in ((windows, "test windows"), (outputs, "stored outputs")):
        if not header.has_array(needed):
            raise InputError(
                f"{header.path} has no array {needed}, the {role} of model {name}.",
                "Use the whole header as the training script wrote it, with its ML_HOST parts.",
            )
    width = header.size(f"{prefix}_IN")
    last_biases = header.arrays.get(f"{prefix}_B2")
    return SuiteModel(
        name=name,
        tflite=None,
        graph=None,
        quantizer=None,
        int8_windows=header.rows(quantized, np.int8, width) if header.has_array(quantized) else None,
        float_windows=header.rows(windows, np.float32, width),
        outputs=header.rows(outputs, np.int8, None if last_biases is None else last_biases.size),
        labels=header.rows("TEST_Y", np.int32, 1).ravel() if header.has_array("TEST_Y") else None,
    )


def _array(path: Path, name: str, sizes: str, body: str, macros: Mapping[str, str]) -> NDArray[Any]:
    """Raises ValueError for a value that only the compiler can work out."""
    items = [item.strip() for item in _BRACES.sub("", body).split(",")]
    values: list[Number] = []
    span = 2**8 if _INT8_ARRAY.fullmatch(name) else 2**32
    for item in filter(None, items):
        value = literal(_CAST.sub("", item))
        if value is None and (value := evaluate(item, macros)) is None:
            what = "in an included file that is not beside it" if UNREAD in item else repr(item[:40])
            raise ValueError(f"{name}[{len(values)}] is {what}, so hil cannot read it")
        is_twos_complement = "0x" in item.lower() and isinstance(value, int) and span // 2 <= value < span
        values.append(value - span if is_twos_complement else value)
    declared = evaluate("(" + ")*(".join(re.findall(r"\[([^\]]*)\]", sizes)) + ")", macros)
    if values == [0] and isinstance(declared, int) and 0 < declared <= MAX_HEADER_BYTES:
        return np.zeros(declared, np.int64)
    # C would fill any other short list with zeros too, but here it means that a line was lost.
    if declared is not None and declared != len(values):
        raise InputError(f"{path}: {name} is declared with {declared:,} values and lists {len(values):,}.")
    with np.errstate(over="ignore"):
        return np.array(values, np.int64 if all(type(value) is int for value in values) else np.float32)
