"""The runs of a sweep and what they add up to, as figures, JSON, CSV and a table of text."""

import csv
import io
import math
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mrc_fabric import units
from mrc_fabric.errors import printable
from mrc_lab.scenario.model import Scenario
from mrc_lab.scenario.results import Result
from mrc_lab.studies.sweep_notes import Facts, Note, describe_scope

SWEEP_FORMAT = 1

Unit = Callable[[float], str]

_FORMULA = re.compile(r"\s*[-+=@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class Variant:
    label: str
    scenario: Scenario
    settings: Mapping[str, str] = field(default_factory=dict)  # What sets it apart: the columns.
    timeline: bool = False  # Whether its results also hold what happened over time.


@dataclass
class Run:
    """One variant with one seed. Until it has ended, it has neither a result nor an error."""

    variant: Variant
    seed: int
    result: Result | None = None
    error: str | None = None  # Why it gave no result.

    @property
    def scenario(self) -> Scenario:
        return self.variant.scenario.model_copy(update={"seed": self.seed})

    @property
    def ok(self) -> bool:
        return self.result is not None and self.result.ok

    @property
    def ended(self) -> bool:
        return self.result is not None or self.error is not None

    @property
    def failed(self) -> bool:
        """One that a stopped sweep never finished has not."""
        return self.ended and not self.ok

    @property
    def notes(self) -> list[str]:
        return self.result.notes if self.result else []

    @property
    def figures(self) -> dict[str, float]:
        return dict(self.result.figures) if self.result else {}

    @property
    def problem(self) -> str | None:
        """Why it is not ok, if it is not."""
        if self.result is None:
            return self.error or "not run"
        if self.result.ok:
            return None
        errors = [part.error for part in self.result.flows]
        errors += [part.error for part in self.result.collectives]
        reasons = filter(None, errors)
        return f"not all data arrived intact: {next(reasons, 'the bytes differ')}"


class Spread(NamedTuple):
    """One figure of one variant, over its seeds."""

    mean: float
    low: float
    high: float
    runs: int


class SweepResults:
    """A run for every variant and seed, and the figures of those that have ended."""

    def __init__(self, variants: list[Variant], seeds: int | Sequence[int], engine: str) -> None:
        self.variants = variants
        self.engine = engine
        self._runs_by_label = {
            variant.label: [Run(variant, seed) for seed in _seeds_of(variant, seeds)]
            for variant in variants
        }
        self.runs = [run for runs in self._runs_by_label.values() for run in runs]

    @property
    def ok(self) -> bool:
        return all(run.ok for run in self.runs)

    @property
    def complete(self) -> bool:
        return all(run.ended for run in self.runs)

    @property
    def verdict(self) -> str:
        """One line, the same in the terminal and on a page."""
        good, failed = sum(run.ok for run in self.runs), sum(run.failed for run in self.runs)
        left = len(self.runs) - good - failed
        word = "STOPPED" if left else "FAILED" if failed else "ok"
        rest = f", {left:,} not run" + f", {failed:,} failed" * bool(failed) if left else ""
        return f"{word}: {good:,} of {len(self.runs):,} runs ok on {self.engine}{rest}"

    @property
    def keys(self) -> list[str]:
        """The settings that differ between variants."""
        return _distinct(key for variant in self.variants for key in variant.settings)

    @property
    def figure_names(self) -> list[str]:
        return _distinct(name for run in self.runs for name in run.figures)

    @property
    def notes(self) -> list[str]:
        """What a reader must know before comparing the runs."""
        return _distinct(note for run in self.runs for note in run.notes)

    @property
    def scoped_notes(self) -> list[Note]:
        """Each with the runs that it is about, unless that is all of them."""
        names, cells = name_columns(self)

        def facts(run: Run) -> Facts:
            named = zip(names, cells(run.variant), strict=True)
            settings = {key: f"{key}={cell}" if key in keys else cell for key, cell in named}
            return settings | {"": f"seed {run.seed}"}

        keys = self.keys
        return notes_by_scope([(run, facts(run)) for run in self.runs])

    def runs_of(self, label: str) -> list[Run]:
        return self._runs_by_label[label]

    def summary(self, label: str) -> dict[str, Spread]:
        """By figure, over the runs that gave a result. Leaving out the failed would flatter."""
        samples: dict[str, list[float]] = {}
        for run in self.runs_of(label):
            for name, value in run.figures.items():
                samples.setdefault(name, []).append(value)
        return {
            name: Spread(statistics.fmean(values), min(values), max(values), len(values))
            for name, values in samples.items()
        }

    def to_csv(self) -> str:
        """A row for each run."""
        return render_csv(self)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": SWEEP_FORMAT,
            "engine": self.engine,
            "ok": self.ok,
            "complete": self.complete,
            "notes": self.notes,
            "variants": [
                {
                    "label": variant.label,
                    "settings": dict(variant.settings),
                    "notes": _distinct(n for run in self.runs_of(variant.label) for n in run.notes),
                    "figures": {
                        name: spread._asdict()
                        for name, spread in self.summary(variant.label).items()
                    },
                }
                for variant in self.variants
            ],
            "runs": [
                {
                    "label": run.variant.label,
                    "settings": dict(run.variant.settings),
                    "seed": run.seed,
                    "ok": run.ok,
                    "error": run.problem,
                    "figures": run.figures,
                    "result": run.result and run.result.to_json(),
                }
                for run in self.runs
            ],
        }


