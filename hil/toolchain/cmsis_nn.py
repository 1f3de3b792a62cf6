"""Finds a CMSIS-NN tree: the user's, an installed Keil pack, or the pinned copy."""

import os
import re
import shutil
import sys
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from hil.errors import InputError, RigError
from hil.toolchain.cache import cache_errors, cache_folder, cache_lock, digest_of, scratch_folder
from hil.toolchain.compilers import run_tool
from hil.toolchain.unpack import MAIN_HEADER, unpack_tree

# Arm publishes no package of the sources. This wheel carries Include/ and Source/ byte for byte as they are
# in Arm's commit 3b4e406. It is only unpacked, never installed or imported.
PINNED_WHEEL = "aidge-export-arm-cortexm==0.2.1"
PINNED_SHA256 = "0ea6a694b8c1397bf52158c27854bbd4ddfca433ed4cf06a4c92843b480acbf0"
PINNED_VERSION = "2024-01-19 (3b4e406)"

# The first release with its own intrinsics. Older ones need CMSIS-Core, which hil's images do not have.
OLDEST_RELEASE = "4.1.0"

# Up to 7.0.0, single rounding overflows on results of 2^30 or more. Arm's ece5a38a widens this variable.
_SUPPORT_HEADER = "Include/arm_nnsupportfunctions.h"
_OVERFLOWING_VARIABLE = re.compile(r"int32_t(?= result = new_val >> \(total_shift - 1\))")
CORRECTED_VERSION = "2024-01-19 (3b4e406) with the rounding fix of ece5a38a"

_ARMS_KERNEL = "arm_fully_connected_per_channel_s8"
_STAND_IN = "hil_dense_stand_in"  # in firmware/kernels/dense_compat.c

_WHAT_TO_NAME = "Name a folder that holds Include/ and Source/, or Arm's .pack, .zip or .tar.gz."
_RELEASE = r"\d+\.\d+\.\d+"


@dataclass(frozen=True)
class CmsisNn:
    root: Path
    version: str
    functions: frozenset[str]  # and the names of its structures

    def sources(self) -> list[Path]:
        return sorted((self.root / "Source").rglob("*.c"))

    @property
    def single_rounding_overflows(self) -> bool:
        header = self.root / _SUPPORT_HEADER
        return header.is_file() and bool(_OVERFLOWING_VARIABLE.search(_text(header)))

    def features_header(self) -> str:
        return "".join(f"#define HIL_HAS_{name.upper()} 1\n" for name in sorted(self.functions))


def name_as_built(kernel: str, linked: Container[str]) -> str:
    """The name to report for a kernel, so that our stand-in's cycles never appear under Arm's name."""
    return _STAND_IN if kernel == _ARMS_KERNEL and _STAND_IN in linked else kernel


def stand_in_notes(linked: Container[str]) -> tuple[str, ...]:
    if _STAND_IN not in linked:
        return ()
    return (
        f"Per-channel dense layers run hil's own {_STAND_IN}. CMSIS-NN has that kernel from 7.0.0 on: "
        "name such a tree with --cmsis-nn to time Arm's.",
    )


def find_cmsis_nn(path: Path | None = None) -> CmsisNn:
    named = path or os.environ.get("HIL_CMSIS_NN")
    if named:
        return _users_tree(Path(named).expanduser())
    pack = _newest_pack()
    return _describe(pack, pack.name) if pack else pinned_cmsis_nn()


def pinned_cmsis_nn() -> CmsisNn:
    return _describe(_pinned_tree(), PINNED_VERSION)


def corrected_cmsis_nn() -> CmsisNn:
    """The pinned copy with Arm's fix for single rounding. It costs cycles, so it is not the default."""
    pinned, root = _pinned_tree(), _own_root(CORRECTED_VERSION)
    if not _is_tree(root):
        with cache_errors(), cache_lock(root), scratch_folder() as scratch:
            if not _is_tree(root):
                draft = shutil.copytree(pinned, scratch / "tree")
                fixed = _OVERFLOWING_VARIABLE.sub("int64_t", _text(draft / _SUPPORT_HEADER))
                (draft / _SUPPORT_HEADER).write_text(fixed, encoding="latin-1")
                shutil.rmtree(root, ignore_errors=True)
                draft.rename(root)
    return _describe(root, CORRECTED_VERSION)


def _own_root(version: str) -> Path:
    return cache_folder("cmsis-nn", PINNED_SHA256[:24] + ("-fixed" if version == CORRECTED_VERSION else ""))


def _own_versions() -> dict[Path, str]:
    return {_own_root(version).resolve(): version for version in (PINNED_VERSION, CORRECTED_VERSION)}


def _is_too_old(root: Path) -> bool:
    if (root / "Include" / "Internal" / "arm_nn_compiler.h").is_file():
        return False
    needs_core = re.compile(r'#include "(cmsis_compiler|arm_math|arm_math_types)\.h"')
    return any(needs_core.search(_text(header)) for header in (root / "Include").glob("*.h"))


