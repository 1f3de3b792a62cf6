"""Arranging results the way the page shows them: its text, its grid and the geometry of its plots."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from hil.report.comparison import SETTINGS, describe_setting, settings_of
from hil.report.fields import Fields, size_parts
from hil.report.records import LEAST_SPAN, NightRecord, Point, SlotHealth, Trend, Verdict
from hil.report.wording import change, counted, megahertz

# The dimensions of a plot.
_WIDTH, _HEIGHT = 300, 98
_FLOOR = 84  # the dates go below it
_DIGIT_WIDTH = 6.4
_MARGIN = 7  # room for a marker at the edge
_LIMIT_IN_SIGHT = 1.3  # a limit further above the values would flatten them

_Spot = tuple[float, float]
Numbered = tuple[int, Fields]  # anchors are made of the number, never of a user's name


def headline(verdicts: Sequence[Verdict], noun: str, jobs: Sequence[Fields]) -> str:
    found, total = Counter(verdicts), counted(len(verdicts), noun)
    failed, broken = found["fail"], found["error"]
    if failed:
        return f"{failed} of {total} failed" + (f", and {broken} had no verdict." if broken else ".")
    if broken:
        return f"{broken} of {total} had no verdict."
    if not verdicts:
        return f"No {noun} was done."
    windows = sum(run.exact for job in jobs for run in job.runs)
    return f"{total} passed, with {windows:,} of {counted(windows, 'window')} exact."


def warnings(jobs: Sequence[Fields]) -> list[str]:
    return [f"{job.job} on {job.board}: {text}" for job in jobs for text in job.warnings]


def is_virtual(job: Fields) -> bool:
    return any(run.virtual for run in job.runs)


def caveats(jobs: Sequence[Fields], slots: Sequence[SlotHealth]) -> Iterator[str]:
    """Yields the warnings that are shown beside the verdict."""
    if virtual := sum(map(is_virtual, jobs)):
        if all(is_virtual(job) for job in jobs if job.runs):
            yield "All boards were virtual: nothing ran on silicon, and cycles are modelled."
        else:
            yield f"{virtual} of {len(jobs)} results are from virtual boards, with modelled cycles."
    if count := sum(len(_unchecked(job)) for job in jobs):
        yield f"{counted(count, 'gate')} could not be checked in full."
    if count := sum(slot.state == "quarantined" for slot in slots):
        yield f"{count} of {counted(len(slots), 'slot')} in quarantine."


def _unchecked(job: Fields) -> list[Fields]:
    """Returns the gates that were not applied in full, of a job whose outputs were exact."""
    return [
        gate for gate in job.gates if gate.state in ("unchecked", "no baseline") and job.outputs == "pass"
    ]


@dataclass(frozen=True)
class Grid:
    row_title: str
    rows: list[str]
    columns: list[str]
    cells: dict[tuple[str, str], list[Numbered]]  # by row and column


def grid(jobs: Sequence[Fields]) -> Grid:
    """Arranges the jobs in a grid.

    Its longer side is vertical, so that no failure is beyond the right edge.
    """
    names, boards = sorted({job.job for job in jobs}), sorted({job.board for job in jobs})
    by_board = len(boards) >= len(names)
    cells: dict[tuple[str, str], list[Numbered]] = {}
    for number, job in enumerate(jobs):
        cells.setdefault((job.board, job.job) if by_board else (job.job, job.board), []).append((number, job))
    return Grid("Board", boards, names, cells) if by_board else Grid("Job", names, boards, cells)


def cell_text(job: Fields) -> str:
    """A few words for the job's cell."""
    causes = [run.diagnosis.cause if run.diagnosis else "mismatch" for run in job.runs if run.failure]
    causes += [f"{gate.measure} gate" for gate in job.gates if gate.state == "tripped"]
    if causes:
        return ", ".join(dict.fromkeys(causes))
    if job.verdict == "error":
        return "no verdict"
    unchecked = f", {counted(len(_unchecked(job)), 'gate')} unchecked" if _unchecked(job) else ""
    return f"{sum(run.exact for run in job.runs):,} exact{unchecked}"


def troubled(jobs: Sequence[Fields]) -> list[Numbered]:
    """Failures, then errors."""
    return [
        (at, job) for verdict in ("fail", "error") for at, job in enumerate(jobs) if job.verdict == verdict
    ]


def failures(job: Fields) -> Iterator[tuple[str, Fields]]:
    """Yields a title and a run for each way in which runs failed."""
    alike: dict[str, list[Fields]] = {}
    for run in job.runs:
        if run.failure:
            alike.setdefault(repr((run.model, run.failure, run.diagnosis)), []).append(run)
    for runs in alike.values():
        forms, links = (" and ".join(dict.fromkeys(run[key] for run in runs)) for key in ("input", "link"))
        yield f"Model {runs[0].model} ({forms}, over {links})", runs[0]


def labelled_runs(job: Fields) -> Iterator[tuple[str, Fields]]:
    """Yields a title and a run for each model with labels: an exact run, or else one that finished."""
    finished = [run for run in job.runs if run.recall and run.done == run.windows]
    for model in dict.fromkeys(run.model for run in finished):
        run = min((run for run in finished if run.model == model), key=lambda run: run.verdict != "pass")
        failed = "" if run.verdict == "pass" else f", in its failed run ({run.input} over {run.link})"
        yield f"model {model}{failed}", run


def errors(job: Fields) -> list[str]:
    found = [*dict.fromkeys(text for text in (job.error, *(run.error for run in job.runs)) if text)]
    return found or (["It did not finish."] if job.outputs == "error" else [])


