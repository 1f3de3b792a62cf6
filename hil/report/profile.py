"""A profile for the terminal: one table per model, with one row per layer and the builds side by side."""

from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hil.report.fields import FUNCTION_ROWS, REMAINDER
from hil.report.terminal import closing_lines, describe_clock, grouped, line, plain_table, whereabouts
from hil.report.wording import counted
from hil.runner.results import Result, Run
from hil.runtime.session import LayerCycles
from hil.toolchain.image import Image

_BAR_WIDTH = 12
# Of the first two columns and of a build's: with shares and cycles per MAC, and with cycles alone.
_ROOMY_WIDTHS, _TIGHT_WIDTHS = (42, 19), (42, 9)


def render(result: Result, width: int) -> RenderableType:
    by_board = grouped([run for run in result.runs if run.conditions], lambda run: run.slot)
    started = [run for runs in by_board.values() for run in runs]
    builds = grouped(started, lambda run: (run.slot, run.variant))
    marks = dict(zip(builds, map(_mark, range(len(builds))), strict=True))
    parts: list[RenderableType] = [line(f"Suite {result.suite}, against {result.reference}"), Text()]
    for key, runs in builds.items():
        parts += _build_lines(f"{marks[key]}  " if len(builds) > 1 else "", runs)
    for model, runs in grouped([run for run in started if _timed(run)], lambda run: run.model).items():
        # A float run has the same layers, and input quantization besides.
        shown = {
            marks[key]: max(alike, key=lambda run: run.input == "float")
            for key, alike in grouped(runs, lambda run: (run.slot, run.variant)).items()
        }
        first = next(iter(shown.values()))
        parts += [Text(), line(f"Model {model}: medians of {counted(first.done, 'window')}", "bold")]
        if all(run.layers[0].op in FUNCTION_ROWS for run in shown.values()):
            parts += [_function_table(mark if len(builds) > 1 else "", run) for mark, run in shown.items()]
        else:
            parts += [_single_table(first)] if len(builds) == 1 else _comparisons(shown, width)
    return Group(*parts, *closing_lines(result))


def _mark(number: int) -> str:
    lap, letter = divmod(number, len(ascii_uppercase))
    return f"{ascii_uppercase[letter]}{lap or ''}"


def _build_lines(mark: str, runs: Sequence[Run]) -> Iterator[Text]:
    run = runs[0]
    image, slot = run.build, run.slot
    assert run.conditions
    title = f"{mark}{slot.board.name} ({whereabouts(slot)})"
    if run.variant:
        title += f": {run.variant}"
    indent = " " * max(len(mark), 2)
    failed = any(each.verdict == "fail" for each in runs)
    yield line(f"{title}: FAILED", "bold red") if failed else line(title, "bold")
    if not isinstance(image, Image):
        yield line(f"{indent}{describe_clock(run.conditions)}; {image.function} of {image.elf.name}")
        return
    level = next(flag for flag in image.flags if flag.startswith("-O"))
    yield line(f"{indent}{describe_clock(run.conditions)}, {'with' if image.dsp else 'no'} DSP")
    replaced = f", your {', '.join(image.replaced)}" if image.replaced else ""
    yield line(f"{indent}{image.toolchain} {level}, CMSIS-NN {image.cmsis_nn}{replaced}")


def _function_table(mark: str, run: Run) -> Table:
    """Each board gets its own, since the order of the functions differs."""
    table, rows = _table(), _timed(run)
    is_sampled = rows[0].op != FUNCTION_ROWS[0]
    table.add_column(f"{mark}\nfunction, without its calls", overflow="fold")
    table.add_column(
        f"{_source(run)}\ncycles{', sampled' if is_sampled else ''}", justify="right", no_wrap=True
    )
    table.add_column("\nshare", justify="right", no_wrap=True)
    table.add_column(width=_BAR_WIDTH)
    for row in rows:
        cycles, _, share = _figures(row.cycles, 0, _whole(run))
        table.add_row(line(row.kernel), cycles, share, _bar(row, rows[0].cycles, _BAR_WIDTH))
    table.add_row("remainder", _remainder(run))
    table.add_row("timed as a whole", f"{_whole(run):,}", "100%", _time(run), style="bold")
    return table


