"""Builds an ELF file from a program and a board."""

import hashlib
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hil.errors import InputError
from hil.files import write_atomically
from hil.paths import shipped
from hil.spec import BuildOptions, Rounding
from hil.target.board import Board
from hil.toolchain import cache
from hil.toolchain.board_config import board_config
from hil.toolchain.cache import cache_errors, cache_folder, digests_of, key_of, merged
from hil.toolchain.cmsis_nn import PINNED_VERSION, CmsisNn, find_cmsis_nn
from hil.toolchain.compilation import Compilation, Compiled, firmware_sources, user_flags
from hil.toolchain.compilers import Toolchain, find_toolchain
from hil.toolchain.memory import (
    LEAST_STACK_BYTES,
    LEAST_UNOPTIMIZED_STACK_BYTES,
    WORD,
    RamNeeds,
    RamPlan,
    TooLarge,
    check_flash,
    plan_ram,
)
from hil.toolchain.objects import Object, compile_unit, headers_in_reach
from hil.toolchain.program import Program
from hil.toolchain.replacements import UserFunction, check_replacements, check_source, find_user_functions

if TYPE_CHECKING:
    from hil.toolchain.linking import Linked

__all__ = ["Image", "Sizes", "TooLarge", "build_image"]

_log = logging.getLogger(__name__)

_ID_BYTES = 16


@dataclass(frozen=True)
class Sizes:
    """An image's sizes in bytes. Weights, quantization, kernels and harness add up to flash."""

    flash: int
    ram: int  # what is needed: variables, arena and stack. What is left is spare stack and the batch
    weights: int
    quantization: int
    kernels: int
    harness: int
    arena: int
    stack: int
    spare_stack: int
    batch: int


@dataclass(frozen=True)
class Image:
    elf: Path
    image_id: bytes
    sha256: str  # of the bytes in flash, which unlike the ELF hold no path
    toolchain: str
    flags: tuple[str, ...]  # of the code under test
    cmsis_nn: str
    dsp: bool
    rounding: Rounding
    clock_hz: int
    in_bytes: int
    class_bytes: int
    replaced: tuple[str, ...]
    cached: bool
    sizes: Sizes
    arena_in_ccm: bool
    function_sizes: Mapping[str, int]  # bytes of code, by name, without what each calls
    warnings: tuple[str, ...]  # about the user's sources
    user_files: Mapping[str, str]  # the digest of each source and header of theirs, by its name
    user_paths: tuple[str, ...] = ()  # every file of theirs that went in
    user_functions: tuple[UserFunction, ...] = ()  # those of --with files
    # The kernels whose status no generated layer sees: replacements, and those that the user's program calls.
    inner_kernels: tuple[str, ...] = ()

    @property
    def has_default_tree(self) -> bool:
        """Whether its CMSIS-NN is hil's own copy, with or without the rounding fix."""
        return self.cmsis_nn.startswith(PINNED_VERSION)

    @property
    def is_all_ours(self) -> bool:
        """Whether it holds no source of the user's, and no other CMSIS-NN than the default."""
        return not self.user_paths and self.has_default_tree

    @property
    def dense(self) -> str:
        """Whose kernel dense layers use."""
        if "hil_dense_smlad_row" in self.function_sizes and "hil_tuned_dense" not in self.function_sizes:
            return "smlad"
        return self.kernels if self.dsp else "cmsis-nn"

    @property
    def kernels(self) -> str:
        """Whose kernels come first."""
        return "hil" if any(name.startswith("hil_tuned_") for name in self.function_sizes) else "cmsis-nn"


def build_image(board: Board, program: Program, options: BuildOptions) -> Image:
    _check_request(board, program, options)
    with cache_errors():
        build = _Build(board, program, options)
        cached = cache.get(build.record)
        _log.debug("The image for %s is %s the cache", board.name, "in" if cached else "not in")
        return _image_from(cached[0]) if cached else build.run()


def _check_request(board: Board, program: Program, options: BuildOptions) -> None:
    if options.arena_in_ccm and not board.chip.ccm_kib:
        raise InputError(f"The {board.chip.name} has no CCM.", "Leave the arena in ordinary RAM.")
    for path in _users_sources(program, options):
        check_source(path)


def _users_sources(program: Program, options: BuildOptions) -> list[Path]:
    on_disk = [s.path for s in program.sources if s.users and str(s.path) not in program.generated]
    return [*on_disk, *options.replacements]


