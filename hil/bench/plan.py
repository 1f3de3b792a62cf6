"""Decides and builds everything that each board will run, before any board is touched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from hil.bench.images import BenchImage, build_images
from hil.bench.kernels import BUILT_IN, PLAIN_C, Kernel, arguments_for, scratch_query_for
from hil.bench.options import BenchOptions
from hil.bench.results import LeftOut, Measurement
from hil.bench.shapes import Shape, suits
from hil.bench.source import KernelCase
from hil.bench.users import compile_file, find_kernels, idle_file_notes, told_apart
from hil.errors import InputError
from hil.model.codegen import KernelTarget
from hil.probe.slots import Slot
from hil.report.terminal import grouped
from hil.runner.events import Activity, Listener
from hil.toolchain.cmsis_nn import PINNED_VERSION, find_cmsis_nn, stand_in_notes


@dataclass(frozen=True)
class BenchPlan:
    slot: Slot
    images: tuple[BenchImage, ...]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...] = ()

    @property
    def blanks(self) -> list[Measurement]:
        """Each case's result before it has run, which is not a pass."""
        return [trial.blank for image in self.images for trial in image.trials]


def make_plans(slots: Sequence[Slot], options: BenchOptions, emit: Listener) -> list[BenchPlan]:
    """Plans each board. A user's code that builds only for cores with DSP is left out on the others."""
    slots = [slot.running_from(options.build.code_in) for slot in slots]
    any_dsp = any(slot.board.chip.has_dsp for slot in slots)
    planners = [_Planner(slot, options, forgiving=any_dsp and not slot.board.chip.has_dsp) for slot in slots]
    found = [planner.users_kernels() for planner in planners]
    versions = [kernel for kernels in found for kernel in kernels]
    notes = idle_file_notes(options.files, versions)
    # Which files a kernel calls into may differ between cores. The version with the most is used for all.
    everyones = [
        max(alike, key=lambda each: len(each.files)) for alike in grouped(versions, _identity).values()
    ]
    for kernel in everyones:
        if not _shapes(kernel, options):
            raise InputError(
                f"No --shape suits {kernel.name}, a {kernel.family} kernel.", "Add one that does."
            )
    built_in = _chosen_built_in(options, everyones)
    plans = []
    for planner, own in zip(planners, found, strict=True):
        emit(Activity(planner.slot, "building"))
        here = {_identity(each): each for each in own}
        users = {
            told_apart(here.get(_identity(each), each), everyones): _identity(each) in here
            for each in everyones
        }
        plans.append(replace(planner.plan(built_in, users), notes=notes))
    if not any(plan.images for plan in plans):
        reasons = dict.fromkeys(f"{each.kernel}: {each.reason}." for plan in plans for each in plan.left_out)
        raise InputError(
            "Nothing is left to time.", "\n".join(reasons) or "No --shape suits a chosen --kernel."
        )
    linked = {name for plan in plans for each in plan.images for name in each.image.function_sizes}
    return [replace(plan, notes=(*plan.notes, *stand_in_notes(linked))) for plan in plans]


def _identity(kernel: Kernel) -> tuple[Path, str]:
    return kernel.files[0], kernel.function


def _shapes(kernel: Kernel, options: BenchOptions) -> list[Shape]:
    if kernel.family == "custom":
        return [()]
    return [shape for shape in dict.fromkeys(options.shapes) if suits(shape, kernel.family)]


def _chosen_built_in(options: BenchOptions, users: Sequence[Kernel]) -> list[Kernel]:
    """Returns the chosen kernels, and the plain C kernel of each one's family, to measure the speed-up."""
    chosen = [] if options.patterns else list(BUILT_IN)
    for pattern in options.patterns:
        matches = [kernel for kernel in (*BUILT_IN, *users) if fnmatchcase(kernel.name, pattern)]
        if not matches:
            names = ", ".join(kernel.name for kernel in (*BUILT_IN, *users))
            raise InputError(f"No kernel is named {pattern!r}.", f"There are: {names}.")
        chosen += matches
    plain = {PLAIN_C.get(kernel.family) for kernel in (*chosen, *users)}
    return [kernel for kernel in BUILT_IN if kernel in chosen or kernel.name in plain]


