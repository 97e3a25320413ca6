"""A sweep as CSV: a row for each run."""

import csv
import io
import re

from mrc_fabric.errors import printable
from mrc_lab.sweep.sweep import Sweep

_FORMULA = re.compile(r"\s*[-+=@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def render_csv(sweep: Sweep) -> str:
    """Every row has all the notes, so that none is lost when rows are filtered."""
    keys, figures, notes = sweep.keys, sweep.figure_names, "; ".join(sweep.notes)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        map(_cell, ("label", *keys, "seed", "engine", "ok", *figures, "error", "notes"))
    )
    for run in sweep.runs:
        settings = map(run.variant.settings.get, keys)
        outcome = str(run.ok).lower(), *map(run.figures.get, figures), run.problem, notes
        writer.writerow(
            map(_cell, (run.variant.label, *settings, run.seed, sweep.engine, *outcome))
        )
    return text.getvalue()


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text
