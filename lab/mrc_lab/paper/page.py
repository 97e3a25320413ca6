"""The experiments' charts, and the page that holds them all."""

from collections.abc import Sequence

from mrc_lab import pages
from mrc_lab.pages import Axis, BarChart, Chart, Line, Mark, tag
from mrc_lab.paper.outcome import Outcome

_ABREAST = 2  # Narrower cards have no room for a fault's name.


def chart(outcome: Outcome) -> Chart | BarChart | None:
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
    if any(name.startswith("RoCE") for name in series):
        note += "; RoCE without PFC"
    unit = experiment.measures[first].unit
    return BarChart(experiment.title, list(groups), series, Axis(unit), note=note)


def render(outcomes: Sequence[Outcome], seeds: int) -> str:
    cards = []
    for outcome in outcomes:
        experiment, plot = outcome.experiment, chart(outcome)
        cards.append(
            pages.card(
                experiment.title,
                tag("p", tag("b", "Published: "), experiment.published),
                plot.body() if plot else None,
                pages.table(*outcome.table()),
                pages.notes(outcome.notes),
                note=f"mrc paper {experiment.name}",
                wide=len(experiment.contenders) > _ABREAST,
            )
        )
    about = f"on sim; the mean and range of {seeds} seed{'s' * (seeds > 1)}"
    rows = (pages.grid(*cards[at : at + _ABREAST]) for at in range(0, len(cards), _ABREAST))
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
