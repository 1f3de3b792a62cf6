"""Packing cases into as few images as a board's memory allows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hil.bench.kernels import Kernel
from hil.bench.options import BenchOptions
from hil.bench.problems import Problem
from hil.bench.results import LeftOut, Measurement
from hil.bench.shapes import macs_of
from hil.bench.source import STAGES, KernelCase, case_symbol, cases_source
from hil.bench.users import INCLUDE_BENCH, SINGLE_ROUNDING, users_source
from hil.elf.call_graph import CallGraph
from hil.elf.file import Elf
from hil.link.batch import Entry
from hil.model.codegen import Layer
from hil.model.codegen.source import scratch_query_of
from hil.probe.slots import Slot
from hil.runtime.harness import BuiltModel, HarnessRuntime, least_exchange, window_costs
from hil.runtime.runtime import cycle_budget
from hil.target.chip import KIB
from hil.toolchain.compilation import firmware_sources
from hil.toolchain.image import Image, TooLarge, build_image
from hil.toolchain.program import Program, Source

# What is likely to be needed besides constants. A wrong guess costs a second try, no more.
_OTHER_FLASH, _OTHER_RAM = 32 * KIB, 12 * KIB
_CUSTOM_MACS = 1_000_000  # which allows other code 60 million cycles per call before it counts as hung
_SOFT_FLOAT_COST = 4  # against the slowest int8 code


@dataclass(frozen=True)
class Trial:
    model: str  # its name in the firmware
    problem: Problem
    checked: bool
    kernel: Kernel
    has_assembly: bool  # of the user's, which no compiler removes
    blank: Measurement


class BenchImage(HarnessRuntime):
    """The runtime of a bench. Each kernel on each shape is one of its models."""

    times_whole_calls = False

    def __init__(self, image: Image, models: Mapping[str, BuiltModel], trials: Sequence[Trial]) -> None:
        super().__init__(image, models)
        self.trials = tuple(trials)


def build_images(
    slot: Slot, cases: Sequence[KernelCase], options: BenchOptions
) -> Iterator[BenchImage | LeftOut]:
    """Builds images for the cases. The cases must agree in their files and in their use of DSP."""
    chip = slot.board.chip
    if options.weights_in_ram:
        memory, size, other = "RAM", chip.ram_kib, _OTHER_RAM
    elif slot.board.code_in == "ram":
        memory, size, other = "RAM", chip.axi_ram_kib or chip.ram_kib, _OTHER_FLASH
    else:
        memory, size, other = "flash", chip.flash_kib, _OTHER_FLASH
    bins: list[list[KernelCase]] = []
    for case in cases:
        if (needed := _constant_bytes([case])) > size * KIB:
            reason = (
                f"its constants take {needed / KIB:,.0f} KiB, and the {chip.name} has {size} KiB of {memory}"
            )
            yield LeftOut(slot, case.kernel.name, case.problem.shape, reason)
        elif roomy := [each for each in bins if _constant_bytes([*each, case]) + other <= size * KIB]:
            roomy[0].append(case)
        else:
            bins.append([case])
    for each in bins:
        yield from _build_or_split(slot, each, options)


def _build_or_split(
    slot: Slot, cases: list[KernelCase], options: BenchOptions
) -> Iterator[BenchImage | LeftOut]:
    try:
        yield _build(slot, cases, options)
    except TooLarge as error:
        if len(cases) == 1:
            reason = f"it needs {error.needed:,} bytes of {error.memory}, and there are {error.available:,}"
            yield LeftOut(slot, cases[0].kernel.name, cases[0].problem.shape, reason)
            return
        for half in (cases[: len(cases) // 2], cases[len(cases) // 2 :]):
            yield from _build_or_split(slot, half, options)


def _build(slot: Slot, cases: Sequence[KernelCase], options: BenchOptions) -> BenchImage:
    kernel = cases[0].kernel
    models = {str(number): _model(number, case, options) for number, case in enumerate(cases)}
    single = options.rounding == "single"
    ours = [
        Source(
            path, (INCLUDE_BENCH, SINGLE_ROUNDING) if single and path.name == "dense.c" else (INCLUDE_BENCH,)
        )
        for path in (*firmware_sources("bench"), Path("cases.c"))
    ]
    convolves = kernel.family in ("conv", "depthwise")
    program = Program(
        # The user's come first: their address changes their cycles, so it must not depend on our code.
        sources=(*(users_source(path, single and not convolves) for path in kernel.files), *ours),
        generated={"cases.c": cases_source(cases, options.weights_in_ram)},
        arena_bytes=max(case.arena_bytes for case in cases),
        rounding=options.build_rounding,
        window_costs=window_costs(models, ("int8",)),
        least_exchange=least_exchange(models),
    )
    dsp = options.build.dsp and kernel.dsp != "off"
    image = build_image(slot.board, program, replace(options.build, dsp=dsp))
    if any(case.scratch_query for case in cases):
        return _build(slot, [_answered(case, number, image) for number, case in enumerate(cases)], options)
    calls = CallGraph(image.elf)
    trials = (_trial(slot, name, case, image, calls) for name, case in zip(models, cases, strict=True))
    return BenchImage(image, models, tuple(trials))


def _answered(case: KernelCase, number: int, image: Image) -> KernelCase:
    """The case with the scratch that its kernel asks for."""
    from hil.toolchain.scratch_sizes import ask_scratch_sizes  # loads an emulator

    if not case.scratch_query:
        return case
    query = scratch_query_of(case_symbol(number))
    (size,) = ask_scratch_sizes(image.elf, query, [case.kernel.name], "kernel").values()
    return case.with_scratch(size)


def _model(number: int, case: KernelCase, options: BenchOptions) -> BuiltModel:
    macs = macs_of(case.problem.shape) if case.problem.shape else _CUSTOM_MACS
    work = macs * (_SOFT_FLOAT_COST if case.kernel.signature == "float" else 1) * STAGES.count("kernel")
    budget = cycle_budget(work, 0, 0, options.build.optimize)
    entry = Entry(number, case.input_bytes, case.arena_bytes - case.status_at, budget)
    stages = tuple(Layer(0, stage, "", 0, 0, case.status_at, 0) for stage in STAGES)
    return BuiltModel(entry, stages, macs=macs)


def _trial(slot: Slot, model: str, case: KernelCase, image: Image, calls: CallGraph) -> Trial:
    kernel, shape = case.kernel, case.problem.shape
    assembly = [name for name in sorted(kernel.assembly) if calls.reaches(kernel.function, name)]
    symbols = {name: Elf(image.elf).symbol(name) for name in assembly}
    without_size = [name for name, symbol in symbols.items() if symbol and not symbol.size]
    blank = Measurement(
        slot=slot,
        kernel=kernel.name,
        family=kernel.family,
        shape=shape,
        macs=case.problem.macs if shape else _declared_macs(case, image),
        image=image,
        code_bytes=None
        if without_size
        else sum(calls.code_bytes(name) or 0 for name in case.functions) or None,
        constant_bytes=_constant_bytes([case]),
        warnings=tuple(
            f"{name} has no .size, so its code cannot be measured, and a fault in it cannot be named. "
            f"Add `.type {name}, %function` before it and `.size {name}, . - {name}` after it."
            for name in without_size
        ),
    )
    return Trial(model, case.problem, bool(shape) or "check" in kernel.helpers, kernel, bool(assembly), blank)


def _declared_macs(case: KernelCase, image: Image) -> int:
    elf = Elf(image.elf)
    symbol = elf.symbol(case.kernel.helper("macs"))
    return int.from_bytes(elf.read(symbol.address, min(symbol.size or 4, 4)), "little") if symbol else 0


def _constant_bytes(cases: Sequence[KernelCase]) -> int:
    arrays = {name: array for case in cases for name, array in case.arrays.items()}
    return sum(array.values.nbytes for array in arrays.values())
