"""Tells what a file is when it is not what was asked for, so that the refusal can say what to do with it."""

from dataclasses import dataclass
from pathlib import Path

_AS_DATA = "It may be data: give it to --inputs, --expected or --labels, and name the model first."
_FROM_PYTORCH = "Convert it to a full-int8 .tflite first, as with Google's litert-torch (ai-edge-torch)."
_MODEL_AS_DATA = "Name the model first, without an option. Data goes in a .npy, .npz, .bin or CSV file."
_UNPACK = "Unpack it, and give the file that is inside."


@dataclass(frozen=True)
class FileKind:
    name: str  # follows "is"
    as_model: str = ""  # the cure where a model was asked for
    as_data: str = _MODEL_AS_DATA
    starts: tuple[bytes, ...] = ()
    suffixes: tuple[str, ...] = ()


KERAS = FileKind(
    "a Keras model",
    "Convert it first: hil quantize MODEL --calibration WINDOWS --out model.tflite",
    "Name a model first, without an option. If it is HDF5 data, read it with h5py and save it with np.save.",
    (b"\x89HDF\r\n\x1a\n",),
    (".keras", ".h5", ".hdf5"),
)
SAVED_MODEL = FileKind(
    "a TensorFlow SavedModel or graph",
    "Convert it with tf.lite.TFLiteConverter.from_saved_model; `hil quantize` takes the float .tflite that "
    'this gives. Or save the Keras model with model.save("model.keras"), for `hil quantize` too.',
    suffixes=(".pb",),
)
_LFS_CURE = "Fetch the real file with `git lfs pull`."
_PAGE_CURE = "Download the file itself. On GitHub, that is the Raw link."

# Placeholders that have the name of the real file.
_PLACEHOLDERS = (
    FileKind("a Git LFS pointer", _LFS_CURE, _LFS_CURE, (b"version https://git-lfs",)),
    FileKind("a web page", _PAGE_CURE, _PAGE_CURE, (b"<!DOCTYPE html", b"<!doctype html", b"<html")),
)
_KINDS = (
    KERAS,
    SAVED_MODEL,
    FileKind(
        "an ONNX model",
        "Convert it to .tflite first, as with onnx2tf. `hil quantize` makes a float .tflite full int8.",
        starts=tuple(bytes([8, version, 0x12]) for version in range(3, 14)),  # its version, then its producer
        suffixes=(".onnx", ".ort"),
    ),
    FileKind("a PyTorch model", _FROM_PYTORCH, suffixes=(".pt", ".pth", ".pt2", ".pte", ".safetensors")),
    FileKind("a .tflite model", suffixes=(".tflite",)),
    FileKind(
        "a firmware image",
        "Name the model that it runs: hil run model.tflite --elf IMAGE.elf --function NAME",
        starts=(b"\x7fELF",),
        suffixes=(".elf", ".axf", ".hex"),
    ),
    FileKind("a TOML file", "If it is a rack file, give it to `hil rack run`.", suffixes=(".toml",)),
    FileKind("a NumPy file", _AS_DATA, "Give it the ending .npy.", (b"\x93NUMPY",), (".npy", ".npz")),
    FileKind("a table", _AS_DATA, suffixes=(".csv", ".tsv")),
    FileKind(
        "a spreadsheet",
        f"{_AS_DATA} Save it as CSV for that.",
        "Save a spreadsheet as CSV.",
        suffixes=(".xlsx", ".xls", ".ods"),
    ),
    FileKind(
        "an image",
        as_data="Resize and normalize your images as in training, and save them in one array with np.save, "
        "as [count, height, width, channels].",
        starts=(b"\x89PNG", b"\xff\xd8\xff", b"GIF8"),
        suffixes=(".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".pgm", ".ppm"),
    ),
    FileKind(
        "a sound file",
        as_data="Compute the samples or features that the model takes, as in training, and save them with "
        "np.save, with one row per window.",
        suffixes=(".wav", ".flac", ".mp3", ".ogg"),
    ),
    FileKind(
        "a Python pickle, which hil never loads",
        "Load it in Python, and convert the model to a .tflite file there.",
        "Load it in Python, and save the array with np.save.",
        suffixes=(".pkl", ".pickle", ".joblib"),
    ),
    FileKind(
        "an archive", _UNPACK, _UNPACK, (b"PK\x03\x04", b"\x1f\x8b"), (".zip", ".gz", ".tgz", ".tar", ".7z")
    ),
)


def recognize(path: Path) -> FileKind | None:
    """Recognizes a file's kind by its ending, and then by its first bytes, since many kinds are ZIP files
    inside.
    """
    if path.is_dir():
        return SAVED_MODEL if (path / "saved_model.pb").is_file() else None
    with path.open("rb") as file:
        start = file.read(64)
    suffix = path.suffix.lower()
    found = [kind for kind in _PLACEHOLDERS if start.lstrip().startswith(kind.starts)]
    found += [
        kind for kind in _KINDS if suffix in kind.suffixes and (suffix != ".tflite" or is_tflite(start))
    ]
    found += [kind for kind in _KINDS if start.startswith(kind.starts)]
    return found[0] if found else None


def is_tflite(start: bytes) -> bool:
    return start[4:8] == b"TFL3"
