"""The report of one run."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from mrc_fabric import Fabric, InputError, units
from mrc_lab import pages
from mrc_lab.pages import Axis, Chart, Figure, Line, Mark, Markup, duration, percent, rate, tag
from mrc_lab.pages.charts import timeline_charts
from mrc_lab.pages.planes import (
    Direction,
    FabricView,
    describe_fabric,
    draw_planes,
    faulty_parts,
    trim_threshold,
)
from mrc_lab.scenario.model import Scenario
from mrc_lab.scenario.results import CollectiveResult, FlowResult, Result
from mrc_lab.timeline import Timeline
from mrc_lab.timeline.data import MAX_INTERVALS, MAX_NAMES

_MOST_FAULTS = 100
_LONGEST_DOWNLOAD = 100_000  # The link holds a second copy of the text.

_COLLECTIVE_HEADINGS = (
    *("workload", "", "ranks", "size", "time", "algbw GB/s", "busbw GB/s", "of ideal"),
    *("resent", "timeouts"),
)

_MOST_ROWS = 24
_FEWEST_FOR_A_CURVE = 12
_CURVE_POINTS = 200

_MOST_QUEUES = 6

_Spelling = tuple[Callable[[object], float], Callable[[float], str]]

_SIZE: _Spelling = units.parse_size, units.format_size
_QUANTITIES: list[_Spelling] = [
    (units.parse_rate, units.format_rate),
    (units.parse_duration, units.format_duration),
]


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


def collective_cards(result: Result) -> list[Markup]:
    if not result.collectives:
        return []
    table = pages.table(_COLLECTIVE_HEADINGS, map(_collective_row, result.collectives), labels=2)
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


def _collective_row(one: CollectiveResult) -> tuple[object, ...]:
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


def completion_cards(result: Result) -> list[Markup]:
    flows, note = result.flows, "from posting a write to its completion at the sender"
    if not flows:
        return []
    if len(flows) > _MOST_ROWS:
        flows = sorted(flows, key=lambda flow: (flow.intact, -flow.seconds))[:_MOST_ROWS]
        note = f"the {_MOST_ROWS} slowest of {len(result.flows):,}, failures first"
    longest = max(flow.seconds for flow in flows) or 1
    headings = "flow", "from", "to", "", "time", "size", "goodput", "resent", "timeouts", "paths"
    table = pages.table(headings, (_flow_row(flow, longest) for flow in flows), labels=4)
    cards = [pages.card("Completion times", table, note=note, wide=True)]
    if len(times := sorted(f.seconds for f in result.flows if f.intact)) >= _FEWEST_FOR_A_CURVE:
        cards.append(_distribution(times).card(wide=True))
    return cards


def _flow_row(flow: FlowResult, longest: float) -> tuple[object, ...]:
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


def planes_card(scenario: Scenario, result: Result, timeline: Timeline) -> Markup:
    fabric = scenario.fabric

    def load(ends: tuple[str, str], packets: float) -> float:
        return (
            8 * packets * fabric.data_frame / (fabric.cables.between(*ends).rate * result.seconds)
        )

    directions = {
        (p.switch, p.to): Direction(
            load((p.switch, p.to), p.sent), p.high_water, p.trimmed, p.ecn_marked, p.dropped
        )
        for p in timeline.ports
    }
    # No switch counts what a host sends it, but the host does.
    directions |= {ends: Direction(load(ends, n)) for ends, n in _uplinks(fabric, result).items()}

    view = FabricView(
        directions,
        faulty_parts(
            fabric, (fault for fault in scenario.all_faults if fault.at <= result.seconds)
        ),
        trim_threshold(fabric, real_time=result.engine != "sim") / fabric.data_frame,
    )
    carried = [timeline.plane_load.total(name) for name in timeline.plane_load.values]
    captions = [f"{packets / (sum(carried) or 1):.1%} of packets" for packets in carried]
    note = "mean load in the busier direction, taking packets as full; queues at their deepest"
    return pages.card("Planes", draw_planes(fabric, view, captions), note=note, wide=True)


def _uplinks(fabric: Fabric, result: Result) -> dict[tuple[str, str], float]:
    """Packets by host and T0. A collective's are taken as shared evenly among its ranks."""
    senders = [([flow.source], flow.packets_by_plane) for flow in result.flows]
    senders += [(one.hosts, one.packets_by_plane) for one in result.collectives]
    sent: dict[tuple[str, str], float] = defaultdict(float)
    for hosts, by_plane in senders:
        for host in hosts:
            number = fabric.topology.find_host(host)
            for plane, packets in enumerate(by_plane):
                sent[host, fabric.topology.access(number, plane)[0].name] += packets / len(hosts)
    return sent


def queues_card(timeline: Timeline) -> Markup:
    rows = (
        (
            p.switch,
            p.to,
            *(f"{n:,}" for n in (p.sent, p.high_water, p.ecn_marked, p.trimmed, p.dropped)),
        )
        for p in timeline.ports[:_MOST_QUEUES]
    )
    headings = "switch", "to", "sent", "deepest", "marked", "trimmed", "dropped"
    return pages.card("Busiest queues", pages.table(headings, rows, labels=2), note="packets")


def scenario_text(scenario: Scenario) -> str:
    """YAML with every default written out, so that it does not depend on the release."""
    values = scenario.to_json()
    with suppress(InputError):
        # A name may look like a quantity, so the shorter spelling must prove to mean the same.
        if Scenario.from_values(readable := _readable("", values)) == scenario:
            values = readable
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=110)


def _readable(key: str, value: Any) -> Any:
    """100Gb/s for 100000000000b/s, wherever that is exact."""
    if isinstance(value, dict):
        return {name: _readable(name, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_readable(key, item) for item in value]
    spellings = [_SIZE] if key == "size" else _QUANTITIES if isinstance(value, str) else []
    for parse, spell in spellings:
        with suppress(ValueError):
            if parse(text := spell(parse(value)).replace(" ", "")) == parse(value):
                return text
    return value
