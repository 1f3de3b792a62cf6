"""The sizes past which a file is refused."""

from pathlib import Path

from hil.errors import InputError
from hil.model.graph import Graph

MAX_WINDOWS = 1_000_000
MAX_VALUES = 1 << 27  # in one array: 512 MiB as float32
MAX_DATA_BYTES = 1 << 31
MAX_RAW_BYTES = 4 * MAX_VALUES
MAX_ARRAYS = 64  # in an .npz file
MAX_HEADER_BYTES = 64 << 20
# Choosing seeded windows holds about a hundred of them, and runs the model about two hundred times.
MAX_SEEDED_VALUES = 1 << 20  # inputs and outputs of one window
MAX_SEEDED_MACS = 1_000_000_000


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


def check_tensors(name: object, graph: Graph) -> None:
    """An interpreter may hold all of a model's tensors at once."""
    if (values := sum(tensor.size for tensor in graph.tensors)) > MAX_VALUES:
        raise InputError(
            f"{name} is too large: its tensors have {values:,} values, and the limit is {MAX_VALUES:,}.",
            "Use a smaller model. `hil inspect` shows the size of each tensor.",
        )


def check_seeding(graph: Graph) -> None:
    for amount, limit, what in (
        (graph.input_size + graph.output_size, MAX_SEEDED_VALUES, "inputs and outputs"),
        (graph.macs, MAX_SEEDED_MACS, "MACs"),
    ):
        if amount > limit:
            raise InputError(
                f"The model is too large for seeded windows: it has {amount:,} {what} per window, and the "
                f"limit is {limit:,}.",
                "Give a few windows of your own with --inputs. `hil inspect` says which boards it fits.",
            )