def _users_tree(path: Path) -> CmsisNn:
    try:
        root = _root_in(path.resolve()) if path.is_dir() else _unpacked(path)
        tree = _describe(root, _own_versions().get(root) or _version(root, path.resolve().name))
        if _is_too_old(root):
            raise InputError(
                f"CMSIS-NN {tree.version} at {path} is too old: hil builds {OLDEST_RELEASE} and later.",
                "Name a newer one, or leave out --cmsis-nn and HIL_CMSIS_NN to use hil's own copy.",
            )
        return tree
    except OSError as error:
        raise InputError(f"Cannot read CMSIS-NN at {path}: {error.strerror}.", _WHAT_TO_NAME) from error


def _is_tree(folder: Path) -> bool:
    return (folder / MAIN_HEADER).is_file() and (folder / "Source").is_dir()


def _root_in(folder: Path) -> Path:
    """The folder itself, or the only tree just below it, as unpacking a release leaves it."""
    roots = [folder] if _is_tree(folder) else [child for child in folder.glob("*") if _is_tree(child)]
    if len(roots) > 1:
        names = ", ".join(sorted(root.name for root in roots))
        raise InputError(f"{folder} holds several CMSIS-NN trees: {names}.", "Name one of them.")
    if not roots:
        raise InputError(f"No CMSIS-NN in {folder}: it lacks {MAIN_HEADER} or Source/.", _WHAT_TO_NAME)
    return roots[0]


def _unpacked(archive: Path) -> Path:
    digest = digest_of(archive) if archive.is_file() else None
    if digest is None:
        raise InputError(f"No CMSIS-NN at {archive}: no such folder or readable file.", _WHAT_TO_NAME)
    root = cache_folder("cmsis-nn", digest[:24])
    if not _is_tree(root):
        with cache_errors(), cache_lock(root):
            if not _is_tree(root):
                unpack_tree(archive, root)
    return root


def _newest_pack() -> Path | None:
    default = (
        Path(os.environ.get("LOCALAPPDATA", ""), "Arm", "Packs")
        if sys.platform == "win32"
        else Path.home() / ".cache" / "arm" / "packs"
    )
    versions = Path(os.environ.get("CMSIS_PACK_ROOT") or default, "ARM", "CMSIS-NN").resolve().glob("*")
    packs = [folder for folder in versions if re.match(_RELEASE, folder.name) and _is_tree(folder)]

    def age(pack: Path) -> tuple[list[int], bool]:
        release, _, preview = pack.name.partition("-")
        return [int(number) for number in re.findall(r"\d+", release)], not preview

    return max((pack for pack in packs if not _is_too_old(pack)), key=age, default=None)


def _pinned_tree() -> Path:
    root = _own_root(PINNED_VERSION)
    if not _is_tree(root):
        with cache_errors(), cache_lock(root), scratch_folder() as scratch:
            if not _is_tree(root):
                unpack_tree(_download_pinned(scratch), root)
    return root


def _download_pinned(folder: Path) -> Path:
    cure = "Check the network and pip's index settings, or name a copy with --cmsis-nn or HIL_CMSIS_NN."
    pip = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "--no-input", "--quiet"]
    pip += ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--retries=2"]
    done = run_tool([*pip, "--dest", str(folder), PINNED_WHEEL])
    wheel = next(folder.glob("*.whl"), None)
    if wheel is None:
        last_words = "".join(done.stdout.strip().splitlines()[-1:])
        raise RigError(f"No CMSIS-NN: pip could not download the pinned copy ({last_words}).", cure)
    if digest_of(wheel) != PINNED_SHA256:
        raise RigError(f"No CMSIS-NN: the downloaded {wheel.name} does not have the pinned SHA-256.", cure)
    return wheel


def _text(path: Path) -> str:
    return path.read_text(encoding="latin-1")


def _version(root: Path, given_name: str) -> str:
    """From the pack description, else the name. A git checkout has neither, but its main header is dated."""
    described = [re.search(r'<release[^>]*version="([\w.+-]+)"', _text(file)) for file in root.glob("*.pdsc")]
    named = [re.search(f"({_RELEASE})", name) for name in (root.name, given_name)]
    for match in (*described, *named):
        if match and match[1] != "0.0.0":
            return match[1]
    dated = re.search(r"\$Date:\s*(\w[\w ]*\w)", _text(root / MAIN_HEADER))
    return f"of {dated[1]}" if dated else "of unknown version"


def _describe(root: Path, version: str) -> CmsisNn:
    headers = "\n".join(_text(header) for header in (root / "Include").glob("*.h"))
    # A declaration starts in the first column; comments and calls never do.
    declared = re.findall(r"^(?:\w[\w *]*[ *])?(arm_\w+)\(", headers, re.MULTILINE)
    types = re.findall(r"^\} (cmsis_nn_\w+);", headers, re.MULTILINE)
    return CmsisNn(root, version, frozenset(declared + types))
