"""The four charts of a timeline, the same in a report and on the console."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mrc_lab.pages.axes import Axis, count, rate
from mrc_lab.pages.charts import Chart, Line, Mark
from mrc_lab.timeline import Series, Timeline

_COLORS = {"trimmed": "bad", "ECN-marked": "warn", "dropped": "ink"}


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
            lines=_lines(timeline.congestion, lambda s, name: count(round(s.total(name))), _COLORS),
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
