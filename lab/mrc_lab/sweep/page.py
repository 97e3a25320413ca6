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
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)); }
div.chart { padding-left: 62px; }
details { margin-top: 8px; overflow-wrap: anywhere; }
summary { cursor: pointer; }
"""


def render_sweep(sweep: Sweep, title: str, command: str | None) -> str:
    layout, table = lay_out(sweep), summary_table(sweep)
    headings, rows, labels = table.headings, table.rows, table.labels
    if layout.numbered:
        headings, labels = ["row", *headings], labels + 1
        rows = [[str(number), *row] for number, row in enumerate(rows, 1)]
    good = sum(run.ok for run in sweep.runs)
    verdict = pages.badge(f"{good:,} of {len(sweep.runs):,} runs ok", "good" if sweep.ok else "bad")
    side_by_side = pages.table(headings, rows, labels=labels)
    return pages.page(
        title,
        pages.notes(sweep.notes),
        pages.card("Side by side", side_by_side, note=table.caption),
        pages.grid(*figure_cards(sweep, layout)),
        _runs_card(sweep),
        _repeat_card(sweep, command),
        subtitle=verdict + tag("span", f"a sweep on {sweep.engine}"),
        style=_STYLE,
    )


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
        tag("p", f"The settings in force for {which}, as a file for mrc run --seed:"),
        *scenarios,
        note=f"mrc-lab {metadata.version('mrc-lab')}",
    )
