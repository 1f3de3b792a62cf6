"""Suites on disk: a manifest, and the files that it lists with their hashes.

Opening refuses a suite that is damaged or stale. Saving leaves the old suite or the new one after a crash,
and never loses a user's files.
"""

import hashlib
import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.files import FILE_MANAGER_FILES, replacing_folder, write_atomically
from hil.model.flatbuffer import MAX_MODEL_BYTES
from hil.model.graph import Graph
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_any_graph
from hil.suite.c_arrays import C_SUFFIXES
from hil.suite.header import HEADER
from hil.suite.limits import MAX_DATA_BYTES, check_file
from hil.suite.manifest import (
    FORMAT,
    MANIFEST,
    FileEntry,
    Manifest,
    ModelEntry,
    ReferenceEntry,
    UserFirmwareEntry,
    damaged,
    read_manifest,
)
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


def save_suite(suite: Suite, folder: Path, *, source: Path | None = None) -> None:
    """Replaces an older suite in `folder`. Once the .tflite at `source` changes, the suite is stale."""
    check_destination(folder)
    try:
        with replacing_folder(folder) as draft:
            _write_suite(suite, draft, _relative_path(folder.resolve(), source) if source else None)
    except OSError as error:
        raise InputError(
            f"The suite cannot be saved in {folder}: {error.strerror}.",
            "Check the path, its permissions and the free space.",
        ) from None


def check_destination(folder: Path) -> None:
    """Only a new folder, an empty one, or one with a suite and nothing else may be replaced."""
    cure = "Name a new folder, an empty one, or one that holds only a suite."
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, so a suite cannot be saved there.", cure)
    if folder.resolve() == Path.cwd().resolve():
        raise InputError("A suite cannot replace the current folder.", "Name a folder inside it.")
    try:
        ours = read_manifest(folder).file_names() | {MANIFEST}
    except InputError:
        ours = set()
    foreign = sorted(
        path.name for path in folder.iterdir() if path.is_dir() or path.name not in ours | FILE_MANAGER_FILES
    )
    if foreign:
        raise InputError(f"{folder} holds {foreign[0]}, which is not part of a readable suite.", cure)


def _relative_path(folder: Path, source: Path) -> str | None:
    """A relative path holds in every clone of a project, and says nothing of this machine."""
    source = source.parent.resolve() / source.name  # a link to the latest model stays a link
    if source.parent == folder or source.drive != folder.drive:
        return None
    return Path(os.path.relpath(source, folder)).as_posix()


def _write_suite(suite: Suite, folder: Path, source: str | None) -> None:
    user_firmware = None
    if suite.user_source:
        user_firmware = UserFirmwareEntry(
            source=_write(folder, "infer119.c", suite.user_source.read_bytes()),
            header=_write(folder, HEADER, suite.user_source.with_name(HEADER).read_bytes()),
        )
    stems = [re.sub(r"[^A-Za-z0-9_]", "_", model.name)[:64] or "model" for model in suite.models]
    if len({stem.lower() for stem in stems}) < len(stems):
        stems = [f"{number}_{stem}" for number, stem in enumerate(stems)]
    manifest = Manifest(
        format=_format_of(suite),
        name=suite.name,
        firmware=suite.firmware,
        reference=ReferenceEntry(interpreter=suite.reference.interpreter, version=suite.reference.version),
        user_firmware=user_firmware,
        models=tuple(
            _write_model(model, folder, stem, source) for model, stem in zip(suite.models, stems, strict=True)
        ),
    )
    write_atomically(folder / MANIFEST, manifest.model_dump_json(indent=2, exclude_none=True) + "\n")


def _format_of(suite: Suite) -> int:
    """The oldest format that can hold the suite, so that an older hil opens all that it can run."""
    tensors = [tensor for model in suite.models if model.graph for tensor in model.graph.tensors]
    is_plain = not any(each.is_state or (each.in_arena and each.dtype != "int8") for each in tensors)
    return 1 if is_plain and suite.reference.interpreter != "xnnpack" else FORMAT


def _write_model(model: SuiteModel, folder: Path, stem: str, source: str | None) -> ModelEntry:
    def write(role: str, array: NDArray[Any], dtype: str) -> FileEntry:
        content = io.BytesIO()
        np.save(content, np.ascontiguousarray(array, dtype=dtype), allow_pickle=False)
        return _write(folder, f"{stem}.{role}.npy", content.getvalue())

    def write_any(role: str, array: NDArray[Any] | None, dtype: str) -> FileEntry | None:
        return None if array is None else write(role, array, dtype)

    quantizer = model.quantizer
    return ModelEntry(
        name=model.name,
        source=source,
        ties=quantizer.ties if quantizer else None,
        tflite=_write(folder, f"{stem}.tflite", model.tflite) if model.tflite else None,
        mean=write_any("mean", quantizer.mean if quantizer else None, "<f4"),
        deviation=write_any("deviation", quantizer.deviation if quantizer else None, "<f4"),
        int8_windows=write_any("int8", model.int8_windows, _level_type(model.int8_windows)),
        float_windows=write_any("float", model.float_windows, "<f4"),
        outputs=write("outputs", model.outputs, _level_type(model.outputs)),
        labels=write_any("labels", model.labels, "<i4"),
    )


def _level_type(levels: NDArray[Any] | None) -> str:
    return f"<i{1 if levels is None else levels.itemsize}"


def _write(folder: Path, name: str, content: bytes) -> FileEntry:
    write_atomically(folder / name, content)
    return FileEntry(file=name, sha256=hashlib.sha256(content).hexdigest())
