"""Where in the fabric a run's packets went, and where they queued."""

from collections import defaultdict

from mrc_fabric import Fabric, Switch, topology
from mrc_fabric.cables import cable
from mrc_lab import pages
from mrc_lab.pages import Markup
from mrc_lab.pages.planes import Direction, FabricView, draw_planes, faulty_parts
from mrc_lab.pages.summary import trim_threshold
from mrc_lab.result import Result
from mrc_lab.scenario import Scenario
from mrc_lab.timeline import Timeline

_MOST_QUEUES = 6


def planes_card(scenario: Scenario, result: Result, timeline: Timeline) -> Markup:
    fabric = scenario.fabric

    def load(ends: tuple[str, str], packets: float) -> float:
        return 8 * packets * fabric.data_frame / (cable(fabric, *ends).rate * result.seconds)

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
            t0 = topology.find_host(fabric, host) // fabric.hosts_per_t0
            for plane, packets in enumerate(by_plane):
                sent[host, Switch(plane, 0, t0).name] += packets / len(hosts)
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
