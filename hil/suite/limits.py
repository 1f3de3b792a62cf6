"""The sizes past which a file is refused."""

from pathlib import Path

from hil.errors import InputError

MAX_WINDOWS = 1_000_000
MAX_VALUES = 1 << 27  # in one array: 512 MiB as float32
MAX_DATA_BYTES = 1 << 31
MAX_RAW_BYTES = 4 * MAX_VALUES
MAX_ARRAYS = 64  # in an .npz file
MAX_HEADER_BYTES = 64 << 20


def check_file(path: Path, limit: int) -> int:
    """The size of a file that exists, can be read, and is neither empty nor too large."""
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
        path.open("rb").close()
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if size == 0:
        raise InputError(f"{path} is empty.")
    if size > limit:
        raise InputError(f"{path} has {size:,} bytes, and the limit for such a file is {limit >> 20:,} MiB.")
    return size


def check_amount(what: object, *, values: int = 0, windows: int = 0) -> None:
    if values > MAX_VALUES or windows > MAX_WINDOWS:
        raise InputError(
            f"{what} is too large: the limit is {MAX_WINDOWS:,} windows and {MAX_VALUES:,} values in all.",
            "Split the windows over several runs.",
        )
