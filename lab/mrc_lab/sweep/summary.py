"""A sweep's figures as text, the same in a terminal and on a page."""

from collections.abc import Callable
from typing import NamedTuple

from mrc_fabric import units
from mrc_lab.sweep.sweep import Spread, Sweep
from mrc_lab.sweep.variants import Variant

Unit = Callable[[float], str]


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    labels: int  # How many columns, from the first, are not figures.
    caption: str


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
        return lambda share: f"{share:.1%}"
    return lambda value: f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def title_of(figure: str) -> str:
    """Without the unit, which the values show."""
    words = [word for word in figure.split("_") if word not in ("bps", "seconds")]
    return " ".join(words) or "time"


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
        shown = [
            _show(summary[name], unit_of(name)) if name in summary else "-" for name in figures
        ]
        rows.append([*cells(variant), f"{sum(run.ok for run in runs)}/{len(runs)}", *shown])
    caption = []
    if (seeds := len(sweep.runs) // len(sweep.variants)) > 1:
        caption.append(f"means over {seeds} seeds, ± half their range")
    if zeros := [title_of(name) for name in sweep.figure_names if name not in figures]:
        caption.append(f"zero in every run: {', '.join(zeros)}")
    return Table([*names, "ok", *map(title_of, figures)], rows, len(names), "; ".join(caption))


def _show(spread: Spread, unit: Unit) -> str:
    if spread.low == spread.high or not spread.mean:
        return unit(spread.mean)
    share = (spread.high - spread.low) / 2 / abs(spread.mean)
    return f"{unit(spread.mean)} ±{share:.{0 if share >= 0.01 else 1}%}"
