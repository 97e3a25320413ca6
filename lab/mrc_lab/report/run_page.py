"""The report of one run."""

import shlex
from collections import Counter
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

from mrc_lab import pages
from mrc_lab.pages import Axis, Figure, Mark, Markup, duration, percent, rate, tag
from mrc_lab.pages.summary import describe_fabric
from mrc_lab.pages.timeline_charts import timeline_charts
from mrc_lab.report.collective_cards import collective_cards
from mrc_lab.report.fabric_cards import planes_card, queues_card
from mrc_lab.report.flow_cards import completion_cards
from mrc_lab.report.settings import scenario_text
from mrc_lab.result import CollectiveResult, FlowResult, Result
from mrc_lab.scenario import Scenario

_MOST_FAULTS = 100
_LONGEST_DOWNLOAD = 100_000  # The link holds a second copy of the text.


def render_report(
    scenario: Scenario, result: Result, *, title: str = "run", p4: Path | None = None
) -> str:
    """The text of an HTML file. Its charts need a result from `run_scenario(timeline=True)`."""
    over_time, fabric = [], []
    if timeline := result.timeline:
        time = Axis(duration, high=result.seconds)
        goodput, *others = timeline_charts(timeline, time, _marks(scenario, result.seconds))
        over_time = [goodput.card(wide=True), *(chart.card() for chart in others)]
        fabric = [planes_card(scenario, result, timeline), queues_card(timeline)]
    verdict = pages.badge("all intact", "good") if result.ok else pages.badge("FAILED", "bad")
    about = f"{result.engine} · {describe_fabric(scenario.fabric)} · seed {scenario.seed}"
    return pages.page(
        title,
        pages.notes(result.notes),
        pages.figures(_headlines(result)),
        pages.grid(
            *over_time,
            *collective_cards(result),
            *completion_cards(result),
            *fabric,
            _faults_card(result),
        ),
        _repeat_card(scenario, result, p4),
        subtitle=verdict + tag("span", about),
    )


def _marks(scenario: Scenario, seconds: float) -> list[Mark]:
    marks = []
    for fault in [fault for fault in scenario.all_faults if fault.at <= seconds][:_MOST_FAULTS]:
        lasts = 0 if fault.action == "reboot" else seconds
        lasts = lasts if fault.duration is None else fault.duration
        marks.append(Mark(str(fault), fault.at, fault.at + lasts))
    return marks


def _headlines(result: Result) -> list[Figure]:
    flows, switches = result.flows, Counter(result.switches)
    parts: list[FlowResult | CollectiveResult] = [*flows, *result.collectives]
    packets, resent = sum(p.packets for p in parts), sum(p.retransmits for p in parts)
    figures = [
        Figure("Goodput", rate(8 * result.bytes_delivered / result.seconds), "over the whole run"),
        Figure("Time", duration(result.seconds), f"for {pages.size(result.bytes_delivered)}"),
    ]
    if flows:
        intact = f"{sum(flow.intact for flow in flows):,} of {len(flows):,} intact"
        figures.append(Figure("Slowest flow", duration(max(f.seconds for f in flows)), intact))
    for first in result.collectives[:1]:
        figures.append(Figure("Bus bandwidth", f"{first.busbw:.4g} GB/s", first.name))
    return [
        *figures,
        Figure("Resent", percent(resent / max(packets, 1)), f"{resent:,} of {packets:,} packets"),
        Figure("Trimmed", f"{switches['trimmed']:,}", f"{switches['ecn_marked']:,} ECN-marked"),
        Figure(
            "Dropped by queues",
            f"{switches['dropped']:,}",
            f"{sum(part.timeouts for part in parts):,} timeouts",
        ),
    ]


def _faults_card(result: Result) -> Markup | None:
    if not result.faults:
        return None
    rows = (
        (
            fault.fault,
            duration(fault.at),
            "none measured" if fault.failover_seconds is None else duration(fault.failover_seconds),
        )
        for fault in result.faults[:_MOST_FAULTS]
    )
    note = "failover ends with the last data packet sent into the fault"
    if len(result.faults) > _MOST_FAULTS:
        note = f"the first {_MOST_FAULTS} of {len(result.faults):,}"
    return pages.card("Faults", pages.table(("fault", "at", "failover"), rows), note=note)


def _repeat_card(scenario: Scenario, result: Result, p4: Path | None) -> Markup:
    text = scenario_text(scenario)
    command = ["mrc", "run", "scenario.yaml", "--engine", result.engine]
    command += ["--p4", str(p4)] if p4 else []
    name: str = "scenario.yaml"
    if len(text) <= _LONGEST_DOWNLOAD:
        name = tag("a", name, download=name, href=f"data:application/yaml,{quote(text)}")
    if result.engine == "sim":
        promise = "The same release gives the same result, packet for packet."
    else:
        promise = "In real time the seed fixes the payloads, but not the timing or the losses."
    return pages.card(
        "Repeat this run",
        tag("p", "Save the settings as ", name, f". {promise}"),
        pages.code(shlex.join(command)),
        pages.code(text),
        note=f"mrc-lab {metadata.version('mrc-lab')}",
    )
