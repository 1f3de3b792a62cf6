"""RunSpec: every choice of a run. The command line, the API, rack jobs and reproducers all parse into it.

Help is made from these declarations, so this module imports nothing that is slow to load.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from hil.errors import InputError
from hil.option import Option, options_of

Form = Literal["int8", "float"]
CodeIn = Literal["flash", "ram"]
LinkName = Literal["memory", "uart"]
Recorder = Literal["litert", "tensorflow", "tflm", "xnnpack"]
ToolchainName = Literal["gcc", "clang"]
Optimization = Literal["0", "1", "2", "3", "s"]
RoundingChoice = Literal["match", "single", "double"]
Rounding = Literal["single", "double", "single-in-dense"]  # what a --rounding choice means for a build
KernelsChoice = Literal["cmsis-nn", "hil"]
DenseChoice = Literal["cmsis-nn", "smlad"]

BUILT_IN_SUITE = "infer119"

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class SuiteOptions:
    """Which windows are sent, and where their expected outputs come from."""

    model: Annotated[str | None, Option("--model", "One model of the suite.", "NAME")] = None
    windows: Annotated[int | None, Option("--windows", "Only the first N windows.", "N")] = None
    forms: Annotated[
        tuple[Form, ...],
        Option("--input", "Quantized on the host, or on the device. Default: every form that the suite has."),
    ] = ()
    inputs: Annotated[Path | None, Option("--inputs", "Your windows: .npy, .npz, .bin or CSV.")] = None
    expected: Annotated[Path | None, Option("--expected", "The outputs that you stored for them.")] = None
    labels: Annotated[Path | None, Option("--labels", "Their true classes.")] = None
    reference: Annotated[
        Recorder | None,
        Option("--reference", "The interpreter that records. Default: litert. For ST Edge AI: xnnpack."),
    ] = None
    seed: int = 0  # of the windows that hil generates


@dataclass(frozen=True, kw_only=True)
class BoardOptions:
    """Which boards run."""

    boards: Annotated[tuple[str, ...], Option("--board", "A board of `hil boards`.", "NAME")] = ()
    probe: Annotated[str | None, Option("--probe", "One probe, by its exact ID.", "ID")] = None
    every: Annotated[bool, Option("--all", "Every attached probe.")] = False
    port: Annotated[str | None, Option("--port", "A serial port, or any pyserial URL.", "URL")] = None
    virtual: Annotated[bool, Option("--virtual", "Only virtual boards.")] = False
    hardware: Annotated[bool, Option("--hardware", "Never virtual boards.")] = False


@dataclass(frozen=True, kw_only=True)
class LinkOptions:
    """How windows reach the board."""

    links: Annotated[tuple[LinkName, ...], Option("--link", "Default: every link that the board has.")] = ()
    baud: Annotated[
        int | None, Option("--baud", "Default: the fastest that works.", "RATE", least=2400, most=2_000_000)
    ] = None


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """How C is compiled and linked. `hil bench` takes these too."""

    code_in: Annotated[
        CodeIn | None,
        Option(
            "--from",
            "Where the image runs. Default: flash if hil can program the chip, else RAM.",
            key="from",
        ),
    ] = None
    toolchain: Annotated[ToolchainName | None, Option("--toolchain", "Default: GCC if it is on PATH.")] = None
    cmsis_nn: Annotated[
        Path | None, Option("--cmsis-nn", "A CMSIS-NN folder, pack or archive.", path_to="file or folder")
    ] = None
    dsp: Annotated[bool, Option("--no-dsp", "Build without SMLAD on a core that has it.")] = True
    clock_mhz: Annotated[
        int | None, Option("--clock", "Default: the board's full speed.", "MHZ", key="clock")
    ] = None
    optimize: Annotated[Optimization, Option("--optimize", "The -O level. Default: 2.")] = "2"
    replacements: Annotated[
        tuple[Path, ...],
        Option("--with", "A source whose functions replace CMSIS-NN's of the same name.", key="with"),
    ] = ()
    include_dirs: Annotated[
        tuple[Path, ...],
        Option("-I", "A folder of headers for your sources.", "DIR", key="include", path_to="file or folder"),
    ] = ()
    defines: Annotated[
        tuple[str, ...], Option("-D", "A macro for your sources.", "NAME=VALUE", key="define")
    ] = ()
    stack: Annotated[
        int | None,
        Option("--stack", "The minimum size of the stack. Default: 1 to 8 KiB.", "BYTES", most=2**24),
    ] = None
    arena_in_ccm: bool = False


@dataclass(frozen=True, kw_only=True)
class CodeOptions(BuildOptions):
    """How hil makes the code for a model."""

    rounding: Annotated[
        RoundingChoice,
        Option("--rounding", "How kernels round. Default: as the suite's reference does, for each operator."),
    ] = "match"
    kernels: Annotated[
        KernelsChoice,
        Option("--kernels", "CMSIS-NN's kernels, which is the default, or hil's wherever they are faster."),
    ] = "cmsis-nn"
    dense: Annotated[
        DenseChoice,
        Option("--dense", "The kernel of dense layers: CMSIS-NN's, which is the default, or hil's fc-smlad."),
    ] = "cmsis-nn"


@dataclass(frozen=True, kw_only=True)
class ElfOptions:
    """An image that the user built, which is tested in place of hil's code."""

    elf: Annotated[Path | None, Option("--elf", "Test an image that you built, instead of building one.")] = (
        None
    )
    function: Annotated[
        str | None, Option("--function", "The function of that image that runs the model.", "NAME")
    ] = None
    run_to: Annotated[
        str | None,
        Option(
            "--run-to", "Let the application run until it reaches this function. Default: main.", "SYMBOL"
        ),
    ] = None
    start_timeout: Annotated[
        int,
        Option("--start-timeout", "How long it may take to get there. Default: 30.", "SECONDS", most=3600),
    ] = 30
    write: Annotated[str | None, Option("--write", "The variable that takes the window.", "SYMBOL")] = None
    read: Annotated[str | None, Option("--read", "The variable that holds the outputs.", "SYMBOL")] = None
    read_class: Annotated[
        str | None, Option("--read-class", "The variable that holds the class, or `return`.", "SYMBOL")
    ] = None
    no_flash: Annotated[
        bool, Option("--no-flash", "The board holds that image already: verify it, and write no flash.")
    ] = False


