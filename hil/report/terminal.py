"""A result for the terminal: what made it, one table, what went wrong, and the verdict last."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from hil.probe.slots import Slot
from hil.report.wording import (
    counted,
    failure_lines,
    failure_summary,
    lowest_recall,
    printable,
    recall_text,
    verdict_line,
)
from hil.runner.results import Result, Run
from hil.runtime.runtime import OwnBuild
from hil.runtime.session import Conditions

STYLES = {"pass": "green", "fail": "red", "error": "yellow"}
_MOST_CLASSES_SHOWN = 12

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


def line(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def plain_table() -> Table:
    return Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0)
    )


def render(result: Result) -> RenderableType:
    models = {run.model for run in result.runs}
    lone = f", model {models.pop()}" if len(models) == 1 and models != {result.suite} else ""
    parts: list[RenderableType] = [line(f"Suite {result.suite}{lone}, against {result.reference}")]
    for runs in grouped(result.runs, lambda run: run.slot).values():
        parts += [Text(), *board_lines(runs)]
    if any(run.done for run in result.runs):
        parts += [Text(), _table(result.runs), *_accuracy_by_class(result.runs)]
    return Group(*parts, *closing_lines(result))


def closing_lines(result: Result) -> Iterator[Text]:
    yield from failures(result.runs)
    yield from _rig_errors(result.runs)
    if result.notes or result.warnings:
        yield Text()
    yield from map(line, result.notes)
    yield from (line(f"Warning: {text}", "yellow") for text in result.warnings)
    yield Text()
    yield line(verdict_line(result), f"bold {STYLES[result.verdict]}")


def describe_clock(conditions: Conditions) -> str:
    clock = f"{conditions.clock_hz / 1e6:g} MHz" if conditions.clock_hz else "an unknown clock"
    if conditions.code_in == "ram":
        return f"{clock}, from RAM"
    if not conditions.clock_hz:  # and so are the flash settings
        return clock
    helpers = [name for name in ("prefetch", "caches") if getattr(conditions, name)]
    flash = f"{' and '.join(helpers)} on" if helpers else "no prefetch or cache"
    return f"{clock}, {counted(conditions.wait_states, 'wait state')}, {flash}"


def whereabouts(slot: Slot) -> str:
    return "virtual" if slot.virtual and "?" not in slot.probe_id else f"probe {slot.probe_id}"


def board_lines(runs: Sequence[Run]) -> Iterator[Text]:
    """Describes the board and the build that made one board's results."""
    slot, build = runs[0].slot, runs[0].build
    known = [run.conditions for run in runs if run.conditions]
    chip = f": {slot.board.chip.name} at {describe_clock(known[0])}" if known else ""
    yield Text.assemble((slot.board.name, "bold"), printable(f" ({whereabouts(slot)}){chip}"))
    if isinstance(build, OwnBuild):
        start = f", run to {build.run_to}" if build.run_to else ""
        yield line(
            f"  {build.function} of {build.elf.name}{start}: "
            f"flash {build.flash_bytes:,} B, RAM {build.ram_bytes:,} B"
        )
        return
    sizes = build.sizes
    replaced = f", your {', '.join(build.replaced)}" if build.replaced else ""
    if build.kernels == "hil":
        replaced += ", hil's kernels"
    elif build.dense == "smlad":
        replaced += ", fc-smlad"
    yield line(
        f"  {build.toolchain}, CMSIS-NN {build.cmsis_nn}{replaced}, "
        f"{'with' if build.dsp else 'no'} DSP, rounding {build.rounding}"
    )
    place = "image in RAM" if slot.board.code_in == "ram" else "flash"
    yield line(
        f"  {place} {sizes.flash:,} B: weights {sizes.weights:,}, quantization {sizes.quantization:,}, "
        f"kernels {sizes.kernels:,}, harness {sizes.harness:,}"
    )
    used = max((run.stack_used or 0 for run in runs), default=0)
    stack = f"stack {sizes.stack:,}" + (f" ({used:,} used)" if used else "")
    rest = sizes.ram - sizes.arena - sizes.stack
    yield line(f"  RAM {sizes.ram:,} B: arena {sizes.arena:,}, {stack}, harness and variables {rest:,}")
    if retries := sum(run.traffic.retries for run in runs):
        yield line(f"  {retries:,} {'retry' if retries == 1 else 'retries'} on its links", "yellow")


