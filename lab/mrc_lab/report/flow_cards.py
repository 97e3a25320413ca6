"""How long the flows took."""

from mrc_lab import pages
from mrc_lab.pages import Axis, Chart, Line, Markup, duration, percent, rate
from mrc_lab.result import FlowResult, Result

_MOST_ROWS = 24
_FEWEST_FOR_A_CURVE = 12
_CURVE_POINTS = 200


def completion_cards(result: Result) -> list[Markup]:
    flows, note = result.flows, "from posting a write to its completion at the sender"
    if not flows:
        return []
    if len(flows) > _MOST_ROWS:
        flows = sorted(flows, key=lambda flow: (flow.intact, -flow.seconds))[:_MOST_ROWS]
        note = f"the {_MOST_ROWS} slowest of {len(result.flows):,}, failures first"
    longest = max(flow.seconds for flow in flows) or 1
    headings = "flow", "from", "to", "", "time", "size", "goodput", "resent", "timeouts", "paths"
    table = pages.table(headings, (_row(flow, longest) for flow in flows), labels=4)
    cards = [pages.card("Completion times", table, note=note, wide=True)]
    if len(times := sorted(f.seconds for f in result.flows if f.intact)) >= _FEWEST_FOR_A_CURVE:
        cards.append(_distribution(times).card(wide=True))
    return cards


def _row(flow: FlowResult, longest: float) -> tuple[object, ...]:
    failure = pages.tag("span", f"failed: {flow.error or 'the bytes differ'}", class_="bad")
    return (
        flow.name,
        flow.source,
        flow.target,
        pages.meter(flow.seconds / longest) if flow.intact else failure,
        duration(flow.seconds),
        pages.size(flow.bytes),
        rate(flow.goodput_bps),
        percent(round(flow.retransmits / max(flow.packets, 1), 4)),
        f"{flow.timeouts:,}",
        flow.paths_used,
    )


def _distribution(times: list[float]) -> Chart:
    ranks = sorted({*range(0, len(times), -(-len(times) // _CURVE_POINTS)), len(times) - 1})
    median, tail = (times[-(-len(times) * share // 100) - 1] for share in (50, 99))
    line = Line(
        "intact flows",
        [(0, 0), *((times[rank], (rank + 1) / len(times)) for rank in ranks), (times[-1], 1)],
        figure=f"median {duration(median)}, 99th percentile {duration(tail)}",
    )
    return Chart(
        "Flows complete", [line], Axis(duration), Axis(percent), "steps", note="by the time taken"
    )
