"""A .tflite model that is kept as an array in a C or C++ file, as xxd and TFLM's tools write it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hil.errors import InputError
from hil.suite.c_expression import literal
from hil.suite.c_preprocessor import code_of
from hil.suite.limits import MAX_HEADER_BYTES, check_file

C_SUFFIXES = (".cc", ".cpp", ".cxx", ".c", ".h", ".hpp", ".inc")

_MARK, _MARK_AT = b"TFL3", 4
_HEAD_CHARACTERS = 400  # enough for an array's declaration, or for its first values
_DIRECTIVE = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
_BRACES = re.compile(r"\{([^{};]*+)(\}?)")
_CAST = re.compile(r"\([\sa-z_][\w\s:]*\)")
_DECLARATOR = re.compile(r"(\w+)\s*\[([^\[\]]*)\]")


@dataclass(frozen=True)
class _Array:
    name: str  # empty if the file holds the values alone
    size: str  # as declared between the brackets
    values: str
    is_closed: bool = True


def holds_model(path: Path) -> bool:
    check_file(path, MAX_HEADER_BYTES)
    return any(_model_arrays(code_of(path)))


def read_model_array(path: Path) -> bytes:
    """The bytes of the file's one array that begins as a .tflite does. Other code is ignored."""
    check_file(path, MAX_HEADER_BYTES)
    code = code_of(path)
    arrays = list(_model_arrays(code))
    if not arrays:
        raise _no_model(path)
    models = {_bytes_of(path, array, code) for array in arrays}
    if len(models) > 1:
        names = ", ".join(array.name or "one without a name" for array in arrays)
        raise InputError(f"{path} holds {len(arrays)} models: {names}.", "Copy one into a file of its own.")
    return models.pop()


def _model_arrays(code: str) -> Iterator[_Array]:
    code = _DIRECTIVE.sub("", code)
    if "{" not in code and _has_mark(
        code.lstrip()
    ):  # what xxd writes from a pipe, to be included between braces
        yield _Array("", "", code)
    for braces in _BRACES.finditer(code):
        if _has_mark(braces[1].lstrip()):
            declaration = code[max(0, braces.start() - _HEAD_CHARACTERS) : braces.start()].rpartition(";")[2]
            name, size = (_DECLARATOR.findall(declaration) or [("", "")])[-1]
            yield _Array(name, size.strip(), braces[1], is_closed=bool(braces[2]))


def _has_mark(values: str) -> bool:
    first = values[:_HEAD_CHARACTERS].split(",")[: _MARK_AT + len(_MARK)]
    return [_byte(item) for item in first[_MARK_AT:]] == list(_MARK)


@lru_cache(maxsize=4096)
def _byte(item: str) -> int | None:
    """Converts a value to a byte. An array of char or int8_t may hold negative values."""
    value = literal(_CAST.sub("", item).strip())
    return value % 256 if isinstance(value, int) and -128 <= value <= 255 else None


def _bytes_of(path: Path, array: _Array, code: str) -> bytes:
    what = f"{path}: the array {array.name}".rstrip()
    cure = "Copy the file again, or make it again with `xxd -i model.tflite`."
    if not array.is_closed:
        raise InputError(f"{what} does not end, so the file is cut short or damaged.", cure)
    content = bytearray()
    for item in array.values.rstrip().removesuffix(",").split(","):
        if (value := _byte(item)) is None:
            shown = " ".join(item.split())[:40]
            raise InputError(f"{what} has {shown!r} at index {len(content):,}, which is not a byte.", cure)
        content.append(value)
    # A lost line would shift all the weights after it, and the model might still open.
    for stated in _stated_lengths(array, code):
        if stated != len(content):
            raise InputError(
                f"{what} lists {len(content):,} bytes, but the file gives its length as {stated:,}.",
                f"{cure} If the array is whole, correct the length.",
            )
    return bytes(content)


def _stated_lengths(array: _Array, code: str) -> set[int]:
    """Finds the lengths stated in the brackets, and in a constant or macro such as NAME_len if there is
    only one.
    """
    texts = [array.size]
    if array.name:
        stem = re.escape(array.name.removesuffix("_data"))
        pattern = rf"\b{stem}(?:_data)?_?(?:len|length|size)\b[ \t]*(?:=\s*)?(\w+)[ \t]*(?:;|$)"
        texts += found if len(found := re.findall(pattern, code, re.IGNORECASE | re.M)) == 1 else ()
    return {value for text in texts if isinstance(value := literal(text), int)}


def _no_model(path: Path) -> InputError:
    cure = (
        "Give the file that defines the model's bytes, or the .tflite itself. Code that a tool compiled from "
        "a model has no such array: build it, and test it with `hil run model.tflite --elf`."
    )
    for other in (path.with_suffix(suffix) for suffix in C_SUFFIXES):
        if other != path and other.is_file() and other.stat().st_size and holds_model(other):
            cure = f"Give {other}, which does."
    return InputError(f"{path} holds no array with the bytes of a .tflite model.", cure)
