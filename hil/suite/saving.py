"""Writing a suite so that a crash leaves the old one or the new one, and nobody's files are lost."""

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
from hil.suite.header import HEADER
from hil.suite.manifest import (
    FORMAT,
    MANIFEST,
    FileEntry,
    Manifest,
    ModelEntry,
    ReferenceEntry,
    UserFirmwareEntry,
    read_manifest,
)
from hil.suite.suite import Suite, SuiteModel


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
