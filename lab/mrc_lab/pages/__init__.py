"""The pieces that reports and the console are made of. Nothing here loads an outside asset.

Each piece returns `Markup`, and takes either `Markup`, which it keeps, or a plain string, which it
escapes. So a user's text stays text, however the pieces are nested:

    chart = Chart("Goodput", [Line("mrc", [(0, 9e9), (0.01, 8e9)])], Axis(percent), Axis(rate))
    html = page("Loss", grid(chart.card(), card("Runs", table(["loss", "goodput"], rows))))
    svg = chart.standalone()
"""

from mrc_lab.pages.axes import Axis, count, duration, percent, rate, size
from mrc_lab.pages.charts import BarChart, Chart, Line
from mrc_lab.pages.layout import (
    Figure,
    Markup,
    badge,
    card,
    check_writable,
    code,
    figures,
    grid,
    meter,
    notes,
    page,
    table,
    tag,
    write_page,
)
from mrc_lab.pages.marks import Mark

__all__ = [
    "Axis",
    "BarChart",
    "Chart",
    "Figure",
    "Line",
    "Mark",
    "Markup",
    "badge",
    "card",
    "check_writable",
    "code",
    "count",
    "duration",
    "figures",
    "grid",
    "meter",
    "notes",
    "page",
    "percent",
    "rate",
    "size",
    "table",
    "tag",
    "write_page",
]
