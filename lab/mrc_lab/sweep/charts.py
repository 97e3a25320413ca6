"""A chart for each figure of a sweep. One setting runs along it, and the others make its series."""

from collections.abc import Iterator
from typing import NamedTuple

from mrc_lab.pages import Axis, BarChart, Chart, Line, Markup
from mrc_lab.sweep.summary import name_columns, telling_figures, title_of, unit_of
from mrc_lab.sweep.sweep import Sweep

_MOST_SERIES = 8  # There are no more colours.
_MOST_BARS = 32
_LETTERS_ACROSS = 56  # Of labels, under a chart half as wide as the page.
_MOST_TICKS = 6


class Layout(NamedTuple):
    axis: str
    categories: list[str]
    series: dict[str, dict[str, str]]  # The label of a variant, by series and then by category.
    numbered: bool = False  # The categories are the rows of the table.


def lay_out(sweep: Sweep) -> Layout:
    names, cells = name_columns(sweep)
    rows = {variant.label: cells(variant) for variant in sweep.variants}
    columns = [list(dict.fromkeys(column)) for column in zip(*rows.values(), strict=True)]
    along = max(range(len(names)), key=lambda n: (len(columns[n]), n))
    series: dict[str, dict[str, str]] = {}
    for label, row in rows.items():
        others = (f"{names[n]}={value}" for n, value in enumerate(row) if n != along)
        series.setdefault(" ".join(others), {})[row[along]] = label
    layout = Layout(names[along], columns[along], series)
    shown = min(len(layout.categories), _MOST_TICKS)
    if len(series) <= _MOST_SERIES and shown * max(map(len, layout.categories)) <= _LETTERS_ACROSS:
        return layout
    numbers = {str(number): label for number, label in enumerate(rows, 1)}
    return Layout("row of the table", list(numbers), {"": numbers}, numbered=True)


def figure_cards(sweep: Sweep, layout: Layout) -> Iterator[Markup]:
    summaries = {variant.label: sweep.summary(variant.label) for variant in sweep.variants}
    for figure in telling_figures(sweep):
        means = {label: one[figure].mean for label, one in summaries.items() if figure in one}
        series = {
            name: [means.get(labels.get(category, "")) for category in layout.categories]
            for name, labels in layout.series.items()
        }
        yield _chart(figure, layout, series).card()


def _chart(figure: str, layout: Layout, series: dict[str, list[float | None]]) -> Chart | BarChart:
    unit = unit_of(figure)
    title, y = title_of(figure), Axis(lambda value: unit(value) if value else "0")
    series = {name or title_of(figure): values for name, values in series.items()}
    count, widest = len(layout.categories), max(map(len, layout.categories))
    if count * len(series) <= _MOST_BARS and count * (widest + 1) <= _LETTERS_ACROSS + _MOST_TICKS:
        return BarChart(title, layout.categories, series, y, layout.axis)
    lines = [
        Line(name, [(x, value) for x, value in enumerate(values) if value is not None])
        for name, values in series.items()
    ]
    ticks = range(0, count, -(-count // _MOST_TICKS))
    x = Axis(lambda place: layout.categories[round(place)], layout.axis, 0, count - 1, ticks=ticks)
    return Chart(title, lines, x, y, note="values are evenly spaced, in the order given")
