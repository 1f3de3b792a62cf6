"""Makes the files of an export from a .tflite file, and writes them to a folder without losing a user's
files.
"""

import contextlib
import hashlib
import json
import re
import shlex
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

from hil.errors import InputError
from hil.export.bundle import bundle
from hil.export.source import header_text, source_text
from hil.export.trial_build import TrialBuild, trial_build
from hil.files import FILE_MANAGER_FILES, replacing_folder, write_atomically
from hil.model.codegen.schedule import Schedule, schedule_graph
from hil.model.codegen.source import scratch_query_of
from hil.model.graph import Graph
from hil.model.levels import c_type
from hil.model.operators.unit import KernelTarget
from hil.model.reader import read_graph
from hil.runtime.generated import choose_kernels
from hil.spec import CodeOptions, Recorder
from hil.suite.model_files import read_model_file
from hil.suite.recording import choose_recorder
from hil.target.core import M3, M4F
from hil.toolchain.cache import cache_errors
from hil.toolchain.cmsis_nn import CmsisNn
from hil.toolchain.compilers import Toolchain, find_toolchain
from hil.toolchain.scratch_sizes import ask_scratch_sizes

MANIFEST = "hil-export.json"
_FORMAT = 1
_MAX_MANIFEST_BYTES = 1 << 20
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,31}")
# NAME.h is on the user's include path, where it would hide a header of the C library.
_TAKEN_NAMES = re.compile(
    r"std(int|bool|def|lib|io|arg)|string|limits|math|float|assert|inttypes|ctype|errno|time|signal|arm_acle",
    re.IGNORECASE,
)
_CORES = {True: M4F, False: M3}  # by the DSP extension, which alone decides the code and its scratch
_REFERENCES = {"litert": "LiteRT", "tensorflow": "TensorFlow", "tflm": "TFLM", "xnnpack": "LiteRT"}
_OTHER_FOLDER = "Name a new folder, an empty one, or one that holds only an unchanged export."
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Export:
    name: str
    files: Mapping[str, str]
    sizes: list[tuple[str, ...]]  # a table, with its titles first
    check: str  # the command that tests the finished application
    notes: tuple[str, ...]


def export_model(model: Path, name: str, reference: Recorder | None, options: CodeOptions) -> Export:
    _check_name(name)
    tflite = read_model_file(model)
    graph = read_graph(tflite, str(model))
    recorder = choose_recorder(reference, graph)
    toolchain = find_toolchain(options.toolchain)
    with cache_errors():
        chosen = {dsp: choose_kernels([graph], recorder, dsp, options) for dsp in _CORES}
        (tree, target), targets = chosen[True], {dsp: target for dsp, (_, target) in chosen.items()}
        if target.asks_scratch:
            targets = _with_scratch_answers(name, graph, tree, targets, toolchain)
        schedules = {dsp: schedule_graph(graph, each) for dsp, each in targets.items()}
        files = _sources(name, graph, tree, schedules, targets[True])
        functions = [f"{name}_run", f"{name}_reset"]
        builds = {dsp: trial_build(files, functions, core, toolchain) for dsp, core in _CORES.items()}

    sizes = _size_table(schedules, builds)
    # The default reference depends on which interpreters are installed, so the command names it.
    check = (
        f"hil run {shlex.quote(_printable(str(model)))} --elf app.elf --function {name}_run --input int8"
        f" --reference {recorder}"
    )
    files["LICENSE-CMSIS-NN.txt"] = (_HERE / "Apache-2.0.txt").read_text(encoding="utf-8")
    files["README.md"] = Template((_HERE / "README.template").read_text(encoding="utf-8")).substitute(
        name=name,
        upper=name.upper(),
        sha256=hashlib.sha256(tflite).hexdigest(),
        kernels="hil's kernels where they are faster, and CMSIS-NN's elsewhere"
        if target.tuned
        else "CMSIS-NN's kernels",
        reference=f"{_REFERENCES[recorder]}'s reference kernels"
        if options.rounding == "match"
        else f"{options.rounding} rounding in every layer",
        input_type=c_type(graph.input_dtype),
        output_type=c_type(graph.output_dtype),
        state=f"\nThe model has state: call `{name}_reset()` to start a new stream.\n" if graph.state else "",
        toolchain=toolchain,
        sizes="\n".join(f"| {' | '.join(row)} |" for row in (sizes[0], ("---",) * len(sizes[0]), *sizes[1:])),
        check=check,
        cmsis_nn=tree.version,
    )
    return Export(name, files, sizes, check, graph.notes)


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"--name {name!r} cannot begin C names.",
            "Give up to 32 letters, digits and underscores, with a letter first.",
        )
    if _TAKEN_NAMES.fullmatch(name):
        raise InputError(
            f"--name {name} would hide the compiler's own {name.lower()}.h.", "Give another name."
        )


