"""The history for the terminal, and as JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from rich.console import Group, RenderableType
from rich.text import Text

from hil.rack.history.history import Accepted
from hil.report.comparison import source_of
from hil.report.records import LEAST_SPAN, NightRecord, Trend, trends_by_job
from hil.report.wording import change, counted, printable

FORMAT = 1
_STYLES = {"pass": "green", "fail": "red", "error": "yellow"}
_SPARK_WIDTH = 15
_BLOCKS, _PLAIN_BLOCKS = "▁▂▃▄▅▆▇█", "_.-=*#"

_Row = tuple[Sequence[str], str]  # its cells, and its style


def history_json(nights: Sequence[NightRecord], trends: Sequence[Trend]) -> str:
    """Serializes the history. Scripts rely on these names: add to them, and never rename one."""
    series = [
        {
            **{name: value or None for name, value in asdict(trend.subject).items()},
            "source": source_of(trend.subject.basis) or None,
            "baseline": trend.baseline,
            "points": [vars(point) for point in trend.points],
        }
        for trend in trends
    ]
    listed = [
        vars(night) | {"started": night.started.isoformat(), "ended": night.ended and night.ended.isoformat()}
        for night in nights
    ]
    return json.dumps({"format": FORMAT, "nights": listed, "series": series})


def render_trends(nights: Sequence[NightRecord], trends: Sequence[Trend], *, plain: bool) -> RenderableType:
    last = nights[-1]
    verdicts = Counter(night.verdict for night in nights)
    parts = [
        Text(
            f"{last.rack_file}: {counted(len(nights), 'night')} since {nights[0].started.date()}, "
            f"{verdicts['fail']} failed, {verdicts['error']} with no verdict"
        ),
        Text(f"Night {last.id}, {last.when}, {last.revision}: {last.outcome}", _STYLES[last.verdict]),
    ]
    for (job, board), of_job in trends_by_job(trends).items():
        rows = _trend_rows(of_job, last, _PLAIN_BLOCKS if plain else _BLOCKS)
        parts += [Text(), Text(f"{job} on {board}", "bold"), *_aligned(list(rows), "<>>><<")]
    if not trends:
        parts += [Text(), Text("There is no metric to show for these nights.")]
    return Group(*parts)


def _trend_rows(trends: Sequence[Trend], last: NightRecord, blocks: str) -> Iterator[_Row]:
    yield ("", "latest", "baseline", "change", "trend", "largest step"), "dim"
    for unit in dict.fromkeys(trend.subject.unit for trend in trends):
        yield (f"  {unit}",), "italic"
        for trend in (each for each in trends if each.subject.unit == unit):
            now, step = trend.points[-1], trend.largest_step
            notes = [f"{change(step[1].value, step[0].value)}, night {step[1].night}"] if step else []
            if now.night != last.id:
                notes.append(f"last seen in night {now.night}")
            over = now.over and now.baseline == trend.baseline
            cells = (
                f"  {'!' if over else ' '} {trend.subject.name}",
                f"{now.value:,}",
                "none" if trend.baseline is None else f"{trend.baseline:,}",
                change(now.value, trend.baseline),
                sparkline([point.value for point in trend.points], blocks),
                "; ".join(notes),
            )
            yield cells, "red" if over else ""


def sparkline(values: Sequence[int], blocks: str = _BLOCKS) -> str:
    """Draws the values. Where several nights share a column it shows the highest, so no spike is lost."""
    width, low = min(len(values), _SPARK_WIDTH), min(values)
    span = max(max(values) - low, low * LEAST_SPAN, 1)
    columns = (values[len(values) * at // width : len(values) * (at + 1) // width] for at in range(width))
    return "".join(blocks[round((max(column) - low) / span * (len(blocks) - 1))] for column in columns)


def render_nights(
    nights: Sequence[NightRecord], verdict_counts: Mapping[int, Counter[str]]
) -> RenderableType:
    rows: list[_Row] = [(("night", "started", "commit", "pass", "fail", "error", "verdict"), "dim")]
    for night in nights:
        counts = (str(verdict_counts[night.id][verdict]) for verdict in _STYLES)
        style = "" if night.verdict == "pass" else _STYLES[night.verdict]
        rows.append(((str(night.id), night.when, night.revision, *counts, night.outcome), style))
    return Group(Text(nights[-1].rack_file), *_aligned(rows, "><<>>><"))


def render_accepted(night: NightRecord, accepted: Sequence[Accepted]) -> RenderableType:
    moved = [each for each in accepted if each.before != each.after]
    lines = [
        f"{each.subject.job} on {each.subject.board}, {each.subject.name}: "
        + (f"from {each.before:,} to " if each.before else "")
        + f"{each.after:,} {each.subject.unit}"
        + (f" ({change(each.after, each.before)})" if each.before else "")
        for each in moved
    ]
    lines.append(
        f"Night {night.id} of {night.rack_file} ({night.when}, {night.revision}) is now the baseline of "
        f"{counted(len(accepted), 'metric')}, of which {len(moved)} moved."
    )
    return Group(*map(Text, lines))


def _aligned(rows: Sequence[_Row], sides: str) -> Iterator[Text]:
    """Aligns rows in columns; a row of one cell is a heading.

    rich's Table takes over a second for a large rack.
    """
    widths = [max(map(len, column)) for column in zip(*(c for c, _ in rows if len(c) > 1), strict=True)]
    for cells, style in rows:
        padded = (f"{cell:{side}{width}}" for cell, side, width in zip(cells, sides, widths, strict=False))
        yield Text(printable("  ".join(padded).rstrip()), style)
