"""Decides which files an image needs and with which flags, and compiles them."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from hil.errors import InputError
from hil.paths import shipped
from hil.spec import BuildOptions
from hil.target.board import Board
from hil.toolchain.board_config import BoardConfig
from hil.toolchain.cache import store_texts
from hil.toolchain.cmsis_nn import CmsisNn
from hil.toolchain.compilers import Toolchain
from hil.toolchain.objects import CompileUnit, Object, compile_all
from hil.toolchain.program import Program, Source

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
# At the left margin and not static: a function with a body, data with a value, or an assembler's export.
_DEFINITION = re.compile(
    r"^(?![^(\n]*(?:\(\(.*\)\) *)?\b(?:static\b|__STATIC|HIL_INLINE|typedef\b))"
    r"(?:__attribute__\(\(.*?\)\) *)?(?:\w[\w *]*[ *])?(?!__attribute__)(\w+)"
    r"(?:\([^;{}]*\)\s*\{|(?:\[[^\]]*\])*\s*=)"
    r"|^[ \t]*\.globa?l[ \t]+(\w+)",
    re.MULTILINE,
)
_RETURNS_STATUS = re.compile(r"^arm_cmsis_nn_status\s+(\w+)\(", re.MULTILINE)


def without_comments(code: str) -> str:
    return _COMMENT.sub("", code)


class Library:
    def __init__(self, sources: Iterable[Path]) -> None:
        self.returning_status: set[str] = set()
        self._sources: dict[str, list[Path]] = {}
        for source in sources:
            code = without_comments(source.read_text(encoding="latin-1"))
            self.returning_status.update(_RETURNS_STATUS.findall(code))
            for name in {in_c or in_assembly for in_c, in_assembly in _DEFINITION.findall(code)}:
                self._sources.setdefault(name, []).append(source)

    def sources_of(self, symbols: Iterable[str]) -> list[Path]:
        """The files that may define these; conditional compilation may remove a definition."""
        return sorted({source for symbol in symbols for source in self._sources.get(symbol, ())})

    def symbols_of(self, source: Path) -> set[str]:
        return {symbol for symbol, sources in self._sources.items() if source in sources}

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._sources


_COMMON_FLAGS = (
    "-std=gnu11",
    "-ffp-contract=off",  # a fused multiply-add rounds once, and the host rounds twice
    "-fno-math-errno",
    "-fomit-frame-pointer",
    "-fno-common",
    "-ffunction-sections",
    "-fdata-sections",
    "-gdwarf-4",
)
RENAME_MAIN = "-Dmain=users_main"  # a kernel's file may have one, for tests on the desktop
_NO_DSP = "-U__ARM_FEATURE_DSP"  # the only switch that CMSIS-NN obeys on both compilers
_SINGLE_ROUNDING = "-DCMSIS_NN_USE_SINGLE_ROUNDING"
# Whatever the user chooses for the code under test, the harness has to keep up with the UART. From RAM it
# has no UART, and each of its bytes is taken from the model.
_HARNESS_FLAGS = {"flash": ("-O2",), "ram": ("-Os", "-DHIL_NO_UART")}
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?(=[^\r\n\0]*)?", re.ASCII)
_PER_TENSOR_DENSE = ("arm_fully_connected_s8", "arm_nn_vec_mat_mult_t_s8")
_DENSE_FILES = ("arm_nn_vec_mat_mult_t*_s8.c", "dense_*")


def firmware_sources(folder: str) -> list[Path]:
    return sorted(path for path in (shipped("firmware") / folder).glob("*") if path.suffix in (".c", ".S"))


def kernel_sources() -> list[Path]:
    return [*firmware_sources("kernels"), *firmware_sources("kernels/tuned")]


def user_flags(options: BuildOptions) -> list[str]:
    """What -I and -D add for the user's sources."""
    for folder in options.include_dirs:
        if not folder.is_dir():
            raise InputError(f"-I {folder}: no such folder.", "Check the path.")
    for macro in options.defines:
        if not _MACRO.fullmatch(macro):
            raise InputError(
                f"-D {macro!r} does not define a macro.", "Write NAME or NAME=VALUE, on one line."
            )
    folders = (f"-I{folder.absolute()}" for folder in options.include_dirs)
    return [*folders, *(f"-D{macro}" for macro in options.defines)]


@dataclass(frozen=True)
class Compiled:
    objects: tuple[Object, ...]
    replacements: tuple[Object, ...]  # those of the objects that came from --with
    program: tuple[Object, ...]  # those that came from the program's own sources
    replaced: frozenset[str]  # the library's symbols that they define
    returning_status: frozenset[str]  # the library's functions that return an arm_cmsis_nn_status


