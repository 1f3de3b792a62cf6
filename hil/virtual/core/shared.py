"""The structures that Python shares with the C hooks. They mirror native/core.h, field for field."""

import ctypes
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path

from hil.errors import RigError
from hil.paths import cache_dir

NEVER = 2**64 - 1
BREAKPOINTS = 6
SP, LR, PC, NO_REGISTER = 13, 14, 15, 16
JUMPS, READS, WRITES, ALIGNED, SIGNED, ACCUMULATES, USES_FPU = (1 << bit for bit in range(7))
FORWARDS, FOLDS_IT, FOLLOWS_LOAD, ENDS_WAITING, IS_SIMPLE, IS_SPECIAL = (1 << bit for bit in range(7, 13))

_SOURCES = Path(__file__).with_name("native")


class Kind(IntEnum):
    OTHER = 0
    ALU = 1
    COMPARE = 2
    LOAD = 3
    STORE = 4
    BLOCK_TRANSFER = 5
    IF_THEN = 6
    DIVIDE = 7
    LONG_MULTIPLY = 8
    FP_ARITHMETIC = 9
    FP_DIVIDE = 10
    SET_MASK = 11
    HINT = 12
    UNDEFINED = 13
    COPROCESSOR = 14
    NOP = 15


class Trap(IntEnum):
    UNDEFINED = 0
    NO_COPROCESSOR = 1
    UNALIGNED = 2
    DIVIDE_BY_ZERO = 3
    FLASH_UNREADABLE = 4


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class DecodedSlot(Structure):
    _fields_ = (
        ("code", c_void_p),
        *_fields(c_uint32, "address first second size kind flags cycles results stored late_results"),
        *_fields(c_uint32, "base index shift offset span fp_operands fp_results"),
    )


DecodeCallback = CFUNCTYPE(None, c_uint32, POINTER(DecodedSlot))
TrapCallback = CFUNCTYPE(None, c_uint32)
ReadCallback = CFUNCTYPE(c_uint32, c_uint32, c_uint32)
WriteCallback = CFUNCTYPE(None, c_uint32, c_uint32, c_uint32)


class Shared(Structure):
    _fields_ = (
        *_fields(c_uint64, "cycles instructions memory_cycles folded stop_at instruction_limit"),
        *_fields(c_uint64, "checks_due_at yield_at pc"),
        *_fields(c_uint64, "at_breakpoint idle_period steady_address steady_value steady_until"),
        *_fields(c_uint64, "repeatable_write ignored_value"),
        ("breakpoint_count", c_uint64),
        ("breakpoints", c_uint64 * (2 * BREAKPOINTS)),
        *_fields(c_uint64, "fpu_enabled fpu_used trap_unaligned trap_divide interrupt_waiting"),
        *_fields(c_uint64, "flash_unreadable wait_states line_shift prefetch code_cache data_cache"),
        ("counts_instructions", c_uint64),
        *_fields(c_uint64, "profile_edge_count profiled_until"),
        *_fields(POINTER(c_uint64), "profile_edges profile_cycles"),
        ("register_ids", c_uint64 * PC),
        *_fields(c_void_p, "unicorn read_register write_register stop"),
        ("decode", DecodeCallback),
        ("trap", TrapCallback),
        ("read_bus", ReadCallback),
        ("write_bus", WriteCallback),
    )


class AddressWindow(Structure):
    _fields_ = (("core", c_void_p), ("base", c_uint64))


@cache
def native_library() -> ctypes.CDLL:
    """The hooks, compiled for this host by the bundled clang on first use."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_SOURCES.glob("*.[ch]"))))
    host = f"{sys.platform}-{platform.machine()}"
    path = (
        cache_dir()
        / "virtual"
        / f"hooks-{host}-{digest.hexdigest()[:16]}{'.dll' if os.name == 'nt' else '.so'}"
    )
    try:
        if not path.exists():
            _compile(path)
        library = ctypes.CDLL(str(path))
    except (OSError, subprocess.SubprocessError) as error:
        detail = getattr(error, "stderr", None) or error
        raise RigError(
            f"Cannot build or load the virtual core's hooks, {path}: {detail}",
            "They need the ziglang package and a cache folder that may hold programs; HIL_HOME moves it.",
        ) from error
    library.core_size.restype = c_uint64
    library.pass_time.argtypes = (c_void_p, c_uint64)
    library.redirect.argtypes = (c_void_p, c_uint32)
    library.empty_caches.argtypes = (c_void_p, c_bool, c_bool)
    library.forget_loop.argtypes = (c_void_p,)
    return library


def _compile(library: Path) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    flags = [
        "-std=c11",
        "-O2",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-shared",
        "-fvisibility=hidden",
        "-mcpu=baseline",
        "-fomit-frame-pointer",
    ]
    flags.append("-fno-slp-vectorize")  # wide loads of counters that were just stored stall the host
    if sys.platform == "linux":  # nothing of libc is used, and building its stubs takes seconds
        flags += ["-nostdlib", "-ffreestanding", "-fno-stack-protector"]
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        # As one unit, so that the compiler inlines across the files.
        Path(folder, "all.c").write_text(
            "".join(f'#include "{c.name}"\n' for c in sorted(_SOURCES.glob("*.c")))
        )
        subprocess.run(
            [sys.executable, "-m", "ziglang", "cc", *flags, "-I", str(_SOURCES), "all.c", "-o", library.name],
            cwd=folder,
            env=os.environ | {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder},
            capture_output=True,
            text=True,
            check=True,
            timeout=600,
        )
        if not library.exists():  # Windows cannot replace one that another board's process has loaded
            Path(folder, library.name).replace(library)
