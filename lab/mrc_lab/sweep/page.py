"""A sweep as one self-contained HTML file."""

from importlib import metadata

from mrc_lab import pages
from mrc_lab.pages import Markup, tag
from mrc_lab.report import scenario_text
from mrc_lab.sweep.charts import figure_cards, lay_out
from mrc_lab.sweep.summary import name_columns, summary_table, telling_figures, title_of, unit_of
from mrc_lab.sweep.sweep import Sweep

_MOST_RUNS = 1_000
_MOST_SCENARIOS = 64
_STYLE = """
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); }
div.chart { padding-left: 62px; }
td small { display: inline-block; width: 4.2em; }
.card > pre { white-space: pre-wrap; overflow-wrap: anywhere; }
table { width: max-content; min-width: 100%; }
details { margin-top: 8px; overflow-wrap: anywhere; }
summary { cursor: pointer; }
"""


def render_sweep(sweep: Sweep, title: str, command: str | None) -> str:
    layout = lay_out(sweep)
    good = sum(run.ok for run in sweep.runs)
    verdict = pages.badge(f"{good:,} of {len(sweep.runs):,} runs ok", "good" if sweep.ok else "bad")
    return pages.page(
        title,
        pages.notes(sweep.notes),
        _summary_card(sweep, numbered=layout.numbered),
        pages.grid(*figure_cards(sweep, layout)),
        _runs_card(sweep),
        _repeat_card(sweep, command),
        subtitle=verdict + tag("span", f"a sweep on {sweep.engine}"),
        style=_STYLE,
    )


def _summary_card(sweep: Sweep, *, numbered: bool) -> Markup:
    table = summary_table(sweep)
    has_margins, rows = table.has_margins, []
    for number, (variant, cells) in enumerate(zip(sweep.variants, table.rows, strict=True), 1):
        row: list[object] = [
            cell.text + tag("small", cell.margin) if spaced else cell.text
            for cell, spaced in zip(cells, has_margins, strict=True)
        ]
        if not all(run.ok for run in sweep.runs_of(variant.label)):
            row[table.labels] = tag("b", row[table.labels], class_="bad")
        rows.append([number] * numbered + row)
    shown = pages.table(["row"] * numbered + table.headings, rows, labels=table.labels + numbered)
    return pages.card("Side by side", shown, note=table.caption)


def _runs_card(sweep: Sweep) -> Markup:
    figures, (names, cells) = telling_figures(sweep), name_columns(sweep)
    rows = (
        (
            *cells(run.variant),
            run.seed,
            tag("span", run.problem or "ok", class_="good" if run.ok else "bad"),
            *(unit_of(name)(run.figures[name]) if name in run.figures else "-" for name in figures),
        )
        for run in sweep.runs[:_MOST_RUNS]
    )
    headings = *names, "seed", "outcome", *map(title_of, figures)
    note = f"the first {_MOST_RUNS:,}; the CSV has all" if len(sweep.runs) > _MOST_RUNS else ""
    return pages.card("Every run", pages.table(headings, rows, labels=len(names) + 2), note=note)


def _repeat_card(sweep: Sweep, command: str | None) -> Markup:
    scenarios = (
        tag("details", tag("summary", variant.label), pages.code(scenario_text(variant.scenario)))
        for variant in sweep.variants[:_MOST_SCENARIOS]
    )
    which = "each variant" if len(sweep.variants) <= _MOST_SCENARIOS else "the first variants"
    return pages.card(
        "Repeat it",
        pages.code(command) if command else None,
        tag("p", f"The settings in force for {which}. Each is a file for mrc run."),
        *scenarios,
        note=f"mrc-lab {metadata.version('mrc-lab')}",
    )