class Compilation:
    def __init__(
        self, toolchain: Toolchain, tree: CmsisNn, board: Board, program: Program, options: BuildOptions
    ) -> None:
        self._toolchain = toolchain
        self._program = program
        self._options = options
        self._tree = tree
        self._library = Library([*tree.sources(), *kernel_sources()])
        self._generated = store_texts(program.generated)

        firmware = shipped("firmware")
        target = (*toolchain.target_flags(board.chip.core), *_COMMON_FLAGS)
        no_dsp = (_NO_DSP,) if board.chip.has_dsp and not options.dsp else ()
        single = (_SINGLE_ROUNDING,) if program.rounding == "single" else ()
        self.kernel_flags = (*target, f"-O{options.optimize}", *no_dsp, *single)
        self._harness_flags = (*target, *_HARNESS_FLAGS[board.code_in])
        self._strict = ("-Wall", "-Wextra", *(("-Werror",) if toolchain.knows_our_code else ()))
        self._harness_includes = (f"-I{firmware / 'platform'}", f"-I{firmware / 'harness'}")
        self._kernel_includes = (
            *self._harness_includes,
            f"-I{firmware / 'kernels'}",
            f"-I{store_texts({'cmsis_nn_features.h': tree.features_header()})}",
            f"-isystem{tree.root / 'Include'}",
        )

    def run(self, config: BoardConfig) -> Compiled:
        """Compiles everything but sizes.c."""
        replacements = self._compile_replacements()
        replaced = frozenset(name for each in replacements for name in each.defines if name in self._library)
        own = [*map(self.program_unit, self._program.sources), *self._harness_units(config)]
        objects = [*replacements, *compile_all(self._toolchain, own)]
        returning_status = frozenset(self._library.returning_status)
        program = tuple(objects[len(replacements) :][: len(self._program.sources)])
        return Compiled(
            tuple(self._with_library(objects)), tuple(replacements), program, replaced, returning_status
        )

    def harness_unit(self, source: Path, *flags: str) -> CompileUnit:
        all_flags = (*self._harness_flags, *self._strict, *self._harness_includes, *flags)
        return CompileUnit(source, self._finish(source, all_flags), "harness")

    def _harness_units(self, config: BoardConfig) -> list[CompileUnit]:
        includes = f"-I{store_texts({'board_config.h': config.header})}", f"-I{config.folder}"
        harness = firmware_sources("harness") if self._program.harness else []
        return [
            *(self.harness_unit(source, *includes) for source in config.sources),
            *(self.harness_unit(source) for source in harness if source.name != "sizes.c"),
            # With built-ins on, the compiler would turn strlen's loop into a call to strlen.
            *(
                replace(self.harness_unit(source, "-fno-builtin"), part="libc")
                for source in firmware_sources("platform/libc")
            ),
        ]

    def program_unit(self, source: Source) -> CompileUnit:
        generated = str(source.path) in self._program.generated
        path = self._generated / source.path if generated else source.path.absolute()
        flags = [*self.kernel_flags, *source.flags]
        if source.users:
            # The assembler looks for what .include and .incbin name in the current folder first.
            flags += ["-Xassembler", f"-I{path.parent}", *user_flags(self._options)]
        flags += [f"-I{self._generated}", *self._kernel_includes]
        if not source.users:
            flags += self._strict
        elif path.suffix == ".c":
            flags += ["-include", str(shipped("firmware") / "kernels" / "cmsis_nn_compat.h")]
        return CompileUnit(path, self._finish(path, tuple(flags)), "kernel", source.users)

    def _library_unit(self, source: Path, given: set[str]) -> CompileUnit:
        """Returns how to compile a library file.

        `given` are the symbols that the program and the user's files define.
        """
        flags = list(self.kernel_flags)
        if source.name == "dense_compat.c" and given.intersection(_PER_TENSOR_DENSE):
            flags.append("-DHIL_PER_TENSOR_DENSE_IS_REPLACED")
        if self._program.rounding == "single-in-dense" and is_dense_file(source):
            flags.append(_SINGLE_ROUNDING)
        if source.is_relative_to(self._tree.root):
            flags += [f"-I{self._tree.root / 'Include'}", "-w"]
        else:
            flags += [*self._kernel_includes, *self._strict]
        if overridden := given & self._library.symbols_of(source):
            # A weak function is never inlined, so even calls from within its own file reach the user's.
            pragmas = "".join(f"#pragma weak {name}\n" for name in sorted(overridden))
            flags += ["-include", str(store_texts({"weak.h": pragmas}) / "weak.h")]
        return CompileUnit(source, self._finish(source, tuple(flags)), "kernel")

    def _finish(self, source: Path, flags: tuple[str, ...]) -> tuple[str, ...]:
        """Adds the last flags. __FILE__ loses its folder, so that flash holds no path."""
        return (*flags, f"-fmacro-prefix-map={source.parent}{os.sep}=", *self._toolchain.header_flags())

    def _compile_replacements(self) -> list[Object]:
        """Compiles --with files. One whose symbols show it to be a dense kernel is compiled again."""
        paths = list(dict.fromkeys(path.resolve() for path in self._options.replacements))
        sources = [Source(path, (RENAME_MAIN,), users=True) for path in paths]
        objects = compile_all(self._toolchain, [self.program_unit(source) for source in sources])
        if self._program.rounding != "single-in-dense":
            return objects
        sources = [
            replace(source, flags=(*source.flags, _SINGLE_ROUNDING)) if self._defines_dense(each) else source
            for source, each in zip(sources, objects, strict=True)
        ]
        return compile_all(self._toolchain, map(self.program_unit, sources))

    def _defines_dense(self, replacement: Object) -> bool:
        by_name = any(name.startswith("arm_fully_connected") for name in replacement.defines)
        return by_name or any(map(is_dense_file, self._library.sources_of(replacement.defines)))

    def _with_library(self, objects: list[Object]) -> list[Object]:
        """Adds library files repeatedly, until no library file defines a symbol that is still missing."""
        given = {name for each in objects for name in each.defines}
        tried = {each.unit.source for each in objects}
        while True:
            missing = undefined_in(objects)
            wave = [source for source in self._library.sources_of(missing) if source not in tried]
            if not wave:
                return objects
            tried.update(wave)
            units = [self._library_unit(source, given) for source in wave]
            objects = objects + [
                each for each in compile_all(self._toolchain, units) if each.defines & missing
            ]


def undefined_in(objects: list[Object]) -> set[str]:
    return {name for each in objects for name in each.needs}.difference(*(each.defines for each in objects))


def is_dense_file(source: Path) -> bool:
    return any(fnmatchcase(source.name, pattern) for pattern in _DENSE_FILES)
