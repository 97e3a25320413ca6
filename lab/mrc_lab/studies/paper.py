"""Runs the paper's experiments as one sweep, and lays out each one's figures and chart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mrc_fabric import InputError
from mrc_fabric.errors import quoted
from mrc_lab import bundled, pages
from mrc_lab.pages import Axis, BarChart, Chart, Line, Mark, tag
from mrc_lab.scenario.overrides import load_with
from mrc_lab.scenario.results import Result
from mrc_lab.studies.paper_catalog import EXPERIMENTS, Experiment
from mrc_lab.studies.sweep import Sweep
from mrc_lab.studies.sweep_results import Run, Spread, Variant

_CARDS_PER_ROW = 2  # Narrower cards have no room for a fault's name.


def choose_experiments(names: Sequence[str]) -> list[Experiment]:
    """With no names, all of them."""
    known = {experiment.name: experiment for experiment in EXPERIMENTS}
    for name in names:
        if name.lower() not in known:
            raise InputError(f"no experiment {quoted(name)}; choose from {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(map(str.lower, names or known))]


def sweep_of(experiments: Sequence[Experiment], seeds: int) -> Sweep:
    variants = [variant for experiment in experiments for variant in _variants(experiment)]
    return Sweep(variants, seeds=seeds)


def _variants(experiment: Experiment) -> Iterator[Variant]:
    file = bundled.EXAMPLES / "paper" / f"{experiment.scenario or experiment.name}.yaml"
    for case, changes in experiment.cases.items():
        for contender, more in experiment.contenders.items():
            label = _label(experiment, case, contender)
            scenario = load_with(file, {**changes, **more})
            yield Variant(label, scenario, timeline=experiment.over_time)


def _label(experiment: Experiment, case: str, contender: str) -> str:
    return ", ".join(filter(None, (experiment.name, case, contender)))


@dataclass(frozen=True)
class Outcome:
    experiment: Experiment
    sweep: Sweep

    @property
    def notes(self) -> list[str]:
        runs = (self.results(*key) for key in self._keys())
        return list(dict.fromkeys(note for results in runs for r in results for note in r.notes))

    def runs(self, case: str, contender: str) -> list[Run]:
        return self.sweep.runs_of(_label(self.experiment, case, contender))

    def results(self, case: str, contender: str) -> list[Result]:
        return [run.result for run in self.runs(case, contender) if run.result]

    def spread(self, measure: str, case: str, contender: str) -> Spread | None:
        """Over the seeds. None if no run gave a result."""
        values = list(map(self.experiment.measures[measure].read, self.results(case, contender)))
        return Spread(fmean(values), min(values), max(values), len(values)) if values else None

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headings and rows. A cell has the mean and, if the seeds differ, their range."""
        experiment = self.experiment
        rows = [
            [", ".join(filter(None, (measure, case)))]
            + [self._cell(measure, case, contender) for contender in experiment.contenders]
            for measure in experiment.measures
            for case in experiment.cases
        ]
        return ["", *experiment.contenders], rows

    def to_json(self) -> dict[str, Any]:
        experiment = self.experiment
        figures = [
            {"measure": measure, "case": case, "contender": contender} | spread._asdict()
            for measure in experiment.measures
            for case, contender in self._keys()
            if (spread := self.spread(measure, case, contender))
        ]
        heading = {"name": experiment.name, "title": experiment.title}
        return heading | {
            "published": experiment.published,
            "figures": figures,
            "notes": self.notes,
        }

    def _keys(self) -> list[tuple[str, str]]:
        return [(case, one) for case in self.experiment.cases for one in self.experiment.contenders]

    def _cell(self, measure: str, case: str, contender: str) -> str:
        if (spread := self.spread(measure, case, contender)) is None:
            return "no result"
        mean, low, high = map(self.experiment.measures[measure].unit, spread[:3])
        if low == high:
            return mean
        if len({text.partition(" ")[2] for text in (mean, low, high)}) == 1:
            low, high = (text.partition(" ")[0] for text in (low, high))
        return f"{mean} ({low} to {high})"


def chart_of(outcome: Outcome) -> Chart | BarChart | None:
    """None where there is only one number to show."""
    experiment = outcome.experiment
    if experiment.over_time:
        return _over_time(outcome)
    if len(experiment.cases) * len(experiment.contenders) == 1:
        return None
    first = next(iter(experiment.measures))
    if len(experiment.cases) > 1:
        groups, note = {case: (first, case) for case in experiment.cases}, first
    else:
        groups, note = {measure: (measure, "") for measure in experiment.measures}, "goodput"
    series = {
        contender: [
            spread.mean if (spread := outcome.spread(*key, contender)) else None
            for key in groups.values()
        ]
        for contender in experiment.contenders
    }
    if experiment.caveat:
        note += f"; {experiment.caveat}"
    unit = experiment.measures[first].unit
    return BarChart(experiment.title, list(groups), series, Axis(unit), note=note)


def render_paper(outcomes: Sequence[Outcome], seeds: int) -> str:
    cards = []
    for outcome in outcomes:
        experiment, plot = outcome.experiment, chart_of(outcome)
        cards.append(
            pages.card(
                experiment.title,
                tag("p", tag("b", "Published: "), experiment.published),
                plot.body() if plot else None,
                pages.table(*outcome.table()),
                pages.notes(outcome.notes),
                note=f"mrc paper {experiment.name}",
                wide=len(experiment.contenders) > _CARDS_PER_ROW,
            )
        )
    about = f"on sim; the mean and range of {seeds} seed{'s' * (seeds > 1)}"
    rows = (
        pages.grid(*cards[at : at + _CARDS_PER_ROW]) for at in range(0, len(cards), _CARDS_PER_ROW)
    )
    return pages.page("The MRC paper's experiments", *rows, subtitle=about)


def _over_time(outcome: Outcome) -> Chart | None:
    run = outcome.runs("", "MRC")[0]
    if not (run.result and run.result.timeline):
        return None
    goodput = run.result.timeline.goodput
    [rates] = goodput.values.values()
    line = Line("MRC", list(zip(goodput.times, [*rates, rates[-1]], strict=True)))
    end = run.result.seconds
    marks = [Mark(str(f), f.at, f.at + (f.duration or end)) for f in run.scenario.faults]
    time = Axis(pages.duration, high=end)
    note = f"goodput, seed {run.seed}"
    return Chart(
        outcome.experiment.title, [line], time, Axis(pages.rate), "steps", marks, note=note
    )