def _sources(
    name: str, graph: Graph, tree: CmsisNn, schedules: Mapping[bool, Schedule], target: KernelTarget
) -> dict[str, str]:
    source = source_text(name, graph, schedules, target.asks_scratch)
    return {f"{name}.h": header_text(name, graph), **bundle(name, source, tree, target.rounding)}


def _with_scratch_answers(
    name: str, graph: Graph, tree: CmsisNn, targets: Mapping[bool, KernelTarget], toolchain: Toolchain
) -> dict[bool, KernelTarget]:
    """Only the default tree's needs for scratch are known. Another is built once more, and asked."""
    schedules = {dsp: schedule_graph(graph, target) for dsp, target in targets.items()}
    files, query = _sources(name, graph, tree, schedules, targets[True]), scratch_query_of(name)
    answered = {}
    for dsp, core in _CORES.items():
        elf = trial_build(files, [query], core, toolchain).elf
        answers = ask_scratch_sizes(elf, query, [step.op.index for step in schedules[dsp].steps])
        answered[dsp] = replace(targets[dsp], asks_scratch=False, scratch_answers=answers)
    return answered


def _size_table(
    schedules: Mapping[bool, Schedule], builds: Mapping[bool, TrialBuild]
) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("Core", "Flash", "Constants", "Code", "RAM", "Arena", "State")]
    for dsp, build in builds.items():
        schedule = schedules[dsp]
        flash = (build.code + build.constants, build.constants, build.code)
        ram = (build.variables, schedule.arena.size, schedule.state_bytes)
        rows.append(("Cortex-M4" if dsp else "Cortex-M3", *(f"{size:,}" for size in (*flash, *ram))))
    return rows


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def check_destination(folder: Path, name: str) -> None:
    """Only a new folder, an empty one, or an unchanged export of the same name may be replaced."""
    with _folder_errors(folder):
        try:
            is_folder = stat.S_ISDIR(folder.stat().st_mode)
        except FileNotFoundError:
            return
        if not is_folder:
            raise InputError(f"{folder} is a file, so an export cannot be written there.", _OTHER_FOLDER)
        if folder.resolve() == Path.cwd().resolve():
            raise InputError("An export cannot replace the current folder.", "Name a folder inside it.")
        _check_contents(folder, name)


def _check_contents(folder: Path, name: str) -> None:
    digests = _exported_digests(folder)
    for path in sorted(folder.iterdir()):
        if path.is_file() and (path.name in FILE_MANAGER_FILES or (digests and path.name == MANIFEST)):
            continue
        if path.name not in digests or not path.is_file():
            raise InputError(f"{folder} holds {path.name}, which is not part of an export.", _OTHER_FOLDER)
        if _digest(path.read_bytes()) != digests[path.name]:
            raise InputError(f"{path} has been changed since it was exported.", _OTHER_FOLDER)
    # Every other source's name begins with that of NAME.c.
    older = min((each.removesuffix(".c") for each in digests if each.endswith(".c")), key=len, default=name)
    if older != name:
        raise InputError(
            f"{folder} holds the export {_printable(older)}, which {name} would replace.",
            "Give each export a folder of its own. To rename one, delete its folder first.",
        )


def save_export(export: Export, folder: Path) -> None:
    check_destination(folder, export.name)
    digests = {name: _digest(text.encode()) for name, text in sorted(export.files.items())}
    manifest = json.dumps({"format": _FORMAT, "files": digests}, indent=2) + "\n"
    with _folder_errors(folder), replacing_folder(folder) as draft:
        for name, text in {**export.files, MANIFEST: manifest}.items():
            write_atomically(draft / name, text)


@contextlib.contextmanager
def _folder_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The export cannot be written to {folder}: {error.strerror}.",
            "Check the path, its permissions and the free space.",
        ) from None


def _digest(content: bytes) -> str:
    """Returns a digest that ignores line endings, since Git may change them."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _exported_digests(folder: Path) -> dict[str, str]:
    path = folder / MANIFEST
    try:
        if not path.is_file() or path.stat().st_size > _MAX_MANIFEST_BYTES:
            return {}
        manifest = json.loads(path.read_bytes())
        return dict(manifest["files"].items()) if manifest["format"] == _FORMAT else {}
    except (OSError, ValueError, TypeError, AttributeError, KeyError, RecursionError):
        return {}