# A dataclass lists the fields of its last base first, and help follows that order.
@dataclass(frozen=True, kw_only=True)
class RunSpec(ElfOptions, CodeOptions, LinkOptions, BoardOptions, SuiteOptions):
    """Every choice of a run. Front ends make one with `parse`, which checks what the user gave."""

    what: str = BUILT_IN_SUITE
    reproducer: Annotated[
        Path | None,
        Option("--reproducer", "On failure, save the fewest failing windows here.", path_to="new folder"),
    ] = None

    profile: bool = False  # also time each layer
    time_user_calls: bool = False  # and, in a user's infer119.c, each call of the dense kernel
    reproduced: tuple[str, ...] | None = None  # if WHAT was a reproducer: the options that it set, as typed

    @classmethod
    def parse(
        cls, what: str | os.PathLike[str] | None, given: Mapping[str, Any], folder: Path = Path()
    ) -> Self:
        """Makes a spec from the options that the user gave, by name. Paths start from `folder`."""
        values = convert_options(cls, given, folder)
        what = BUILT_IN_SUITE if what is None else os.fspath(what)
        if what not in (BUILT_IN_SUITE, "") and folder != Path():
            what = str(folder / what)
        if is_reproducer(what):
            values = _with_saved_options(Path(what), values)
            what = str(Path(what, REPRODUCER_SUITE))
        _check_elf_options(values)
        return cls(what=what, **values)

    def only(self, group: type[T]) -> T:
        """The part of the spec that one of its base classes declares."""
        return group(**{field.name: getattr(self, field.name) for field in fields(group)})  # type: ignore[arg-type]


