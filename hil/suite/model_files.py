"""Reading a model in any of the forms in which users hold one."""

from pathlib import Path

from hil.errors import InputError
from hil.model.flatbuffer import MAX_MODEL_BYTES
from hil.suite.c_arrays import C_SUFFIXES, read_model_array
from hil.suite.file_kinds import is_tflite, recognize
from hil.suite.limits import check_file

_WHAT_TO_GIVE = "Give a .tflite file, or a C file that holds one as an array."
_ANY_SIZE = 1 << 63


def read_model_file(path: Path) -> bytes:
    """The bytes of a .tflite file, or of the one that a C file holds as an array."""
    refuse_other_kinds(path)
    if path.suffix.lower() in C_SUFFIXES:
        return read_model_array(path)
    check_file(path, MAX_MODEL_BYTES)
    return path.read_bytes()


def refuse_other_kinds(path: Path) -> None:
    """Refuses what is known to be something other than a .tflite, whatever its size, and says what to do."""
    if not path.is_dir():
        check_file(path, _ANY_SIZE)
        with path.open("rb") as file:
            if is_tflite(file.read(8)):
                return
    if kind := recognize(path):
        raise InputError(f"{path} is {kind.name}, not a .tflite model.", kind.as_model or _WHAT_TO_GIVE)
