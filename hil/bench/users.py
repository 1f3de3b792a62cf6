"""Finds the kernels in a user's files: by their types in C, and by their names in assembly."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from hil.bench.kernels import Kernel, Signature
from hil.bench.options import BenchOptions
from hil.elf.instructions import needing_cortex_m4
from hil.errors import InputError
from hil.paths import shipped
from hil.target.board import Board
from hil.toolchain.cmsis_nn import find_cmsis_nn
from hil.toolchain.compilation import RENAME_MAIN, Compilation
from hil.toolchain.compilers import find_toolchain
from hil.toolchain.objects import Object, compile_unit
from hil.toolchain.program import Program, Source
from hil.toolchain.replacements import check_source

SINGLE_ROUNDING = "-DCMSIS_NN_USE_SINGLE_ROUNDING"
INCLUDE_BENCH = f"-I{shipped('firmware') / 'bench'}"

_HELPERS = ("setup", "check", "macs")
_SIGNATURES = """\
A kernel is a function that is not static, and is one of these (hil_bench.h declares hil_dense_t):
    void NAME(const hil_dense_t *layer, const int8_t *input, int8_t *output);
    int32_t NAME(const int8_t *a, const int8_t *b, int32_t length);
    void bench_NAME(void);
or has the signature of arm_fully_connected_per_channel_s8, arm_convolve_wrapper_s8 or
arm_depthwise_conv_wrapper_s8. In assembly it is .global, with dense, dot, conv or depthwise in its name."""


def users_source(path: Path, single_rounding: bool) -> Source:
    flags = (INCLUDE_BENCH, RENAME_MAIN)
    return Source(path, (*flags, SINGLE_ROUNDING) if single_rounding else flags, users=True)


def compile_file(path: Path, board: Board, options: BenchOptions) -> Object:
    check_source(path)
    toolchain, tree = find_toolchain(options.build.toolchain), find_cmsis_nn(options.build.cmsis_nn)
    compilation = Compilation(toolchain, tree, board, Program((), 0, "double", ()), options.build)
    compiled = compile_unit(
        toolchain, compilation.program_unit(users_source(path, options.rounding == "single"))
    )
    if not board.chip.has_dsp and (instruction := needing_cortex_m4(compiled.path)):
        raise InputError(
            f"{path.name} uses {instruction}, which {board.name} lacks.",
            "Pick a board with an M4, M7 or M33.",
        )
    return compiled


def find_kernels(objects: Sequence[Object]) -> list[Kernel]:
    called = frozenset(name for each in objects for name in each.needs)
    kernels = []
    for each in objects:
        linked = _with_callees(each, objects)
        files = tuple(needed.unit.source for needed in linked)
        assembly = frozenset().union(*(one.functions for one in linked if one.unit.source.suffix != ".c"))
        for function, signature in kernels_in(each, called).items():
            kernel = Kernel(function, signature, function, files=files, assembly=assembly)
            if any(f"{function}_get_buffer_size" in one.defines for one in linked):
                kernel = replace(kernel, has_size_function=True)
            if signature == "custom":
                helpers = frozenset(role for role in _HELPERS if kernel.helper(role) in each.defines)
                kernel = replace(kernel, name=function.removeprefix("bench_"), helpers=helpers)
            kernels.append(kernel)
    return kernels


def idle_file_notes(files: Sequence[Path], kernels: Sequence[Kernel]) -> tuple[str, ...]:
    """Returns a note for each file that never runs, so that a pass does not seem to cover it.

    Raises if none runs.
    """
    idle = [path for path in files if not any(path in kernel.files for kernel in kernels)]
    notes = tuple(f"{path.name} has no kernel, and no kernel calls into it." for path in idle)
    if idle and not kernels:
        raise InputError("\n".join(notes), _SIGNATURES)
    return tuple(f"{note} It was not run." for note in notes)


def told_apart(kernel: Kernel, kernels: Sequence[Kernel]) -> Kernel:
    """Adds the file's name to kernels that share a name, as two versions of one kernel often do."""
    namesakes = {other.files[0] for other in kernels if other.name == kernel.name}
    if len(namesakes) == 1:
        return kernel
    path = kernel.files[0]
    unique = sum(other.name == path.name for other in namesakes) == 1
    return replace(kernel, name=f"{path.name if unique else path}:{kernel.name}")