def convert_options(group: type, given: Mapping[str, Any], folder: Path = Path()) -> dict[str, Any]:
    """Checks each value, and returns them by field name. None stands for an option that was not given."""
    options = options_of(group)
    by_name = {option.key: option for option in options.values()} | options
    if unknown := [name for name in given if name not in by_name]:
        raise TypeError(f"There is no option {unknown[0]!r}. There are: {', '.join(options)}.")
    return {
        by_name[name].name: by_name[name].convert(value, folder)
        for name, value in given.items()
        if value is not None
    }


def _check_elf_options(values: Mapping[str, Any]) -> None:
    options = options_of(RunSpec)
    chosen = {name for name, option in options.items() if values.get(name, option.default) != option.default}
    if chosen.isdisjoint(options_of(ElfOptions)):
        return
    if chosen.isdisjoint({"elf", "function"}):
        flag = next(option.flag for name, option in options_of(ElfOptions).items() if name in chosen)
        raise InputError(f"{flag} is for an image that you built.", "Name it with --elf and --function.")
    for name in ("function", "run_to", "write", "read", "read_class"):
        if name in chosen and not values[name].strip():
            raise InputError(f"{options[name].flag} is empty.", "Give it a name from the image.")
    if not {"elf", "function"} <= chosen:
        raise InputError("--elf and --function go together.", "Pass both.")
    if "uart" in values.get("links", ()):
        raise InputError("--elf calls the function through the debugger, so --link uart does not apply.")
    for name in (*options_of(CodeOptions), "baud", "port"):
        if name in chosen and name != "code_in":  # --from ram still keeps an image out of flash
            raise InputError(f"--elf runs your image as it is, so {options[name].flag} does not apply.")


# A reproducer is a folder with a suite, and a saved spec whose paths start from that folder.
REPRODUCER_FORMAT = 1
REPRODUCER_SPEC = "options.json"
REPRODUCER_SUITE = "suite"
_SAVED = (*options_of(CodeOptions), *options_of(ElfOptions), "forms", "boards", "virtual")
# Whoever names a board or a probe in one way does not want the saved choice in another.
_OVERRULED_BY = {"boards": ("probe", "every"), "virtual": ("boards", "probe", "every", "hardware")}


def is_reproducer(what: str) -> bool:
    return bool(what) and Path(what, REPRODUCER_SPEC).is_file() and Path(what, REPRODUCER_SUITE).is_dir()


def saved_spec_text(spec: RunSpec) -> str:
    """The text of a reproducer's options.json."""
    saved = {name: getattr(spec, name) for name in _SAVED}
    saved |= {"no_dsp": not saved.pop("dsp"), "clock": saved.pop("clock_mhz")}
    return json.dumps({"format": REPRODUCER_FORMAT, **saved}, indent=2, default=Path.as_posix) + "\n"


def _with_saved_options(reproducer: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Adds the reproducer's options to those that were given, which win."""
    options = options_of(RunSpec)
    given = {name: value for name, value in given.items() if value != ()}
    overruled = {name for name, others in _OVERRULED_BY.items() if any(map(given.get, others))}
    restored = {
        name: value
        for name, value in _read_saved_options(reproducer).items()
        if name not in given and name not in overruled and value != options[name].default
    }
    reproduced = tuple(options[name].as_typed(value) for name, value in restored.items())
    return given | restored | {"reproduced": reproduced}


def _read_saved_options(reproducer: Path) -> dict[str, Any]:
    path = reproducer / REPRODUCER_SPEC
    try:
        saved = dict(json.loads(path.read_bytes()))
        if saved.pop("format", REPRODUCER_FORMAT) != REPRODUCER_FORMAT:
            raise ValueError("another format")
        saved["dsp"] = not saved.pop("no_dsp", False)
        values = convert_options(RunSpec, saved, reproducer)
        if not values.keys() <= set(_SAVED):
            raise ValueError("an option that is never saved")
    except (ValueError, TypeError, RecursionError, InputError) as error:
        raise InputError(
            f"{path} is damaged, or comes from a newer hil.",
            f"Upgrade hil, or run {reproducer / REPRODUCER_SUITE} with options of your own.",
        ) from error
    return values