def notes_by_scope(runs: Sequence[tuple[Run, Facts]]) -> list[Note]:
    """A note that every result has is still not known to fit a variant with no result."""
    answered = {run.variant.label for run, _ in runs if run.result}
    unknown = [facts for run, facts in runs if run.variant.label not in answered]
    known = [(run, facts) for run, facts in runs if run.result]
    notes = []
    for text in _distinct(note for run, _ in known for note in run.notes):
        chosen = [facts for run, facts in known if text in run.notes]
        others = [facts for run, facts in known if text not in run.notes]
        notes.append(Note(text, describe_scope(chosen, others or unknown)))
    return notes


def _seeds_of(variant: Variant, seeds: int | Sequence[int]) -> Sequence[int]:
    first = variant.scenario.seed
    return range(first, first + seeds) if isinstance(seeds, int) else seeds


def _distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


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


def nonzero_figures(sweep: SweepResults) -> list[str]:
    """Those that are not zero in every run."""
    return [name for name in sweep.figure_names if any(r.figures.get(name) for r in sweep.runs)]


def name_columns(sweep: SweepResults) -> tuple[list[str], Callable[[Variant], list[str]]]:
    """The headings and cells that tell variants apart: their settings if those do, or labels."""
    keys = sweep.keys

    def settings(variant: Variant) -> list[str]:
        return [variant.settings.get(key, "") for key in keys]

    if keys and len({tuple(settings(v)) for v in sweep.variants}) == len(sweep.variants):
        return keys, settings
    return ["variant"], lambda variant: [variant.label]


def summary_table(sweep: SweepResults) -> Table:
    figures, (names, cells) = nonzero_figures(sweep), name_columns(sweep)
    rows = []
    for variant in sweep.variants:
        runs, summary = sweep.runs_of(variant.label), sweep.summary(variant.label)
        row = [*map(Cell, cells(variant)), Cell(_tally(runs))]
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


def _tally(runs: Sequence[Run]) -> str:
    ended = sum(run.ended for run in runs)
    if not ended:
        return "not run"
    left = f", {len(runs) - ended} not run" if ended < len(runs) else ""
    return f"{sum(run.ok for run in runs)}/{ended}{left}"


def _cell(spread: Spread | None, unit: Unit) -> Cell:
    if spread is None:
        return Cell("-")
    share = (spread.high - spread.low) / 2 / abs(spread.mean or math.inf)
    margin = f"±{share:.{0 if share >= 0.01 else 1}%}" if share >= 0.001 else ""
    return Cell(unit(spread.mean), margin)


def render_csv(sweep: SweepResults) -> str:
    """Every row has all the notes, so that none is lost when rows are filtered."""
    keys, figures = sweep.keys, sweep.figure_names
    notes = "; ".join(map(str, sweep.scoped_notes))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        map(_csv_cell, ("label", *keys, "seed", "engine", "ok", *figures, "error", "notes"))
    )
    for run in sweep.runs:
        settings = map(run.variant.settings.get, keys)
        outcome = str(run.ok).lower(), *map(run.figures.get, figures), run.problem, notes
        writer.writerow(
            map(_csv_cell, (run.variant.label, *settings, run.seed, sweep.engine, *outcome))
        )
    return text.getvalue()


def _csv_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text
