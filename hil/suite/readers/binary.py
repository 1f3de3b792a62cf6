"""Telling a file's kind by its name, and reading the NumPy kinds."""

import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.graph import Tensor, shape_text
from hil.suite.file_kinds import recognize
from hil.suite.limits import MAX_ARRAYS, MAX_DATA_BYTES, MAX_RAW_BYTES, check_amount, check_file
from hil.suite.npy import read_npy
from hil.suite.readers.numbers import Numbers, window_shape

Kind = Literal["numpy", "raw", "text"]
Suits = Callable[[NDArray[Any]], bool]

_KINDS: Mapping[str, Kind] = {
    **dict.fromkeys((".npy", ".npz"), "numpy"),
    **dict.fromkeys((".bin", ".raw"), "raw"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text"),
}
_NPY_MAGIC = b"\x93NUMPY"


def kind_of(path: Path) -> Kind:
    kind = _KINDS.get(path.suffix.lower())
    check_file(path, MAX_RAW_BYTES if kind == "raw" else MAX_DATA_BYTES)
    if kind is None:
        other = recognize(path)
        raise InputError(
            f"{path} is {f'{other.name}, and so ' if other else ''}not of a kind that hil reads as data: "
            f"{', '.join(_KINDS)}.",
            other.as_data if other else "Save the values with np.save, or as CSV with one window per row.",
        )
    with path.open("rb") as file:
        if kind != "numpy" and file.read(len(_NPY_MAGIC)) == _NPY_MAGIC:
            raise InputError(f"{path} is a NumPy file.", "Give it the ending .npy.")
    return kind


def read_numpy(path: Path, names: Sequence[str], suits: Suits) -> Numbers:
    """Of several arrays, the one with one of `names`, or else the only one that suits."""
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            return Numbers(str(path), read_npy(file, path.stat().st_size, str(path)))
    return _choose(path, _read_archive(path), names, suits)


def read_tensors(
    path: Path, tensors: Sequence[Tensor], what: str, names: Sequence[str], suits: Suits
) -> Numbers:
    """As read_numpy, but for several inputs or outputs an .npz may have an array under the name of each."""
    if len(tensors) < 2 or path.suffix.lower() == ".npy":
        return read_numpy(path, names, suits)
    arrays = _read_archive(path)
    keys = [tensor.name if tensor.name in arrays else _short_name(tensor) for tensor in tensors]
    if len(arrays.keys() & keys) < len(tensors):
        cure = f"Save an array for each of the model's {what}, under the names {', '.join(keys)}."
        return _choose(path, arrays, names, suits, cure)
    parts = [
        Numbers(f"{path}, array {key!r}", arrays[key]).by_window(window_shape([tensor]), what)
        for key, tensor in zip(keys, tensors, strict=True)
    ]
    if len({(len(part), "f" if part.dtype.kind == "f" else part.dtype) for part in parts}) > 1:
        raise InputError(f"{path}: the arrays of the model's {what} differ in type or in number of windows.")
    return Numbers(str(path), np.hstack(parts))


def _short_name(tensor: Tensor) -> str:
    return tensor.keras_name or tensor.name.removeprefix("serving_default_").removesuffix(":0")


def _choose(
    path: Path, arrays: dict[str, NDArray[Any]], names: Sequence[str], suits: Suits, cure: str = ""
) -> Numbers:
    suitable = [key for key, array in arrays.items() if suits(array)]
    named = [key for key in arrays if key.lower() in names]
    for keys in (list(arrays), [key for key in named if key in suitable], named or suitable):
        if len(keys) == 1:
            return Numbers(f"{path}, array {keys[0]!r}", arrays[keys[0]])
    listed = ", ".join(f"{key!r} ({shape_text(array.shape)})" for key, array in arrays.items())
    raise InputError(
        f"{path} is ambiguous: which array is meant? It holds {listed or 'none'}.",
        cure or f"Name that array {names[0]}, or save it alone with np.save.",
    )


def _read_archive(path: Path) -> dict[str, NDArray[Any]]:
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if len(members) > MAX_ARRAYS:
                raise InputError(
                    f"{path} holds {len(members):,} arrays, and the limit is {MAX_ARRAYS}.",
                    "Stack the windows in one array.",
                )
            check_amount(path, values=sum(member.file_size for member in members) // 8)
            for member in members:
                key = member.filename.removesuffix(".npy")
                with archive.open(member) as file:
                    arrays[key] = read_npy(file, member.file_size, f"{path}, array {key!r},")
    # zipfile raises RuntimeError for encryption, and OSError for a seek that a damaged index asks for.
    except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, ValueError):
        raise InputError(f"{path} is damaged, or is not a NumPy .npz file.") from None
    return arrays