def _table(runs: Sequence[Run]) -> Table:
    sources = {"modelled" if run.slot.virtual else "measured" for run in runs}
    labelled = any(run.correct is not None for run in runs)
    table = plain_table()
    # A single model's name can be long, and is above the table already.
    width = max(len(run.model) for run in runs) if len({run.model for run in runs}) > 1 else 0
    table.add_column(f"\n{'model ' if width else ''}input link", overflow="fold")
    source = sources.pop() if len(sources) == 1 else ""
    titles = ["\nexact", "same\nclass", *(["\naccuracy"] if labelled else [])]
    timed = any(run.slot.counts_cycles for run in runs)
    if timed:
        titles += [f"{source} cycles\nmin/median/max".lstrip(), "of which\nquantize", "median\nµs"]
    else:
        titles.append("median\ninstructions")
    for title in titles:
        table.add_column(title, justify="right", overflow="fold")
    for slot, of_slot in grouped(runs, lambda run: run.slot).items():
        in_ram = any(run.conditions and run.conditions.code_in == "ram" for run in of_slot)
        table.add_row(Text.assemble(line(slot.board.name, "bold"), " (RAM)" if in_ram else ""))
        for run in sorted(of_slot, key=lambda run: (run.model, run.input != "int8", run.link)):
            accuracy = f"{run.correct / run.done:.1%}" if run.correct is not None else "-"
            table.add_row(
                line((f" {run.model:{width}}" if width else "") + f" {run.input:5} {run.link}"),
                Text(f"{run.exact}/{run.windows}", STYLES[run.verdict]),
                str(run.same_class),
                *([accuracy] if labelled else []),
                *(_cycle_cells(run) if timed else [str(run.instructions or "-")]),
            )
    return table


def _accuracy_by_class(runs: Sequence[Run]) -> Iterator[RenderableType]:
    """Once for each model, since all exact runs agree. Without one, the first that finished is named."""
    finished = [run for run in runs if run.done == run.windows]
    for alike in grouped(finished, lambda run: run.model).values():
        run = min(alike, key=lambda run: run.verdict != "pass")
        if not (run.confusion and run.recall):
            continue
        whose = f"model {run.model}" if run.verdict == "pass" else run.title
        yield Text()
        if len(run.confusion) > _MOST_CLASSES_SHOWN:
            yield line(f"Lowest recall of {whose}: {lowest_recall(run.recall)}. --json has every class.")
            continue
        yield line(f"Classes of {whose}: labels down, the board's classes across")
        table = plain_table()
        for title in ("label", *map(str, range(len(run.confusion))), "recall"):
            table.add_column(title, justify="right", overflow="fold")
        for label, row in enumerate(run.confusion):
            table.add_row(str(label), *map(str, row), recall_text(run.recall[label]))
        yield table


def _cycle_cells(run: Run) -> tuple[str, str, str]:
    if run.instructions and not run.slot.counts_cycles:
        return f"{run.instructions} instr.", "-", "-"
    if run.cycles is None or run.conditions is None:
        return "-", "-", "-"
    return (
        f"{run.cycles.min}/{run.cycles.median}/{run.cycles.max}",
        str(run.quantize_cycles.median) if run.quantize_cycles else "-",
        f"{run.cycles.median / run.conditions.clock_hz * 1e6:.1f}" if run.conditions.clock_hz else "-",
    )


def failures(runs: Sequence[Run]) -> Iterator[Text]:
    """Describes the failures, once for all runs that failed in the same way."""
    failed = [run for run in runs if run.verdict == "fail"]
    groups = grouped(failed, lambda run: (run.model, failure_summary(run), tuple(failure_lines(run))))
    for (model, summary, lines), alike in groups.items():
        boards, forms, links = (
            " and ".join(dict.fromkeys(values))
            for values in zip(*((run.slot.board.name, run.input, run.link) for run in alike), strict=True)
        )
        yield Text()
        yield line(f"Model {model} on {boards} ({forms}, over {links}): {summary}", "bold red")
        yield from (line(f"  {text}") for text in lines)


def _rig_errors(runs: Sequence[Run]) -> Iterator[Text]:
    broken = grouped([run for run in runs if run.rig_error], lambda run: (run.slot.board.name, run.rig_error))
    for board, text in broken:
        yield Text()
        yield line(f"Error on {board}: {text}", "yellow")