def _with_callees(first: Object, objects: Sequence[Object]) -> list[Object]:
    linked = [first]
    for caller in linked:  # the list grows during the loop
        for other in objects:
            missing = caller.needs.difference(*(each.defines for each in linked))
            if other.defines & missing:
                linked.append(other)
    return linked


_SIGNED_CHAR, _INTEGERS = 6, (5, 7)  # as DW_AT_encoding
_QUALIFIERS = ("DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")


def _like_cmsis_nn(params: str) -> tuple[str, ...]:
    pairs = ("dims*", "int8*", "dims*", "int8*", "dims*", "int32*", "dims*", "int8*")
    return "status", "context*", f"{params}*", "per_channel_quant_params*", *pairs


# The result, then the parameters.
_BY_TYPES: dict[tuple[str, ...], Signature] = {
    ("void", "hil_dense_t*", "int8*", "int8*"): "dense",
    ("int32", "int8*", "int8*", "int32"): "dot",
    _like_cmsis_nn("fc_params"): "fully_connected",
    _like_cmsis_nn("conv_params"): "conv",
    _like_cmsis_nn("dw_conv_params"): "depthwise",
}
_BY_NAME: dict[str, Signature] = {
    "dense|(?<![a-z])fc(?![a-z])": "dense",
    "dot": "dot",
    "depthwise": "depthwise",
    "conv(?!ert)": "conv",
}


def kernels_in(compiled: Object, called: frozenset[str]) -> dict[str, Signature]:
    """Finds an object's kernels. Assembly that other files call counts as their helper, whatever its name."""
    names = {name for name in compiled.defines if re.fullmatch(r"\w+", name, re.ASCII)}
    found: dict[str, Signature] = {}
    if compiled.unit.source.suffix == ".c":
        for name, types in _functions(compiled.path):
            if name.startswith("bench_") and types == ("void",):
                found[name] = "custom"
            elif types in _BY_TYPES:
                found[name] = _BY_TYPES[types]
    else:
        for name in names - called:
            matches = [kind for pattern, kind in _BY_NAME.items() if re.search(pattern, name, re.IGNORECASE)]
            if name.startswith("bench_"):
                found[name] = "custom"
            elif matches and not name.startswith(("setup_", "check_", "macs_")):
                found[name] = matches[0]
    return {name: found[name] for name in sorted(names & found.keys())}


def _functions(path: Path) -> Iterator[tuple[str, tuple[str, ...]]]:
    with path.open("rb") as file:
        for unit in ELFFile(file).get_dwarf_info().iter_CUs():
            for entry in unit.get_top_DIE().iter_children():
                if entry.tag == "DW_TAG_subprogram" and "DW_AT_name" in entry.attributes:
                    parameters = [
                        each for each in entry.iter_children() if each.tag == "DW_TAG_formal_parameter"
                    ]
                    yield _name(entry), tuple(map(_type_of, [entry, *parameters]))


def _type_of(entry: Any) -> str:
    """Names a type without qualifiers, and all 32-bit integers alike: neither changes a call."""
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    if kind.tag == "DW_TAG_pointer_type":
        return _type_of(kind) + "*"
    if kind.tag == "DW_TAG_typedef" and re.match("hil_|(arm_)?cmsis_nn_", _name(kind)):
        return _name(kind).rpartition("cmsis_nn_")[2]
    if kind.tag == "DW_TAG_typedef" or kind.tag in _QUALIFIERS:
        return _type_of(kind)
    if kind.tag != "DW_TAG_base_type":
        return "other"
    encoding, size = (kind.attributes[f"DW_AT_{name}"].value for name in ("encoding", "byte_size"))
    return "int8" if encoding == _SIGNED_CHAR else "int32" if encoding in _INTEGERS and size == 4 else "other"


def _name(entry: Any) -> str:
    return str(entry.attributes["DW_AT_name"].value.decode(errors="replace"))
