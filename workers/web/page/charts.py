"""The geometry of a chart, in percent of its box, so that one drawing fits every screen."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workers.web.page.wording import moment

Tick = tuple[float, str]


class Unit(NamedTuple):
    show: Callable[[float], str]
    base: int = 1000  # axes end on a round multiple of one of its powers
    least: float = 2  # the shortest axis


COUNT = Unit("{:,.0f}".format)


class Series(NamedTuple):
    key: str
    label: str
    colour: str  # a class of page.css
    is_line: bool = False  # the others are stacked areas


class Column(NamedTuple):
    start: float
    end: float
    label: str
    values: Mapping[str, float]  # one that is missing is not known, and leaves a gap


@dataclass(frozen=True, kw_only=True)
class Chart:
    paths: list[tuple[Series, str]]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    limit: Tick | None
    tips: list[tuple[float, float, str]]  # left, width, and the values there


def draw(
    columns: Sequence[Column],
    series: Sequence[Series],
    unit: Unit,
    *,
    x_ticks: list[Tick] | None = None,
    limit: float | None = None,
    top: float | None = None,
    gap: float = 0,
) -> Chart | None:
    """Returns None if nothing is known. Without `x_ticks` the columns are spans of time."""
    series = [one for one in series if any(one.key in column.values for column in columns)]
    if not series:
        return None
    start = columns[0].start
    end = columns[-1].end
    edges = [
        (position(column.start, start, end) + gap, position(column.end, start, end) - gap)
        for column in columns
    ]
    floors = [0.0] * len(columns)
    layers = []
    for one in series:
        boxes = []
        for n, column in enumerate(columns):
            if (value := column.values.get(one.key)) is not None:
                low = 0 if one.is_line else floors[n]
                boxes.append((*edges[n], low, low + value))
                floors[n] += 0 if one.is_line else value
        layers.append((one, boxes))
    highest = max(limit or 0, *(box[3] for _, boxes in layers for box in boxes))
    top = top or _round_up(highest, unit)
    y_values = (0, top // 2 if unit is COUNT else top / 2, top)
    return Chart(
        paths=[(one, "".join(_outline(boxes, top, is_line=one.is_line))) for one, boxes in layers],
        x_ticks=time_ticks(start, end) if x_ticks is None else x_ticks,
        y_ticks=[(position(value, 0, top), unit.show(value)) for value in dict.fromkeys(y_values)],
        limit=(position(limit, 0, top), unit.show(limit)) if limit else None,
        tips=[
            (left, round(right - left, 2), _tip(column, series, unit))
            for column, (left, right) in zip(columns, edges, strict=True)
        ],
    )


def position(value: float, start: float, end: float) -> float:
    return round(100 * (value - start) / (end - start), 2) if end > start else 0


def time_ticks(start: float, end: float) -> list[Tick]:
    form = "%H:%M:%S" if end - start < 600 else "%H:%M" if end - start < 86400 else "%b %-d, %H:%M"
    return [(share, moment(start + (end - start) * share / 100, form)) for share in (0, 50, 100)]


def _round_up(value: float, unit: Unit) -> float:
    """Round up to a number whose half is round too."""
    value = max(value, unit.least)
    power: float = unit.base ** max(0, math.floor(math.log(value, unit.base)))
    power *= 10 ** math.floor(math.log10(value / power))
    tops: list[float] = [step * power for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12)]
    return next(top for top in tops if top >= value and (unit is not COUNT or round(top, 6) % 2 == 0))


def _outline(
    boxes: Sequence[tuple[float, float, float, float]], top: float, *, is_line: bool
) -> Iterator[str]:
    """SVG path commands. Boxes in one path join without a seam."""
    previous = None
    for left, right, low, high in boxes:
        y = f"{100 - position(high, 0, top):g}"
        if is_line:
            yield f"V{y}H{right:g}" if previous and left - previous < 0.5 else f"M{left:g} {y}H{right:g}"
        elif high > low:
            yield f"M{left:g} {y}H{right:g}V{100 - position(low, 0, top):g}H{left:g}Z"
        previous = right


def _tip(column: Column, series: Sequence[Series], unit: Unit) -> str:
    known = [one for one in series if one.key in column.values]
    return "\n".join([column.label, *(f"{one.label}: {unit.show(column.values[one.key])}" for one in known)])
