"""A bench for the terminal: each board's conditions and table, what went wrong, and the verdict last."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from hil.bench.kernels import BUILT_IN
from hil.bench.results import BenchResult, LeftOut, Measurement
from hil.bench.running import KNOWN_SEQUENCE
from hil.bench.shapes import AXES
from hil.report.terminal import STYLES, describe_clock, grouped, line, plain_table, whereabouts
from hil.report.wording import counted

_PLACES = {kernel.name: place for place, kernel in enumerate(BUILT_IN)}
_FAILURES = {"wrong": "is wrong", "fault": "faults", "stack-overflow": "overflows the stack", "hang": "hangs"}


def render(result: BenchResult) -> RenderableType:
    parts: list[RenderableType] = []
    by_slot = grouped(result.measurements, lambda each: each.slot)
    for slot in dict.fromkeys([*by_slot, *(each.slot for each in result.left_out)]):
        heading = line(f"{slot.board.name} ({whereabouts(slot)}): {slot.board.chip.name}", "bold")
        done = [each for each in by_slot.get(slot, []) if each.outcome != "not run"]
        parts += [Text(), heading]
        if done:
            parts += [*_conditions(result, done), Text(), _table(result, done)]
        parts += _left_out([each for each in result.left_out if each.slot == slot])
    notes = [*map(line, result.notes), *(line(f"Warning: {text}", "yellow") for text in result.warnings)]
    verdict = line(_verdict_line(result), f"bold {STYLES[result.verdict]}")
    return Group(*parts, *_trouble(result), *([Text(), *notes] if notes else []), Text(), verdict)


def _conditions(result: BenchResult, done: Sequence[Measurement]) -> Iterator[Text]:
    conditions, image, options = done[0].conditions, done[0].image, result.options
    assert conditions
    data = " or ".join(sorted({"CCM" if each.image.arena_in_ccm else "SRAM" for each in done}))
    weights = "RAM" if options.weights_in_ram or conditions.code_in == "ram" else "flash"
    yield line(f"  {describe_clock(conditions)}; weights in {weights}, data in {data}")
    level = f"-O{options.build.optimize}" + ("" if options.build.dsp else ", no DSP")
    yield line(f"  {image.toolchain} {level}, CMSIS-NN {image.cmsis_nn}, {options.rounding} rounding")
    if any(each.cycles for each in done):
        yield line(
            f"  counter check: {conditions.known_sequence_cycles} cycles for {KNOWN_SEQUENCE} additions"
        )


def _table(result: BenchResult, done: Sequence[Measurement]) -> RenderableType:
    rows = {each.key: _cells(result, each) for each in done}
    titles = [title for title in rows[done[0].key] if any(row[title] for row in rows.values())]
    table = plain_table()
    table.padding = 0  # so that it fits 80 columns
    table.add_column("\nkernel", overflow="fold")
    for title in titles:
        table.add_column(title, justify="right", no_wrap=True)
    order = list(AXES)
    groups = grouped(
        sorted(done, key=lambda each: order.index(each.family)), lambda each: (each.family, each.shape)
    )
    for (family, shape), alike in groups.items():
        table.add_row(line(f"{family} {'x'.join(map(str, shape))}".strip(), "bold"))
        for each in sorted(alike, key=lambda each: _PLACES.get(each.kernel, len(_PLACES))):
            name = f" {each.kernel}" + (" (unchecked)" if each.outcome == "unchecked" else "")
            table.add_row(line(name), *(rows[each.key][title] or "-" for title in titles))
    return table


def _cells(result: BenchResult, each: Measurement) -> dict[str, Text | str]:
    cycles, change = each.cycles, result.change(each)
    failure = Text(each.outcome.upper(), "red") if each.verdict == "fail" else ""
    source = "modelled" if each.slot.virtual else "measured"
    return {
        f"{source}\ncycles": f"{cycles.median:,}" if cycles else failure,
        "\nchange": Text(f"{change.percent:+.1f}%", "red" if change.regressed else "") if change else "",
        "\nspread": f"{cycles.max - cycles.min:,}" if cycles else "",
        "cold\nextra": f"{(each.cold_cycles or 0) - cycles.median:+,}" if cycles else "",
        "\ninstr.": _figure(each.instructions, ","),
        "per\nMAC": _figure(each.cycles_per_mac, ".2f"),
        "vs\nC": _figure(result.speed_up(each), ".2f", "x"),
        "vs\n0.5": _figure(each.times_smlad_limit, ".1f", "x"),
        "code\nbytes": _figure(each.code_bytes, ","),
    }


def _figure(value: float | None, form: str, unit: str = "") -> str:
    return "" if value is None else f"{value:{form}}{unit}"


def _left_out(left_out: Sequence[LeftOut]) -> Iterator[Text]:
    for reason, alike in grouped(left_out, lambda each: each.reason).items():
        names = ", ".join(
            f"{each.kernel} {list(each.shape)}" if each.shape else each.kernel for each in alike
        )
        yield line(f"Left out: {names}: {reason}.")


def _trouble(result: BenchResult) -> Iterator[Text]:
    """Describes what went wrong. A kernel that fails in one way on many shapes is shown by the first."""
    failed = [each for each in result.measurements if each.verdict == "fail"]
    for (slot, kernel, outcome), alike in grouped(
        failed, lambda each: (each.slot, each.kernel, each.outcome)
    ).items():
        shapes = ", ".join(str(list(each.shape)) for each in alike if each.shape)
        title = f"{kernel} {_FAILURES[outcome]} on {slot.board.name}"
        first = f"{list(alike[0].shape)}: " if len(alike) > 1 else ""
        yield Text()
        yield line(f"{title}: {shapes}" if shapes else title, "bold red")
        yield line(f"  {first}{alike[0].detail}")
    for each in result.measurements:
        if (change := result.change(each)) and change.regressed and each.cycles:
            cycles = f"from {change.before:,} to {each.cycles.median:,} cycles ({change.percent:+.1f}%)"
            yield line(f"Past the threshold: {each.title} on {each.slot.board.name}, {cycles}", "bold red")
    undone = [each for each in result.measurements if each.outcome == "not run" and each.detail]
    for board, text in grouped(undone, lambda each: (each.slot.board.name, each.detail)):
        yield Text()
        yield line(f"Error on {board}: {text}", "yellow")
    if result.error:
        yield line(result.error, "yellow")


def _verdict_line(result: BenchResult) -> str:
    outcomes = [each.outcome for each in result.measurements]
    counts = {
        "failed": sum(outcome in _FAILURES for outcome in outcomes),
        "slower than the threshold allows": sum(change.regressed for _, change in result.changes),
        "timed without a check": outcomes.count("unchecked"),
        "not run": outcomes.count("not run"),
    }
    parts = [f"{count} {what}" for what, count in counts.items() if count]
    if checked := len(outcomes) - outcomes.count("unchecked"):
        parts.insert(0, f"{outcomes.count('exact')} of {counted(checked, 'case')} exact")
    text = f"{result.verdict.upper()}: {', '.join(parts) or 'nothing was run'}"
    virtual = {each.slot.virtual for each in result.measurements}
    if not any(each.slot.counts_cycles for each in result.measurements) and virtual:
        return f"{text}, on virtual boards: nothing ran on silicon, and only instructions are counted."
    if virtual == {True}:
        return f"{text}, on virtual boards: nothing ran on silicon, and cycles are modelled."
    return f"{text}, some on virtual boards, with modelled cycles." if True in virtual else f"{text}."
