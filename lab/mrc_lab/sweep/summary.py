"""A sweep's figures as text, the same in a terminal and on a page."""

import math
from collections.abc import Callable
from typing import NamedTuple

from mrc_fabric import units
from mrc_lab.sweep.sweep import Spread, Sweep
from mrc_lab.sweep.variants import Variant

Unit = Callable[[float], str]


class Cell(NamedTuple):
    text: str
    margin: str = ""  # Kept apart, so that the means in a column can line up.


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[Cell]]
    labels: int  # How many columns, from the first, are not figures.
    caption: str

    @property
    def has_margins(self) -> list[bool]:
        """By column."""
        return [any(cell.margin for cell in column) for column in zip(*self.rows, strict=True)]


def unit_of(figure: str) -> Unit:
    """A figure's name carries its unit, as every key of a result does."""
    words = figure.split("_")
    if "bps" in words:
        return units.format_rate
    if words[0] in ("algbw", "busbw"):  # Named as in nccl-tests, and in its unit.
        return lambda gigabytes: f"{gigabytes:.3g} GB/s"
    if "seconds" in words:
        return units.format_duration
    if "bytes" in words:
        return units.format_size
    if "share" in words:
        return lambda share: f"{round(100 * share, 1):g}%"
    return lambda value: f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def title_of(figure: str) -> str:
    """Without the unit, which the values show."""
    words = [word for word in figure.split("_") if word not in ("bps", "seconds")]
    return " ".join(words).replace("ecn marked", "ECN-marked") or "time"


def telling_figures(sweep: Sweep) -> list[str]:
    """Those that are not zero in every run."""
    return [name for name in sweep.figure_names if any(r.figures.get(name) for r in sweep.runs)]


def name_columns(sweep: Sweep) -> tuple[list[str], Callable[[Variant], list[str]]]:
    """The headings and cells that tell variants apart: their settings if those do, or labels."""
    keys = sweep.keys

    def settings(variant: Variant) -> list[str]:
        return [variant.settings.get(key, "") for key in keys]

    if keys and len({tuple(settings(v)) for v in sweep.variants}) == len(sweep.variants):
        return keys, settings
    return ["variant"], lambda variant: [variant.label]


def summary_table(sweep: Sweep) -> Table:
    figures, (names, cells) = telling_figures(sweep), name_columns(sweep)
    rows = []
    for variant in sweep.variants:
        runs, summary = sweep.runs_of(variant.label), sweep.summary(variant.label)
        row = [*map(Cell, cells(variant)), Cell(f"{sum(run.ok for run in runs)}/{len(runs)}")]
        rows.append(row + [_cell(summary.get(name), unit_of(name)) for name in figures])
    caption = []
    if (seeds := len(sweep.runs) // len(sweep.variants)) > 1:
        over = (
            f"{seeds} seeds" if all(run.result for run in sweep.runs) else "the runs with a result"
        )
        caption.append(f"means over {over}, ± half their range as a share of the mean")
    if any(run.result and not run.ok for run in sweep.runs):
        caption.append("runs whose data did not all arrive are included")
    if zeros := [title_of(name) for name in sweep.figure_names if name not in figures]:
        caption.append(f"zero in every run: {', '.join(zeros)}")
    return Table([*names, "ok", *map(title_of, figures)], rows, len(names), "; ".join(caption))


def _cell(spread: Spread | None, unit: Unit) -> Cell:
    if spread is None:
        return Cell("-")
    share = (spread.high - spread.low) / 2 / abs(spread.mean or math.inf)
    margin = f"±{share:.{0 if share >= 0.01 else 1}%}" if share >= 0.001 else ""
    return Cell(unit(spread.mean), margin)
