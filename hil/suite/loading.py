"""Opening a stored suite, and refusing one that is damaged or stale."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.flatbuffer import MAX_MODEL_BYTES
from hil.model.graph import Graph
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_any_graph
from hil.suite.c_arrays import C_SUFFIXES
from hil.suite.header import HEADER
from hil.suite.limits import MAX_DATA_BYTES, check_file
from hil.suite.manifest import MANIFEST, FileEntry, Manifest, ModelEntry, damaged, read_manifest
from hil.suite.model_files import read_model_file
from hil.suite.npy import read_npy
from hil.suite.suite import Reference, Suite, SuiteModel

_RECORD_AGAIN = "Record the suite again with `hil record`, or put the recorded model back."


def load_suite(folder: Path) -> Suite:
    manifest = read_manifest(folder)
    _check_parts(folder, manifest)
    user_source = None
    if manifest.user_firmware:
        _verified(folder, manifest.user_firmware.header)
        user_source = _verified(folder, manifest.user_firmware.source).absolute()
    return Suite(
        name=manifest.name,
        reference=Reference(manifest.reference.interpreter, manifest.reference.version),
        models=tuple(_load_model(folder, entry) for entry in manifest.models),
        firmware=manifest.firmware,
        user_source=user_source,
    )


def _check_parts(folder: Path, manifest: Manifest) -> None:
    names = [entry.name for entry in manifest.models]
    if len(set(names)) < len(names):
        raise damaged(folder, "two of its models have the same name")
    if manifest.firmware != "generated" and not set(names) <= {"a", "b"}:
        raise damaged(folder, "the models of an infer119.c must be named a and b")
    is_users = manifest.firmware == "user"
    if is_users != bool(manifest.user_firmware and manifest.user_firmware.header.file == HEADER):
        raise damaged(folder, f"firmware and user_firmware in {MANIFEST} do not agree")
    for entry in manifest.models:
        if is_users:
            whole = entry.float_windows and not entry.tflite
        else:
            whole = entry.tflite and entry.ties and entry.int8_windows
        if not whole:
            raise damaged(folder, f"{MANIFEST} lacks a part of model {entry.name}")


def _load_model(folder: Path, entry: ModelEntry) -> SuiteModel:
    tflite = graph = quantizer = None
    if entry.tflite:
        tflite = _recorded_model(folder, entry.tflite, entry.source)
        graph = read_any_graph(tflite, str(folder / entry.tflite.file))
        quantizer = _load_quantizer(folder, entry, graph)

    input_dtype, output_dtype = (graph.input_dtype, graph.output_dtype) if graph else ("int8", "int8")
    outputs = _array(folder, entry.outputs, output_dtype, (None, graph.output_size if graph else None))
    shape = (len(outputs), graph.input_size if graph else None)
    floats = _array(folder, entry.float_windows, "<f4", shape) if entry.float_windows else None
    shape = shape if floats is None else (floats.shape[0], floats.shape[1])
    int8 = _array(folder, entry.int8_windows, input_dtype, shape) if entry.int8_windows else None
    labels = _array(folder, entry.labels, "<i4", shape[:1]) if entry.labels else None

    if quantizer and floats is not None and (quantizer.quantize(floats) != int8).any():
        raise damaged(
            folder, f"the {input_dtype} windows of model {entry.name} are not its float windows, quantized"
        )
    return SuiteModel(entry.name, tflite, graph, quantizer, int8, floats, outputs, labels)


def _load_quantizer(folder: Path, entry: ModelEntry, graph: Graph) -> InputQuantizer:
    mean, deviation = (
        _array(folder, part, "<f4", (graph.input_size,)) if part else None
        for part in (entry.mean, entry.deviation)
    )
    assert entry.ties
    return InputQuantizer.for_graph(graph, mean=mean, deviation=deviation, ties=entry.ties)


def _recorded_model(folder: Path, copy: FileEntry, source: str | None) -> bytes:
    path = _inside(folder, copy)
    if _sha256(path) != copy.sha256:
        raise InputError(
            f"The suite {folder} is stale or damaged: {copy.file} fails its hash, "
            "so it is not the model that was recorded.",
            _RECORD_AGAIN,
        )
    # A suite that was moved away from its model is checked only against its own copy.
    original = folder.resolve() / source if source else None
    if original and _differs(original, copy.sha256):
        raise InputError(
            f"The suite {folder} is stale: {original.resolve()} has changed since it was recorded.",
            f'{_RECORD_AGAIN} To test the suite\'s own copy, delete "source" from {MANIFEST}.',
        )
    return read_model_file(path)


def _differs(original: Path, sha256: str) -> bool:
    try:
        if original.suffix.lower() not in (".tflite", *C_SUFFIXES) or not original.is_file():
            return False
        if original.suffix.lower() in C_SUFFIXES:  # only its array counts
            return hashlib.sha256(read_model_file(original)).hexdigest() != sha256
        return original.stat().st_size > MAX_MODEL_BYTES or _sha256(original) != sha256
    except InputError:
        return True
    except OSError:
        return False


def _array(folder: Path, entry: FileEntry, dtype: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """None in `shape` stands for any length but zero."""
    path = _verified(folder, entry)
    with path.open("rb") as file:
        array = read_npy(file, path.stat().st_size, str(path))
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits or not array.size:
        raise damaged(folder, f"{entry.file} holds {array.dtype} {list(array.shape)}, which does not fit")
    return np.ascontiguousarray(array)


def _verified(folder: Path, entry: FileEntry) -> Path:
    path = _inside(folder, entry)
    if _sha256(path) != entry.sha256:
        raise damaged(folder, f"{entry.file} fails its hash, so it has changed since it was recorded")
    return path


def _inside(folder: Path, entry: FileEntry) -> Path:
    path = folder / entry.file
    if not path.is_file():
        raise damaged(folder, f"{entry.file} is missing")
    # Installers and build systems may link every file, the manifest too, from a store of their own.
    if path.is_symlink() and not (folder / MANIFEST).is_symlink():
        raise damaged(folder, f"{entry.file} is a link, which could lead out of the folder")
    try:
        check_file(path, MAX_DATA_BYTES)
    except InputError as error:
        raise damaged(folder, error.cause.rstrip(".")) from None
    return path


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
