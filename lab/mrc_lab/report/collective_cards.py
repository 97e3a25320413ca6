"""How the collectives went, in nccl-tests' terms."""

from mrc_lab import pages
from mrc_lab.pages import Axis, Chart, Line, Markup, duration, percent
from mrc_lab.result import CollectiveResult, Result
from mrc_lab.timeline.data import MAX_INTERVALS, MAX_NAMES

_HEADINGS = (
    *("workload", "", "ranks", "size", "time", "algbw GB/s", "busbw GB/s", "of ideal"),
    *("resent", "timeouts"),
)


def collective_cards(result: Result) -> list[Markup]:
    if not result.collectives:
        return []
    table = pages.table(_HEADINGS, map(_row, result.collectives), labels=2)
    cards = [pages.card("Collectives", table, note="the mean time of one", wide=True)]
    lines = [_steps(one) for one in result.collectives if len(one.step_seconds) > 1]
    if lines:
        last = max(line.points[-1][0] for line in lines)
        steps = Axis(label="step", low=1, high=last)
        chart = Chart(
            "Step times",
            lines[:MAX_NAMES],
            steps,
            Axis(duration),
            x_intervals=min(int(last) - 1, 10),
            note="with the computing",
        )
        cards.append(chart.card(wide=True))
    return cards


def _row(one: CollectiveResult) -> tuple[object, ...]:
    failure = pages.tag("span", f"failed: {one.error or 'the result is wrong'}", class_="bad")
    return (
        one.name,
        pages.badge("correct", "good") if one.correct else failure,
        one.ranks,
        pages.size(one.bytes),
        duration(one.seconds),
        f"{one.algbw:.4g}",
        f"{one.busbw:.4g}",
        f"{one.share_of_ideal:.1%}",
        percent(round(one.retransmits / max(one.packets, 1), 4)),
        f"{one.timeouts:,}",
    )


def _steps(one: CollectiveResult) -> Line:
    """Where there are too many to draw, the slowest of each few stands for them."""
    steps = list(enumerate(one.step_seconds, 1))
    few = -(-len(steps) // MAX_INTERVALS)
    groups = (steps[start : start + few] for start in range(0, len(steps), few))
    points = [max(group, key=lambda step: step[1]) for group in groups]
    return Line(one.name, points, figure=f"slowest {duration(max(one.step_seconds))}")
