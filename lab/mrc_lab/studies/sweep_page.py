"""A sweep as one self-contained HTML file, with a chart for each figure."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mrc_lab import pages
from mrc_lab.pages import Axis, BarChart, Chart, Line, Markup, tag
from mrc_lab.pages.layout import Tone, failures
from mrc_lab.report.run_page import own_code, promise_of, scenario_text
from mrc_lab.studies.sweep_notes import Note
from mrc_lab.studies.sweep_results import (
    Run,
    SweepResults,
    name_columns,
    nonzero_figures,
    summary_table,
    title_of,
    unit_of,
)

_MOST_SERIES = 8  # There are no more colours.
_MOST_BARS = 32
_LETTERS_ACROSS = 56  # Of labels, under a chart half as wide as the page.
_MOST_TICKS = 6

_MOST_RUNS = 1_000
_MOST_SCENARIOS = 64
_STYLE = """
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); }
td small { display: inline-block; width: 4.4em; padding-left: 4px; }
details { margin-top: 8px; overflow-wrap: anywhere; }
summary { cursor: pointer; }
"""


class Layout(NamedTuple):
    axis: str
    categories: list[str]
    series: dict[str, dict[str, str]]  # The label of a variant, by series and then by category.
    numbered: bool = False  # The categories are the rows of the table.


def lay_out(sweep: SweepResults) -> Layout:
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


def figure_cards(sweep: SweepResults, layout: Layout) -> Iterator[Markup]:
    summaries = {variant.label: sweep.summary(variant.label) for variant in sweep.variants}
    for figure in nonzero_figures(sweep):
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


def render_sweep(sweep: SweepResults, title: str, command: str | None, p4: Path | None) -> str:
    layout = lay_out(sweep)
    return pages.page(
        title,
        *alerts(sweep),
        note_list(sweep.scoped_notes),
        _summary_card(sweep, numbered=layout.numbered),
        pages.grid(*figure_cards(sweep, layout)),
        _runs_card(sweep),
        _repeat_card(sweep, command, p4),
        subtitle=verdict_badge(sweep) + tag("span", f"a sweep on {sweep.engine}"),
        style=_STYLE,
    )


def verdict_badge(sweep: SweepResults) -> Markup:
    tone: Tone = "bad" if any(run.failed for run in sweep.runs) else "good" if sweep.ok else "warn"
    good = f"{sum(run.ok for run in sweep.runs):,} of {len(sweep.runs):,} runs ok"
    return pages.badge(good if sweep.complete else "STOPPED", tone)


def alerts(sweep: SweepResults) -> Iterator[Markup]:
    """What goes under the title: the runs that failed, and whether it was stopped."""
    failed = (run for run in sweep.runs if run.failed)
    yield failures([f"{run.variant.label}, seed {run.seed}: {run.problem}" for run in failed])
    if not sweep.complete:
        yield pages.notes([f"{sweep.verdict}. The figures are of the runs that finished."])


def note_list(notes: Iterable[Note]) -> Markup:
    return pages.notes([tag("b", f"{scope}: ") + text if scope else text for text, scope in notes])


def _summary_card(sweep: SweepResults, *, numbered: bool) -> Markup:
    table = summary_table(sweep)
    has_margins, rows = table.has_margins, []
    for number, (variant, cells) in enumerate(zip(sweep.variants, table.rows, strict=True), 1):
        row: list[object] = [
            cell.text + tag("small", cell.margin) if spaced else cell.text
            for cell, spaced in zip(cells, has_margins, strict=True)
        ]
        if any(run.failed for run in sweep.runs_of(variant.label)):
            row[table.labels] = tag("b", row[table.labels], class_="bad")
        rows.append([number] * numbered + row)
    shown = pages.table(["row"] * numbered + table.headings, rows, labels=table.labels + numbered)
    return pages.card("Side by side", shown, note=table.caption)


def _runs_card(sweep: SweepResults) -> Markup:
    figures, (names, cells) = nonzero_figures(sweep), name_columns(sweep)
    rows = (
        (
            *cells(run.variant),
            run.seed,
            _outcome(run),
            *(unit_of(name)(run.figures[name]) if name in run.figures else "-" for name in figures),
        )
        for run in sweep.runs[:_MOST_RUNS]
    )
    headings = *names, "seed", "outcome", *map(title_of, figures)
    note = f"the first {_MOST_RUNS:,}; the CSV has all" if len(sweep.runs) > _MOST_RUNS else ""
    return pages.card("Every run", pages.table(headings, rows, labels=len(names) + 2), note=note)


def _outcome(run: Run) -> Markup:
    tone = "good" if run.ok else "bad" if run.failed else "muted"
    return tag("span", run.problem or "ok", class_=tone)


def _repeat_card(sweep: SweepResults, command: str | None, p4: Path | None) -> Markup:
    variants = sweep.variants[:_MOST_SCENARIOS]
    which = "any row" if variants == sweep.variants else f"one of the first {len(variants)} rows"
    promise = promise_of(sweep.engine)
    return pages.card(
        "Repeat it",
        pages.code(command) if command else None,
        tag("p", f"To repeat {which}, save its settings as scenario.yaml. {promise}"),
        own_code([run.result for run in sweep.runs if run.result], p4),
        *(_repeat_variant(sweep, variant.label, p4) for variant in variants),
        note=f"mrc-lab {metadata.version('mrc-lab')}",
    )


def _repeat_variant(sweep: SweepResults, label: str, p4: Path | None) -> Markup:
    runs = sweep.runs_of(label)
    command = ["mrc", "sweep", "scenario.yaml", "--engine", sweep.engine]
    # One number would be taken for a count, and the settings hold the first seed.
    command += ["--seeds", _seed_list([run.seed for run in runs])] if len(runs) > 1 else []
    command += ["--p4", str(p4)] if p4 else []
    texts = shlex.join(command), scenario_text(runs[0].scenario)
    return tag("details", tag("summary", label), *map(pages.code, texts))


def _seed_list(seeds: Sequence[int]) -> str:
    is_range = len(seeds) > 2 and all(b == a + 1 for a, b in pairwise(seeds))
    return f"{seeds[0]}-{seeds[-1]}" if is_range else ",".join(map(str, seeds))
