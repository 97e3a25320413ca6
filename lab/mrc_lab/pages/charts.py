"""Charts, drawn here as SVG: a page needs no script for them, and each can stand alone as a file.

Horizontal positions are percentages, so a chart fills its card while its text keeps its size.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple

from mrc_lab.pages import layout
from mrc_lab.pages.axes import Axis, Scale, count, rate
from mrc_lab.pages.layout import Markup, asset, join, tag
from mrc_lab.timeline import Series, Timeline

Point = tuple[float, float]

_COLORS = 8
_LANES = 4  # Rows of labelled marks above a plot. A mark that finds no room keeps its line.
_LANE_HEIGHT = 19
_LETTER_WIDTH = 6.4
_NOMINAL_WIDTH = 900
_Y_INTERVALS = 4

_CONGESTION_COLORS = {"trimmed": "bad", "ECN-marked": "warn", "dropped": "ink"}


class Line(NamedTuple):
    name: str
    points: Sequence[Point]
    color: str | None = None  # "good", "warn", "bad" or "muted". By default, the next of eight.
    figure: str = ""  # Shown after the name in the legend.


class Mark(NamedTuple):
    """A moment or a span on the horizontal axis, such as a fault."""

    label: str
    start: float
    end: float | None = None
    color: str = "bad"


@dataclass(frozen=True)
class _Plot(ABC):
    title: str
    _: KW_ONLY
    note: str = ""  # Beside the title: what exactly is drawn.
    height: int = 150  # Of the plotting area, in pixels.
    short_labels: bool = False  # On the vertical axis, so that it needs less room.

    def card(self, *, wide: bool = False) -> Markup:
        """For a page: title, plot and legend."""
        return layout.card(self.title, self.body(), note=self.note, wide=wide)

    def body(self) -> Markup:
        """The plot and its legend, for a card of your own."""
        drawing, height = self._draw(_NOMINAL_WIDTH)
        plot = tag("svg", drawing, width="100%", height=height, role="img", aria_label=self.title)
        keys = [
            tag("li", tag("i", class_=color), name, tag("b", figure) if figure else None)
            for name, color, figure in self._legend()
        ]
        return tag(
            "div", plot, class_="chart short-labels" if self.short_labels else "chart"
        ) + tag("ul", *keys, class_="legend")

    def standalone(self, width: int = 720) -> str:
        """The text of an SVG file, light or dark as its viewer prefers."""
        left, right, top = 76, 32, 48
        drawing, height = self._draw(width - left - right)
        keys, x, y = [], float(left), top + height + 16
        for name, color, figure in self._legend():
            text = f"{name} {figure}".strip()
            room = 34 + _LETTER_WIDTH * len(text)
            if x > left and x + room > width:
                x, y = left, y + 18
            keys.append(tag("rect", x=x, y=y - 9, width=10, height=10, class_=f"bar {color}"))
            keys.append(tag("text", text, x=x + 15, y=y))
            x += room
        heading = tag("tspan", self.title, class_="title"), tag("tspan", self.note, dx=10)
        picture = tag(
            "svg",
            tag("style", asset("colors.css"), asset("charts.css")),
            tag("rect", width="100%", height="100%", rx=8, class_="paper"),
            tag("text", *heading, x=16, y=26),
            tag("svg", drawing, x=left, y=top, width=width - left - right, height=height),
            *keys,
            xmlns="http://www.w3.org/2000/svg",
            class_="chart",
            width=width,
            height=y + 16,
            viewBox=f"0 0 {width} {y + 16}",
        )
        return f"{picture}\n"

    @abstractmethod
    def _draw(self, width: int) -> tuple[Markup, int]:
        """The drawing and its height. `width` is what it will be shown at, or near to it."""

    @abstractmethod
    def _legend(self) -> list[tuple[str, str, str]]:
        """The name, colour and figure of each key."""

    def _y(self, scale: Scale, value: float) -> float:
        return self.height * (1 - scale.share(value))

    def _grid(self, axis: Axis, scale: Scale) -> Iterator[Markup]:
        for tick in scale.ticks:
            y = self._y(scale, tick)
            yield tag("line", x2="100%", y1=y, y2=y, class_="rule")
            yield tag("text", axis.unit(tick), x=-8, y=y + 4, text_anchor="end")

    def _framed(self, parts: list[Markup], top: int, x_label: str) -> tuple[Markup, int]:
        if x_label:
            parts.append(tag("text", x_label, x="50%", y=self.height + 36, text_anchor="middle"))
        bottom = 42 if x_label else 24
        return tag("g", *parts, transform=f"translate(0 {top})"), top + self.height + bottom


@dataclass(frozen=True)
class Chart(_Plot):
    """Lines against a numeric axis.

    The style "line" joins the points and puts a dot on each. In "steps" a value holds until the
    next point, and "stack" piles such steps up, for which the lines must share their x values.
    """

    lines: Sequence[Line]
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    style: Literal["line", "steps", "stack"] = "line"
    marks: Sequence[Mark] = ()
    label_marks: bool = True
    steady: bool = False  # Labels take their room from the plot, so the card keeps its height.
    x_intervals: int = 6  # At most this many between ticks.

    def _legend(self) -> list[tuple[str, str, str]]:
        return [(x.name, x.color or _color(n), x.figure) for n, x in enumerate(self.lines)]

    def _draw(self, width: int) -> tuple[Markup, int]:
        curves = self._curves()
        xs = self.x.fit([x for curve in curves for x, _ in curve], self.x_intervals)
        ys = self.y.fit([y for curve in curves for _, y in curve], _Y_INTERVALS)
        marks, lanes = self._marks(xs, width)
        if self.steady:
            return replace(self, steady=False, height=self.height - lanes * _LANE_HEIGHT)._draw(
                width
            )
        parts = [*self._grid(self.y, ys), self._paths(curves, xs, ys, width), *marks]
        for tick in xs.ticks:
            x, y = _across(xs.share(tick)), self.height + 18
            parts.append(tag("text", self.x.unit(tick), x=x, y=y, text_anchor="middle"))
        if self.style == "line":
            parts += self._dots(xs, ys)
        return self._framed(parts, 8 + lanes * _LANE_HEIGHT, self.x.label)

    def _curves(self) -> list[list[Point]]:
        curves = [list(line.points) for line in self.lines]
        if self.style == "stack":
            for below, above in pairwise(filter(None, curves)):
                above[:] = [(x, y + base) for (x, y), (_, base) in zip(above, below, strict=True)]
        if self.style == "line":
            return curves
        return [
            [point for (x, y), (end, _) in pairwise(curve) for point in ((x, y), (end, y))]
            for curve in curves
        ]

    def _paths(self, curves: list[list[Point]], xs: Scale, ys: Scale, width: int) -> Markup:
        def place(curve: list[Point]) -> list[str]:
            # Within a level stretch, only the ends are needed.
            kept = (
                (x, y)
                for n, (x, y) in enumerate(curve)
                if not (0 < n < len(curve) - 1 and curve[n - 1][1] == y == curve[n + 1][1])
            )
            return [f"{width * xs.share(x):.1f},{self._y(ys, y):.1f}" for x, y in kept]

        paths: list[Markup] = []
        floor: list[str] = []
        for curve, (name, color, _) in zip(curves, self._legend(), strict=True):
            if not curve:
                continue
            points, title = place(curve), tag("title", name)
            if self.style == "stack":
                floor = floor or place([(curve[0][0], 0), (curve[-1][0], 0)])
                outline = " ".join(points + floor[::-1])
                paths.append(tag("polygon", title, points=outline, class_=f"area {color}"))
                floor = points
            else:
                paths.append(
                    tag("polyline", title, points=" ".join(points), class_=f"line {color}")
                )
        box = f"0 0 {width} {self.height}"
        # Reversed, so that the first line lies on top.
        return tag("svg", *paths[::-1], viewBox=box, height=self.height, preserveAspectRatio="none")

    def _dots(self, xs: Scale, ys: Scale) -> Iterator[Markup]:
        for line, (name, color, _) in zip(self.lines, self._legend(), strict=True):
            for x, y in line.points:
                title = tag("title", f"{name}: {self.y.unit(y)} at {self.x.unit(x)}")
                at = {"cx": _across(xs.share(x)), "cy": self._y(ys, y)}
                yield tag("circle", title, r=3, class_=f"bar {color}", **at)

    def _marks(self, xs: Scale, width: int) -> tuple[list[Markup], int]:
        """Their elements, and how many lanes their labels take."""
        parts = []
        taken_until: list[float] = []
        for mark in sorted(self.marks, key=lambda mark: mark.start):
            ends = mark.start if mark.end is None else mark.end
            if mark.start > xs.high or ends < xs.low:
                continue
            start, end = xs.share(mark.start), xs.share(ends)
            room = (_LETTER_WIDTH * len(mark.label) + 12) / width
            flipped = start + room > 1
            left, right = (start - room, end) if flipped else (start, max(end, start + room))
            lane = next((n for n, x in enumerate(taken_until) if x <= left), len(taken_until))
            label = []
            if self.label_marks and lane < _LANES:
                taken_until[lane : lane + 1] = [right]
                top = -(lane + 1) * _LANE_HEIGHT - 4
                side = {"dx": -5, "text_anchor": "end"} if flipped else {"dx": 5}
                span = {"x": _across(start), "width": _across(end - start)}
                label.append(tag("rect", y=top, height=_LANE_HEIGHT - 2, class_="span", **span))
                label.append(
                    tag(
                        "rect",
                        x=_across(start),
                        y=top,
                        width=2,
                        height=_LANE_HEIGHT - 2,
                        class_="bar",
                    )
                )
                label.append(tag("text", mark.label, x=_across(start), y=top + 12, **side))
            edges = [(start, "start")] if mark.start >= xs.low else []
            edges += [(end, "end")] if start < end < 1 else []
            lines = [
                tag("line", x1=_across(x), x2=_across(x), y1=-4, y2=self.height, class_=edge)
                for x, edge in edges
            ]
            title = tag("title", mark.label)
            parts.append(tag("g", title, *lines, *label, class_=f"mark {mark.color}"))
        return parts, len(taken_until)


@dataclass(frozen=True)
class BarChart(_Plot):
    """A group of bars for each category, and in it one for each series. None leaves a gap."""

    categories: Sequence[str]
    series: Mapping[str, Sequence[float | None]]
    y: Axis = field(default_factory=Axis)
    x_label: str = ""

    def _legend(self) -> list[tuple[str, str, str]]:
        return [(name, _color(n), "") for n, name in enumerate(self.series)]

    def _draw(self, width: int) -> tuple[Markup, int]:
        known = [value for values in self.series.values() for value in values if value is not None]
        ys = self.y.fit(known, _Y_INTERVALS)
        parts = list(self._grid(self.y, ys))
        group = 1 / max(1, len(self.categories))
        bar = min(0.7 * group / max(1, len(self.series)), 0.1)
        for place, category in enumerate(self.categories):
            middle = (place + 0.5) * group
            below = {"x": _across(middle), "y": self.height + 18}
            parts.append(tag("text", category, text_anchor="middle", **below))
            for n, (name, values) in enumerate(self.series.items()):
                if (value := values[place]) is not None:
                    top, bottom = sorted((self._y(ys, value), self._y(ys, 0)))
                    parts.append(
                        tag(
                            "rect",
                            tag("title", f"{name}, {category}: {self.y.unit(value)}"),
                            x=_across(middle + (n - len(self.series) / 2 + 0.04) * bar),
                            y=top,
                            width=_across(0.92 * bar),
                            height=bottom - top,
                            class_=f"bar {_color(n)}",
                        )
                    )
        return self._framed([join(parts)], 8, self.x_label)


def _color(number: int) -> str:
    return f"c{number % _COLORS}"


def _across(share: float) -> str:
    return f"{100 * share:.2f}%"


class TimelineCharts(NamedTuple):
    goodput: Chart
    plane_load: Chart
    queue_depth: Chart
    congestion: Chart


def timeline_charts(timeline: Timeline, time: Axis, marks: Sequence[Mark]) -> TimelineCharts:
    """The legends' figures are over all the time that is shown."""
    goodput = Chart(
        "Goodput",
        _lines(timeline.goodput, lambda series, name: f"peak {rate(max(series.values[name]))}"),
        time,
        Axis(rate, at_least=1e6),
        "stack",
        marks,
        x_intervals=10,
        note="acknowledged payload, stacked",
        height=170,
    )
    small = replace(
        goodput, label_marks=False, x_intervals=4, height=110, short_labels=True, y=Axis(at_least=4)
    )
    return TimelineCharts(
        goodput,
        replace(
            small,
            title="Load per plane",
            note="data packets/s to hosts",
            lines=_lines(timeline.plane_load, lambda series, name: ""),
        ),
        replace(
            small,
            title="Queue depth",
            note="packets, deepest data queue",
            style="steps",
            lines=_lines(timeline.queue_depth, lambda s, name: f"max {max(s.values[name]):.0f}"),
        ),
        replace(
            small,
            title="Trims and marks",
            note="packets/s",
            style="steps",
            lines=_lines(
                timeline.congestion, lambda s, name: count(round(s.total(name))), _CONGESTION_COLORS
            ),
        ),
    )


def _lines(
    series: Series, figure: Callable[[Series, str], str], colors: Mapping[str, str] | None = None
) -> list[Line]:
    return [
        Line(
            name,
            list(zip(series.times, values + values[-1:], strict=False)) if any(values) else [],
            (colors or {}).get(name),
            figure(series, name) if values else "",
        )
        for name, values in series.values.items()
    ]
