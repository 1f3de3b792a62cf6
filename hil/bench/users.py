"""Finding the kernels in a user's files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hil.bench.kernels import Kernel
from hil.bench.options import BenchOptions
from hil.bench.signatures import kernels_in
from hil.elf.instructions import needing_cortex_m4
from hil.errors import InputError
from hil.paths import shipped
from hil.target.board import Board
from hil.toolchain.cmsis_nn import find_cmsis_nn
from hil.toolchain.compilation import Compilation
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
    """A main of its own, for tests on the desktop, is set aside."""
    flags = (INCLUDE_BENCH, "-Dmain=users_main", *[SINGLE_ROUNDING] * single_rounding)
    return Source(path, flags, users=True)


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
            if signature == "custom":
                helpers = frozenset(role for role in _HELPERS if kernel.helper(role) in each.defines)
                kernel = replace(kernel, name=function.removeprefix("bench_"), helpers=helpers)
            kernels.append(kernel)
    return kernels


def idle_file_notes(files: Sequence[Path], kernels: Sequence[Kernel]) -> tuple[str, ...]:
    """A pass must not seem to vouch for a file that never ran. If that is true of all, it is an error."""
    idle = [path for path in files if not any(path in kernel.files for kernel in kernels)]
    notes = tuple(f"{path.name} has no kernel, and no kernel calls into it." for path in idle)
    if idle and not kernels:
        raise InputError("\n".join(notes), _SIGNATURES)
    return tuple(f"{note} It was not run." for note in notes)


def told_apart(kernel: Kernel, kernels: Sequence[Kernel]) -> Kernel:
    """Two versions of a kernel often share a name."""
    namesakes = {other.files[0] for other in kernels if other.name == kernel.name}
    if len(namesakes) == 1:
        return kernel
    path = kernel.files[0]
    unique = sum(other.name == path.name for other in namesakes) == 1
    return replace(kernel, name=f"{path.name if unique else path}:{kernel.name}")


def _with_callees(first: Object, objects: Sequence[Object]) -> list[Object]:
    linked = [first]
    for caller in linked:  # grows as it goes
        for other in objects:
            missing = caller.needs.difference(*(each.defines for each in linked))
            if other.defines & missing:
                linked.append(other)
    return linked