class _Build:
    def __init__(self, board: Board, program: Program, options: BuildOptions) -> None:
        self.board, self.program, self.options = board, program, options
        self.config = board_config(board, options.clock_mhz)
        self.toolchain: Toolchain = find_toolchain(options.toolchain)
        self.tree: CmsisNn = find_cmsis_nn(options.cmsis_nn)
        self.record = cache_folder("images", f"{self._key()}.json")

    def _key(self) -> str:
        """Returns the cache key.

        It omits the text of sources and headers, which the record lists with digests.
        """
        flags = [flag for source in self.program.sources for flag in source.flags] + user_flags(self.options)
        users = _users_sources(self.program, self.options)
        platform = shipped("firmware") / "platform"
        recipe = [
            *sorted(Path(__file__).parent.glob("*.py")),
            platform / "image.ld",
            platform / "libc/math.zig",
        ]
        return key_of(
            (self.board, self.config, self.program, self.options, self.toolchain),
            (self.tree.root, self.tree.version, sorted(self.tree.functions), self.tree.sources()),
            [firmware_sources(folder) for folder in ("platform/libc", "harness", "kernels", "kernels/tuned")],
            [s.path.absolute() for s in self.program.sources if str(s.path) not in self.program.generated],
            [(path.resolve(), headers_in_reach(path, flags)) for path in users],
            digests_of(recipe),
            list(Image.__annotations__),  # a process may still run old code after an upgrade
        )

    def run(self) -> Image:
        """Links twice: once to measure, and once with all free RAM given to the batch."""
        from hil.toolchain.linking import link  # pyelftools takes longer to load than a warm build takes

        compilation = Compilation(self.toolchain, self.tree, self.board, self.program, self.options)
        compiled = compilation.run(self.config)
        files = [each.dependencies for each in compiled.objects]

        def link_with(image_id: bytes, plan: RamPlan | None) -> "Linked":
            unit = compilation.harness_unit(
                shipped("firmware") / "harness" / "sizes.c",
                f"-DHIL_IMAGE_ID={','.join(map(str, image_id))}",
                f"-DHIL_ARENA_BYTES={self.program.arena_bytes}",
                f"-DHIL_IN_BYTES={plan.in_bytes if plan else WORD}",
                f"-DHIL_CLASS_BYTES={plan.class_bytes if plan else WORD}",
            )
            sizes = compile_unit(self.toolchain, unit)
            files.append(sizes.dependencies)
            return link(self.toolchain, self.board, [*compiled.objects, sizes], plan)

        trial = link_with(bytes(_ID_BYTES), None)
        check_replacements(compiled, trial.symbols)
        check_flash(self.board, len(trial.flash))
        needs = self._ram_needs(trial)
        plan = plan_ram(self.board, needs, self.options.arena_in_ccm)
        image_id = hashlib.sha256(trial.flash + repr(plan).encode()).digest()[:_ID_BYTES]
        linked = link_with(image_id, plan)

        elf = cache_folder("images", f"{self.board.name}-{key_of(hashlib.sha256(linked.elf).digest())}.elf")
        write_atomically(elf, linked.elf)
        functions = find_user_functions(compiled, linked.elf)
        image = Image(
            elf=elf,
            image_id=image_id,
            sha256=hashlib.sha256(linked.flash).hexdigest(),
            toolchain=str(self.toolchain),
            flags=compilation.kernel_flags,
            cmsis_nn=self.tree.version,
            dsp=self.board.chip.has_dsp and self.options.dsp,
            rounding=self.program.rounding,
            clock_hz=self.config.clock_hz,
            in_bytes=plan.in_bytes,
            class_bytes=plan.class_bytes,
            replaced=tuple(sorted(compiled.replaced & linked.symbols)),
            cached=False,
            sizes=_sizes(linked, plan, self.program.arena_bytes, needs.stack_bytes),
            arena_in_ccm=plan.arena_in_ccm,
            function_sizes=linked.functions,
            warnings=(
                *_compiler_warnings(compiled),
                *_unlinked_warnings(functions, linked),
                *_section_warnings(linked),
            ),
            user_files=_user_files(compiled, self.tree, self.options),
            user_paths=_user_paths(compiled, self.tree),
            user_functions=functions,
            inner_kernels=_inner_kernels(compiled, linked),
        )
        stored = asdict(image) | {"elf": str(elf), "image_id": image_id.hex()}
        if all(each.cacheable for each in compiled.objects):
            cache.put(self.record, stored, merged([*files, digests_of([elf])]))
        return image

    def _ram_needs(self, trial: "Linked") -> RamNeeds:
        least = LEAST_UNOPTIMIZED_STACK_BYTES if self.options.optimize == "0" else LEAST_STACK_BYTES
        return RamNeeds(
            # The batch moves the variables, which may then need more padding.
            fixed_bytes=trial.variables_bytes - 2 * WORD + max(trial.variables_alignment - WORD, 0),
            arena_bytes=trial.sections[".arena"],
            stack_bytes=max(least + self.program.stack_bytes, self.options.stack or 0),
            image_bytes=len(trial.flash),
            window_costs=self.program.window_costs,
            least_exchange=self.program.least_exchange,
        )


