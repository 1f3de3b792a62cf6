"""suite.json. Later releases must read it: add optional keys only, or raise the format."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hil.errors import InputError
from hil.model.quantize import Ties
from hil.suite.suite import Firmware, Origin

FORMAT = 2  # has the keys of format 1, and marks what a hil that knows only that one would get wrong
MANIFEST = "suite.json"
MAX_MANIFEST_BYTES = 1 << 20

# No separator, drive or leading dot, so an entry cannot lead out of the folder.
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$")]
Text = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00-\x1f\x7f]*$")]


class _Entry(BaseModel):
    # Unknown keys are ignored: they are a later release's optional additions.
    model_config = ConfigDict(frozen=True, strict=True)


class FileEntry(_Entry):
    file: FileName
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class ReferenceEntry(_Entry):
    interpreter: Origin
    version: Text


class ModelEntry(_Entry):
    name: Text
    source: Text | None = None  # the .tflite that was recorded, relative to the suite; only ever hashed
    ties: Ties | None = None
    tflite: FileEntry | None = None
    mean: FileEntry | None = None
    deviation: FileEntry | None = None
    int8_windows: FileEntry | None = None
    float_windows: FileEntry | None = None
    outputs: FileEntry
    labels: FileEntry | None = None


class UserFirmwareEntry(_Entry):
    source: FileEntry
    header: FileEntry


class Manifest(_Entry):
    format: int
    name: Text
    firmware: Firmware
    reference: ReferenceEntry
    user_firmware: UserFirmwareEntry | None = None
    models: Annotated[tuple[ModelEntry, ...], Field(min_length=1, max_length=64)]

    def file_names(self) -> set[str]:
        owners = [*self.models, *filter(None, [self.user_firmware])]
        return {entry.file for owner in owners for _, entry in owner if isinstance(entry, FileEntry)}


def damaged(folder: Path, why: str) -> InputError:
    return InputError(
        f"The suite {folder} is damaged: {why}.",
        "Restore it from version control or from its package, or make it again with `hil record`.",
    )


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(
            f"{folder} is not a suite: it has no {MANIFEST}.",
            "Make one with `hil record MODEL --out DIR`, or name the .tflite file itself.",
        )
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise damaged(folder, f"{MANIFEST} is larger than {MAX_MANIFEST_BYTES >> 20} MiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        _check_format(folder, json.loads(text))
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise damaged(folder, f"{where} in {MANIFEST} is wrong ({first['msg']})") from None
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST} cannot be read as JSON ({error})") from None


def _check_format(folder: Path, content: object) -> None:
    """Checks the format number before validation, since a later format may have any structure."""
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise damaged(folder, f"{MANIFEST} has no format number")
    if version > FORMAT:
        raise InputError(
            f"The suite {folder} has format {version}, which is newer than this hil can read ({FORMAT}).",
            "Upgrade hil, or record the suite again with this version.",
        )
