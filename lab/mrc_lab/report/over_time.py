"""The charts of a run over time: which part of it they show, and the faults marked on them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from mrc_fabric import Fabric
from mrc_lab.pages import Axis, Markup, duration
from mrc_lab.pages.charts import timeline_charts
from mrc_lab.pages.marks import Mark
from mrc_lab.scenario.faults import Fault
from mrc_lab.scenario.model import Scenario
from mrc_lab.scenario.results import Result
from mrc_lab.timeline import Series, Timeline
from mrc_lab.timeline.recording import CONGESTION, OTHERS

_MARGIN = 0.25  # Shown after the traffic where the rest is left out, as a share of its length.
_COUNTERS = dict(zip(CONGESTION, ("trimmed", "ecn_marked", "dropped"), strict=True))


class Window(NamedTuple):
    """The part of a run that its charts show."""

    start: float
    end: float

    @classmethod
    def of(cls, scenario: Scenario, timeline: Timeline, seconds: float) -> "Window":
        """All of it, unless most was spent waiting before the traffic or after it."""
        first = min([one.at for one in scenario.traffic] + [one.at for one in scenario.workloads])
        last = _last_active(timeline.goodput) or _last_active(timeline.plane_load) or seconds
        if not 0 < 2 * (last - first) < seconds:
            return cls(0, seconds)
        return cls(first, min(seconds, last + _MARGIN * (last - first)))

    def cut(self, series: Series) -> Series:
        """Its times count from the window's start."""
        spans = enumerate(pairwise(series.times))
        kept = [n for n, (since, until) in spans if until > self.start and since < self.end]
        times = [max(series.times[n] - self.start, 0) for n in kept] + [self.end - self.start]
        return Series(times, {name: [v[n] for n in kept] for name, v in series.values.items()})


def _last_active(series: Series) -> float:
    intervals = zip(series.times[1:], *series.values.values(), strict=False)
    return max((until for until, *values in intervals if any(values)), default=0.0)


def time_cards(scenario: Scenario, result: Result, timeline: Timeline) -> list[Markup]:
    window = Window.of(scenario, timeline, result.seconds)
    shown = replace(
        timeline,
        goodput=window.cut(arrivals(scenario.fabric, result, timeline.goodput)),
        plane_load=window.cut(_plane_load(scenario.fabric, result, timeline.plane_load)),
        queue_depth=window.cut(timeline.queue_depth),
        congestion=window.cut(timeline.congestion),
    )
    label = f"after the first {duration(window.start)}" if window.start else ""
    time = Axis(duration, label, high=window.end - window.start)
    marks = fault_marks(scenario, result.seconds, since=window.start)
    goodput, load, depth, congestion = timeline_charts(shown, time, marks)
    if window != (0, result.seconds):
        part = f"{duration(window.end - window.start)} of {duration(result.seconds)}"
        goodput = replace(
            goodput, note=f"{goodput.note}; only {part} is shown, as the rest had none"
        )

    # The legends speak for the whole run, as the headlines and tables do.
    deepest = {name: max(depths, default=0) for name, depths in timeline.queue_depth.values.items()}
    depths = [line._replace(figure=f"max {deepest[line.name]:,.0f}") for line in depth.lines]
    counts = [
        line._replace(figure=f"{result.switches[_COUNTERS[line.name]]:,}")
        for line in congestion.lines
    ]
    if result.engine != "sim":
        depth = replace(depth, note=f"{depth.note}; sampled, but the maxima are exact")
    small = load, replace(depth, lines=depths), replace(congestion, lines=counts)
    return [goodput.card(wide=True), *(chart.card() for chart in small)]


def fault_marks(scenario: Scenario, seconds: float, since: float = 0) -> list[Mark]:
    """Those that began in a run of this length, timed from `since`."""
    marks = []
    for fault in scenario.all_faults:
        if fault.at <= seconds:
            lasts = lasting(fault)
            end = seconds if lasts is None else fault.at + lasts
            marks.append(Mark(str(fault), fault.at - since, end - since))
    return marks


def lasting(fault: Fault) -> float | None:
    """None if it never ends."""
    return 0 if fault.duration is None and fault.action == "reboot" else fault.duration


def arrivals(fabric: Fabric, result: Result, acknowledged: Series) -> Series:
    """Goodput that the NICs could have carried, though acknowledgements come in bunches."""
    ends: dict[str, set[tuple[str, str]]] = defaultdict(set)
    parts = [(flow.name, flow.source, flow.target) for flow in result.flows]
    parts += [(one.name, host, host) for one in result.collectives for host in one.hosts]
    for name, sender, receiver in parts:
        ends[name if name in acknowledged.values else OTHERS].add((sender, receiver))
    limits = {name: payload_limit(fabric, ends[name]) for name in acknowledged.values}
    return _within(acknowledged, limits, payload_limit(fabric, set().union(*ends.values())))


def _plane_load(fabric: Fabric, result: Result, counted: Series) -> Series:
    """Rates that the receivers' ports could have carried, though packets are counted whole."""
    sizes = [(flow.bytes, flow.packets - flow.retransmits) for flow in result.flows]
    sizes += [(c.bytes_delivered, c.packets - c.retransmits) for c in result.collectives]
    payload = min(fabric.mtu, *(size / max(packets, 1) for size, packets in sizes))
    receivers = {flow.target for flow in result.flows}.union(*(c.hosts for c in result.collectives))
    ports = (fabric.cables.host_rates(fabric.topology.find_host(host)) for host in receivers)
    limits = [
        sum(plane) / 8 / (payload + fabric.header_bytes) for plane in zip(*ports, strict=True)
    ]
    return _within(counted, dict(zip(counted.values, limits, strict=True)), sum(limits))


def _within(series: Series, limits: Mapping[str, float], joint_limit: float) -> Series:
    """What an interval counted beyond the limits was under way before it, and is moved there."""
    values = {name: list(rates) for name, rates in series.values.items()}
    excess = dict.fromkeys(values, 0.0)
    for n, (since, until) in reversed(list(enumerate(pairwise(series.times)))):
        wanted = {name: rates[n] + excess[name] / (until - since) for name, rates in values.items()}
        allowed = {name: min(rate, limits[name]) for name, rate in wanted.items()}
        share = min(1, joint_limit / (sum(allowed.values()) or 1))
        for name, rates in values.items():
            # In real time a short burst can beat the links, so the first interval takes the rest.
            rates[n] = share * allowed[name] if n else wanted[name]
            excess[name] = (wanted[name] - rates[n]) * (until - since)
    return Series(series.times, values)


def payload_limit(fabric: Fabric, pairs: Iterable[tuple[str, str]]) -> float:
    """The most bits a second that the NICs of these senders and receivers can carry."""
    sides = (map(fabric.topology.find_host, set(side)) for side in zip(*pairs, strict=True))
    rates = (sum(sum(fabric.cables.host_rates(host)) for host in side) for side in sides)
    return min(rates, default=0) * fabric.mtu / (fabric.mtu + fabric.header_bytes)