def _compiler_warnings(compiled: Compiled) -> list[str]:
    return [each.warnings for each in compiled.objects if each.unit.users and each.warnings]


def _unlinked_warnings(functions: Sequence[UserFunction], linked: "Linked") -> Iterator[str]:
    asked = ", ".join(sorted(name for name in linked.symbols if name.endswith("_get_buffer_size")))
    for each in (each for each in functions if not each.entries and not each.inlined):
        if each.name.endswith("_get_buffer_size"):
            instead = f" The scratch comes from: {asked}." if asked else ""
            yield f"{each.name} is never asked.{instead}"
        elif each.replaces:
            yield f"{each.name} is replaced, but this program never calls it."


def _section_warnings(linked: "Linked") -> Iterator[str]:
    for name in linked.other_code_sections:
        yield (
            f"hil's linker script has no section {name}, so its code runs from the same memory as the rest. "
            "Pass --from ram to time code in RAM."
        )


def _inner_kernels(compiled: Compiled, linked: "Linked") -> tuple[str, ...]:
    is_users = any(each.unit.users for each in compiled.program)
    called = {name for each in compiled.program for name in each.needs if is_users}
    return tuple(sorted((called | compiled.replaced) & compiled.returning_status & linked.symbols))


def _own_dependencies(compiled: Object, tree: CmsisNn) -> dict[Path, str]:
    """The digests of a user's source and of all that it includes, but for the files of hil and its tools."""
    folder = compiled.unit.source.parent
    tools = (
        Path(flag.removeprefix("-isystem")) for flag in compiled.unit.flags if flag.startswith("-isystem")
    )
    foreign = [tree.root, shipped("firmware"), cache_folder(), *tools]
    foreign = [Path(os.path.normpath(each)) for each in foreign if not folder.is_relative_to(each)]
    paths = {Path(os.path.normpath(text)): digest for text, digest in sorted(compiled.dependencies.items())}
    return {path: digest for path, digest in paths.items() if not any(map(path.is_relative_to, foreign))}


def _user_paths(compiled: Compiled, tree: CmsisNn) -> tuple[str, ...]:
    users = (each for each in compiled.objects if each.unit.users)
    return tuple(sorted({str(path) for each in users for path in _own_dependencies(each, tree)}))


def _user_files(compiled: Compiled, tree: CmsisNn, options: BuildOptions) -> dict[str, str]:
    """Returns digests by name.

    A name is relative to the source's or an -I folder, so any checkout gives it.
    """
    found: dict[str, str] = {}
    for each in (each for each in compiled.objects if each.unit.users):
        folders = (each.unit.source.parent, *options.include_dirs)
        for path, digest in _own_dependencies(each, tree).items():
            folder = next(filter(path.is_relative_to, folders), path.parent)
            name = path.relative_to(folder).as_posix()
            known = found.setdefault(name, digest)
            if known != digest:  # two folders have a file of this name
                found[name] = key_of(known, digest)
    return found


def _sizes(linked: "Linked", plan: RamPlan, arena_bytes: int, stack_bytes: int) -> Sizes:
    sections = linked.sections
    weights, quantization = sections[".weights"], sections[".quantization"]
    kernels = sections[".kernels"] + sections[".kernel_constants"]
    batch = plan.in_bytes + plan.class_bytes
    return Sizes(
        flash=len(linked.flash),
        ram=stack_bytes + linked.variables_bytes - batch + sections[".arena"],
        weights=weights,
        quantization=quantization,
        kernels=kernels,
        harness=len(linked.flash) - weights - quantization - kernels,
        arena=arena_bytes,
        stack=stack_bytes,
        spare_stack=plan.stack_bytes - stack_bytes,
        batch=batch,
    )


def _image_from(stored: dict[str, Any]) -> Image:
    typed: dict[str, Any] = {
        "elf": Path(stored["elf"]),
        "image_id": bytes.fromhex(stored["image_id"]),
        "sizes": Sizes(**stored["sizes"]),
        "cached": True,
        **{name: tuple(stored[name]) for name in ("flags", "replaced", "warnings", "user_paths")},
        "inner_kernels": tuple(stored["inner_kernels"]),
        "user_functions": tuple(
            UserFunction(**each | {"entries": tuple(each["entries"])}) for each in stored["user_functions"]
        ),
    }
    return Image(**(stored | typed))