def slot_nights(
    name: str, nights: Sequence[NightRecord], slots: Mapping[int, Sequence[SlotHealth]]
) -> Iterator[tuple[NightRecord, str]]:
    for night in nights:
        if night.id in slots:
            found = [slot for slot in slots[night.id] if slot.name == name]
            yield night, slot_state(found[0]) if found else "unknown"


def slot_state(slot: SlotHealth) -> str:
    return "flaky" if slot.failures and slot.state != "quarantined" else slot.state


def columns(nights: Sequence[NightRecord]) -> dict[int, int]:
    return {night.id: at for at, night in enumerate(nights)}


def drift(trends: Sequence[Trend]) -> str:
    """Names the metric that is furthest from its baseline. It is shown while the plots are collapsed."""
    compared = [
        (trend.subject, now.value, now.baseline) for trend in trends if (now := trend.points[-1]).baseline
    ]
    if not compared:
        return "no baseline"
    subject, value, baseline = max(compared, key=lambda each: abs(each[1] / each[2] - 1))
    if value == baseline:
        return "at the baseline"
    return f"{subject.name}: {change(value, baseline)} in {subject.unit}"


def provenance(job: Fields) -> dict[str, str | None]:
    """Lists the tools and settings that made the job's results, with readable names."""
    facts = {"suite": job.suite, "reference": job.reference}
    if not job.runs:
        return facts
    run, build = max(job.runs, key=lambda run: bool(run.conditions)), job.build
    facts |= {"probe": run.probe, "chip": run.chip}
    if chip := run.conditions:
        facts["chip"] = f"{run.chip}, ID {chip.dev_id:#05x}, revision {chip.rev_id:#06x}, UID {chip.uid}"
        facts["clock"] = (
            f"{megahertz(chip.clock_hz)} ({'external' if chip.external_clock else 'internal'} source), "
            f"{counted(chip.wait_states, 'wait state')}, prefetch {'on' if chip.prefetch else 'off'}, "
            f"caches {'on' if chip.caches else 'off'}"
        )
        facts["code in"] = "RAM" if chip.code_in == "ram" else "flash"
    if build.function:
        facts |= {"image": PurePath(build.elf).name, "function": build.function}
    return facts | {
        "flash": _size(build, "flash"),
        "RAM": _size(build, "ram"),
        **{SETTINGS[name]: describe_setting(name, value) for name, value in settings_of(build).items()},
        "your files": ", ".join(
            f"{name} ({digest[:8]})" for name, digest in (build.user_files or {}).items()
        ),
        "flags": " ".join(build.flags or ()),
        "image SHA-256": build.sha256,
    }


def _size(build: Fields, measure: str) -> str:
    total = f"{build[f'{measure}_bytes']:,} bytes"
    parts = ", ".join(f"{name} {size:,}" for name, size in size_parts(build, measure).items())
    return f"{total}: {parts}" if parts else total


@dataclass(frozen=True)
class Plot:
    """Lines are SVG paths."""

    values: str
    baseline: str
    limit: str
    over: str  # a cross on each night that went past its limit
    last: _Spot
    ticks: list[tuple[int, float]]  # the lowest and highest value, and how far down each lies
    left: int  # the ticks go to the left of it
    floor: int = _FLOOR
    width: int = _WIDTH
    height: int = _HEIGHT


def plot(trend: Trend, columns: Mapping[int, int]) -> Plot:
    """Computes the geometry of a trend's plot. `columns` counts the nights from 0, by their IDs."""
    points = trend.points
    heights = [point.value for point in points] + [point.baseline for point in points if point.baseline]
    in_sight = max(heights) * _LIMIT_IN_SIGHT
    heights += [point.limit for point in points if point.limit and point.limit <= in_sight]
    low, high = min(heights), max(heights)
    middle = (low + high) / 2
    span = max(high - low, middle * LEAST_SPAN, 1)
    left = round(len(f"{high:,}") * _DIGIT_WIDTH) + _MARGIN
    pitch = (_WIDTH - left - 2 * _MARGIN) / max(len(columns) - 1, 1)

    def spot(night: int, value: int) -> _Spot:
        x = _WIDTH - _MARGIN - (len(columns) - 1 - columns[night]) * pitch
        return round(x, 1), round(_FLOOR / 2 - (value - middle) / span * (_FLOOR - 2 * _MARGIN), 1)

    def level(of: Callable[[Point], int | None]) -> str:
        """A level holds from the night that it was set until the next."""
        path, before = "", None
        for point, height in _turns(points, of):
            if height is None or height > in_sight:
                before = None
                continue
            x, y = spot(point.night, height)
            path += f"H{x:g}V{y:g}" if before is not None else f"M{max(x - pitch, left):.0f} {y:g}H{x:g}"
            before = height
        return path

    values = [spot(point.night, point.value) for point, _ in _turns(points, lambda point: point.value)]
    crosses = (spot(point.night, point.value) for point in points if point.over)
    labelled = (low, high) if high - low > span / 4 else (points[-1].value,)  # two would overlap
    return Plot(
        values="M" + " ".join(f"{x:g},{y:g}" for x, y in values),
        baseline=level(lambda point: point.baseline),
        limit=level(lambda point: point.limit),
        over="".join(f"M{x - 3:g} {y - 3:g}l6 6m0-6l-6 6" for x, y in crosses),
        last=values[-1],
        ticks=[(value, spot(points[0].night, value)[1]) for value in labelled],
        left=left,
    )


def _turns(points: Sequence[Point], of: Callable[[Point], int | None]) -> list[tuple[Point, int | None]]:
    """Keeps only the ends of each flat stretch. That removes most points of a year."""
    heights = [of(point) for point in points]
    last = len(points) - 1
    return [
        (points[at], height)
        for at, height in enumerate(heights)
        if at in (0, last) or not heights[at - 1] == height == heights[at + 1]
    ]
