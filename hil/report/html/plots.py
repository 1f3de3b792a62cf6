"""The geometry of a trend's plot. The template draws it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hil.report.records import LEAST_SPAN, Point, Trend

_WIDTH, _HEIGHT = 300, 98
_FLOOR = 84  # the dates go below it
_DIGIT_WIDTH = 6.4
_MARGIN = 7  # room for a marker at the edge
_LIMIT_IN_SIGHT = 1.3  # a limit further above the values would flatten them

_Spot = tuple[float, float]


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
    """`columns` counts the nights from 0, by their IDs."""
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
    """Leaves out the inside of each flat stretch, which is most of a year."""
    heights = [of(point) for point in points]
    last = len(points) - 1
    return [
        (points[at], height)
        for at, height in enumerate(heights)
        if at in (0, last) or not heights[at - 1] == height == heights[at + 1]
    ]