def _single_table(run: Run) -> Table:
    table = _table()
    table.add_column("\nlayer, kernel", overflow="fold")
    for title in ("\nMACs", f"{_source(run)}\ncycles", "per\nMAC", "\nshare"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column(width=_BAR_WIDTH)
    whole, longest = _whole(run), max(layer.cycles for layer in _timed(run))
    for layer in _timed(run):
        figures = _figures(layer.cycles, layer.macs, whole)
        table.add_row(_name([layer]), _count(layer.macs), *figures, _bar(layer, longest, _BAR_WIDTH))
    macs, total = _sums(run)
    table.add_row("sum of the rows", _count(macs), *_figures(total, macs, whole), style="bold")
    table.add_row("remainder", "", _remainder(run))
    table.add_row("timed as a whole", _count(macs), *_figures(whole, macs, whole), _time(run), style="bold")
    return table


def _comparisons(runs: Mapping[str, Run], width: int) -> Iterator[RenderableType]:
    """Yields the tables. A narrow terminal gets the cycles alone, in more tables if needed."""
    roomy = _ROOMY_WIDTHS[0] + len(runs) * _ROOMY_WIDTHS[1] <= width
    names, column = _ROOMY_WIDTHS if roomy else _TIGHT_WIDTHS
    marks, most = list(runs), max((width - names) // column, 1)
    for start in range(0, len(marks), most):
        if start:
            yield Text()
        yield _comparison(runs, marks[start : start + most], roomy)


def _comparison(everyone: Mapping[str, Run], marks: Sequence[str], roomy: bool) -> Table:
    runs = [everyone[mark] for mark in marks]
    table = _table()
    table.add_column("\n\nlayer, kernel", overflow="fold")
    table.add_column("\n\nMACs", justify="right", no_wrap=True)
    figures = "cycles   /MAC    %" if roomy else "  cycles"
    for mark, run in zip(marks, runs, strict=True):
        table.add_column(f"{mark}\n{_source(run)}\n{figures}", justify="right", no_wrap=True)
    longest = max(layer.cycles for run in everyone.values() for layer in _timed(run))

    def cell(run: Run, cycles: int, macs: int) -> str:
        count, per_mac, share = _figures(cycles, macs, _whole(run))
        return f"{count} {per_mac:>6} {share:>4}" if roomy else count

    placed = [dict(_positions(run)) for run in runs]
    for position in sorted({position for layers in placed for position in layers}):
        layers = [each.get(position) for each in placed]
        cells = (
            Group(cell(run, layer.cycles, layer.macs), _bar(layer, longest, len(figures))) if layer else "-"
            for run, layer in zip(runs, layers, strict=True)
        )
        present = [layer for layer in layers if layer]
        table.add_row(_name(present), _count(present[0].macs), *cells)
    macs = _sums(runs[0])[0]
    sums, wholes = (
        [cell(run, _sums(run)[1], macs) for run in runs],
        [cell(run, _whole(run), macs) for run in runs],
    )
    table.add_row("sum of the rows", _count(macs), *sums, style="bold")
    # The dashes line the remainder up with the cycles; rich drops trailing spaces.
    table.add_row(
        "remainder",
        "",
        *(f"{_remainder(run)} {'-':>6} {'-':>4}" if roomy else _remainder(run) for run in runs),
    )
    table.add_row("timed as a whole", _count(macs), *wholes, style="bold")
    table.add_row("time", "", *map(_time, runs))
    first_mark, first = next(iter(everyone.items()))
    table.add_row(f"cycles against {first_mark}", "", *(_ratio(run, first) for run in runs))
    return table


def _ratio(run: Run, first: Run) -> str:
    """Compares two builds, unless only one has modelled cycles or only one includes input quantization."""
    alike = (_source(run), run.input) == (_source(first), first.input)
    return f"{_whole(run) / max(_whole(first), 1):.2f}x" if alike else "-"


def _whole(run: Run) -> int:
    assert run.cycles
    return run.cycles.median


def _timed(run: Run) -> list[LayerCycles]:
    return [layer for layer in run.layers if layer.op != REMAINDER]


def _remainder(run: Run) -> str:
    """Returns the whole minus the rows. It is negative if timing a layer costs more than calling it."""
    return f"{_whole(run) - _sums(run)[1]:+,}"


def _positions(run: Run) -> Iterator[tuple[int, LayerCycles]]:
    """Orders the rows. Input quantization comes before the first layer, whether or not every build has it."""
    return enumerate(_timed(run), -1 if run.layers[0].operator is None else 0)


def _table() -> Table:
    table = plain_table()
    table.collapse_padding = False
    table.padding = 0
    return table


def _name(layers: Sequence[LayerCycles]) -> Text:
    first = layers[0]
    title = first.op if first.operator is None else f"{first.operator} {first.op}"
    kernels = "".join(f"\n {kernel}" for kernel in dict.fromkeys(layer.kernel for layer in layers))
    return Text.assemble(title, (kernels, "dim"))


def _sums(run: Run) -> tuple[int, int]:
    return sum(layer.macs for layer in _timed(run)), sum(layer.cycles for layer in _timed(run))


def _figures(cycles: int, macs: int, whole: int) -> tuple[str, str, str]:
    return f"{cycles:,}", f"{cycles / macs:.2f}" if macs else "-", f"{cycles / max(whole, 1):.0%}"


def _count(macs: int) -> str:
    return f"{macs:,}" if macs else "-"


def _source(run: Run) -> str:
    return "modelled" if run.slot.virtual else "measured"


def _time(run: Run) -> str:
    assert run.conditions
    if not run.conditions.clock_hz:
        return "-"
    microseconds = _whole(run) / run.conditions.clock_hz * 1e6
    return f"{microseconds:.1f} µs" if microseconds < 1000 else f"{microseconds / 1000:.4g} ms"


def _bar(layer: LayerCycles, longest: int, width: int) -> RenderableType:
    return ProgressBar(max(longest, 1), layer.cycles, width, complete_style="cyan", finished_style="cyan")