@dataclass
class _Planner:
    slot: Slot
    options: BenchOptions
    forgiving: bool
    _unbuilt: dict[Path, str] = field(default_factory=dict)

    def users_kernels(self) -> list[Kernel]:
        objects = []
        for path in self.options.files:
            try:
                objects.append(compile_file(path, self.slot.board, self.options))
            except InputError as error:
                self._unbuilt[path] = self._excuse(error)
        return find_kernels(objects)

    def plan(self, built_in: Sequence[Kernel], users: dict[Kernel, bool]) -> BenchPlan:
        """`users` tells of each whether this board's build of its files has it."""
        parts: list[BenchImage | LeftOut] = []
        runnable = []
        for kernel in (*built_in, *users):
            if reason := self._obstacle(kernel, users.get(kernel, True)):
                if _shapes(kernel, self.options):
                    parts.append(LeftOut(self.slot, kernel.name, None, reason))
            else:
                runnable.append(kernel)
        for kernels in grouped(runnable, self._image_key).values():
            parts += self._images(kernels)
        images = tuple(part for part in parts if isinstance(part, BenchImage))
        return BenchPlan(self.slot, images, tuple(part for part in parts if isinstance(part, LeftOut)))

    @property
    def _dsp(self) -> bool:
        return self.slot.board.chip.has_dsp and self.options.build.dsp

    def _obstacle(self, kernel: Kernel, defined: bool) -> str | None:
        chip = self.slot.board.chip
        if self.options.build.arena_in_ccm and not chip.ccm_kib:
            return f"the {chip.name} has no CCM"
        if kernel.dsp == "needed" and not self._dsp:
            return (
                "--no-dsp rules out SMLAD" if chip.has_dsp else f"the Cortex-{chip.core.label} has no SMLAD"
            )
        if defined:
            return None
        reasons = (self._unbuilt[path] for path in kernel.files if path in self._unbuilt)
        return next(reasons, f"{kernel.files[0].name} does not define it for this core")

    def _image_key(self, kernel: Kernel) -> object:
        """Groups cases into images.

        A user's kernels get images of their own, so the built-in ones stay cached and in place.
        """
        if kernel.files:
            return kernel.files, kernel.family in ("conv", "depthwise")
        return self._dsp and kernel.dsp == "off"

    def _images(self, kernels: Sequence[Kernel]) -> Iterator[BenchImage | LeftOut]:
        options = self.options
        tree = find_cmsis_nn(options.build.cmsis_nn)
        asks = tree.version != PINNED_VERSION
        target = KernelTarget(tree.functions, self._dsp, rounding=options.build_rounding, asks_scratch=asks)
        cases = []
        for kernel in kernels:
            for shape in _shapes(kernel, options):
                problem = kernel.problem(shape, options.rounding)
                if (arguments := arguments_for(kernel, problem, target)) is not None:
                    query = scratch_query_for(kernel, problem, target)
                    cases.append(KernelCase(kernel, problem, arguments, query))
                else:
                    yield LeftOut(
                        self.slot, kernel.name, shape, "--kernels hil gives this layer to another kernel"
                    )
        try:
            yield from list(build_images(self.slot, cases, options))
        except InputError as error:
            if not kernels[0].files:
                raise
            reason = self._excuse(error)
            if "undefined" in reason:  # most likely what a file that did not compile would have defined
                reason = next(iter(self._unbuilt.values()), reason)
            yield from (LeftOut(self.slot, kernel.name, None, reason) for kernel in kernels)

    def _excuse(self, error: InputError) -> str:
        if not self.forgiving:
            cure = (
                error.cure and "Name the files that define what is missing too. There is no heap and no HAL."
            )
            raise InputError(error.cause, cure if "--with" in error.cure else error.cure) from error
        lines = error.cause.splitlines()
        telling = (text for text in lines[1:] if "error" in text.lower() or "undefined" in text)
        reason = next(telling, lines[0]).strip().removesuffix(".")
        return f"it does not build for the Cortex-{self.slot.board.chip.core.label}: {reason}"
