"""The two compilers, behind one set of flags.

Zig's `clang` and `ld.lld` commands are called directly. Its `cc` wrapper rewrites -O, ignores -mfpu and adds
a sanitizer; the plain driver does what GCC does.
"""

import functools
import importlib.util
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hil.errors import RigError
from hil.paths import shipped
from hil.spec import ToolchainName
from hil.target.core import Core
from hil.toolchain.cache import cache_folder, cache_lock, digest_of, key_of, scratch_folder

GCC = "arm-none-eabi-gcc"
_TIMEOUT_S = 600
_NEWEST_TESTED_GCC = 12
# These would put the host's headers into a cross build, unknown to the cache.
_HOST_VARIABLES = {"CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH", "DEPENDENCIES_OUTPUT"}


@dataclass(frozen=True)
class Toolchain:
    name: ToolchainName
    version: str
    program: Path

    def __str__(self) -> str:
        return f"{GCC if self.name == 'gcc' else 'clang'} {self.version}"

    @property
    def compiler(self) -> tuple[str, ...]:
        return (str(self.program),) if self.name == "gcc" else (str(self.program), "clang")

    @property
    def knows_our_code(self) -> bool:
        """Whether our firmware is known to compile without warnings here.

        A new warning must not stop a user.
        """
        return self.name == "clang" or int(self.version.split(".")[0]) <= _NEWEST_TESTED_GCC

    def target_flags(self, core: Core) -> tuple[str, ...]:
        if self.name == "gcc":
            # Freestanding gets GCC's own stdint.h. It also turns off built-ins, and a 4-byte memcpy
            # that stays a call makes a dense layer 4.5 times as long.
            return (*core.flags, "-ffreestanding", "-fbuiltin")
        return (f"--target={core.clang_target}", *core.flags, "-fno-unwind-tables")

    def header_flags(self) -> tuple[str, ...]:
        """Returns flags that allow only our C library and the compiler's own headers.

        newlib is never used.
        """
        folders = [shipped("firmware") / "platform" / "libc", *_own_headers(self)]
        quiet = ("-Qunused-arguments",) if self.name == "clang" else ()  # plain assembly uses none of them
        return (*quiet, "-nostdinc", *(f"-isystem{folder}" for folder in folders))

    def link_command(self, core: Core, script: Path, objects: Sequence[Path], math: bool) -> list[str]:
        options = ["--gc-sections", "--build-id=none", "--nmagic", "-znoexecstack"]
        inputs = ["-T", str(script), *map(str, objects)]
        if self.name == "clang":
            return [str(self.program), "ld.lld", *options, *inputs, str(_zig_runtime(core))]
        options += ["--no-enum-size-warning", "--no-wchar-size-warning"]
        libraries = ["-lgcc", str(_zig_runtime(core))] if math else ["-lgcc"]
        passed_on = [f"-Wl,{option}" for option in options]
        return [str(self.program), *core.flags, "-nostdlib", *passed_on, *inputs, *libraries]


def find_toolchain(name: ToolchainName | None = None) -> Toolchain:
    gcc = shutil.which(GCC) if name != "clang" else None
    if gcc:
        return Toolchain("gcc", _ask(gcc, "-dumpversion"), Path(gcc).absolute())
    if name == "gcc":
        raise RigError(
            f"No compiler: {GCC} is not on PATH.",
            "Install the Arm GNU Toolchain, or leave out --toolchain to use the bundled clang.",
        )
    zig = _find_zig()
    if zig is None:
        also = "" if name else f"{GCC} is not on PATH, and "
        raise RigError(
            f"No compiler: {also}the ziglang package, which holds the bundled clang, is missing.",
            "Install hil again with its dependencies, or install the Arm GNU Toolchain.",
        )
    return Toolchain("clang", _ask(str(zig), "clang", "-dumpversion"), zig)


def run_tool(
    command: Sequence[str], variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a tool and waits for it. Both of its output streams are in `stdout`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _HOST_VARIABLES}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**inherited, **(variables or {})},
            timeout=_TIMEOUT_S,
        )
    except OSError as error:
        raise RigError(f"Cannot run {command[0]}: {error.strerror}.", "Install it again.") from error
    except subprocess.TimeoutExpired as error:
        raise RigError(f"{command[0]} did not finish within {_TIMEOUT_S} s.") from error
    if done.returncode < 0:
        raise RigError(f"{command[0]} was ended by signal {-done.returncode}.", "Check the free memory.")
    return done


def _ask(*command: str) -> str:
    done = run_tool(command)
    answer = done.stdout.strip()
    if done.returncode != 0 or not answer:
        raise RigError(
            f"The compiler does not work: `{' '.join(command)}` gave {answer or 'nothing'}.",
            "Install it again, or choose the other one with --toolchain.",
        )
    return answer.splitlines()[-1]


def _find_zig() -> Path | None:
    spec = importlib.util.find_spec("ziglang")
    found = shutil.which("zig", path=Path(spec.origin).parent) if spec and spec.origin else None
    return Path(found) if found else None


@functools.cache
def _own_headers(toolchain: Toolchain) -> tuple[Path, ...]:
    if toolchain.name == "clang":
        return (toolchain.program.parent / "lib" / "include",)
    include = Path(_ask(str(toolchain.program), "-print-file-name=include"))
    return include, include.with_name("include-fixed")


def _zig_runtime(core: Core) -> Path:
    """Zig's compiler-rt and our math.zig as one library, built once per core in about 5 s."""
    zig = _find_zig()
    if zig is None:
        raise RigError(
            "The program calls math functions that come from the ziglang package, which is missing.",
            "Install hil again with its dependencies.",
        )
    source = shipped("firmware") / "platform" / "libc" / "math.zig"
    flags = (*core.zig_flags, "-OReleaseFast", "-fcompiler-rt", "-fstrip", "-fno-unwind-tables")
    flags += ("-ffunction-sections", "-fdata-sections")
    library = cache_folder("runtime", f"{key_of(_ask(str(zig), 'version'), flags, digest_of(source))}.a")
    if library.is_file():
        return library
    with cache_lock(library), scratch_folder() as scratch:
        if not library.is_file():
            done = run_tool(
                [str(zig), "build-lib", str(source), *flags, f"-femit-bin={scratch / 'runtime.a'}"],
                {"ZIG_GLOBAL_CACHE_DIR": str(scratch), "ZIG_LOCAL_CACHE_DIR": str(scratch)},
            )
            if done.returncode != 0:
                raise RigError(f"Zig could not build its runtime library:\n{done.stdout.strip()}")
            (scratch / "runtime.a").replace(library)
    return library
