"""The last minute of a lab's links and queues."""

from collections import Counter
from collections.abc import Mapping

from mrc_fabric import Fabric, topology
from mrc_fabric.cables import cable
from mrc_fabric.fabric import DATA_OVERHEAD
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_lab.pages.planes import Direction
from mrc_lab.realtime.lab import Lab
from mrc_lab.timeline import Series, Timeline
from mrc_lab.timeline.data import MAX_NAMES
from mrc_lab.timeline.gauges import Ends, Gauges
from mrc_lab.timeline.ledger import CONGESTION, DEPTHS, Ledger
from mrc_lab.timeline.recording import OTHERS
from mrc_lab.timeline.track import Sample, Window

WINDOW_SECONDS = 60

# Queues are read as often as links, unless that would keep the controller busier than this.
_CONTROLLER_SHARE = 0.025
_IPV6_HEADER = 40
_ROCE_OVERHEAD = 78  # Ethernet, IPv6, UDP, BTH and ICRC.


class Traffic:
    def __init__(self, lab: Lab) -> None:
        self._fabric = lab.fabric
        self._gauges = Gauges(lab)
        before = self._gauges.read_queues(every_port=True)
        self._ledger = Ledger(lab.fabric, before.queues)
        self._queues_read_at = self._queues_due = before.time
        self._links_read_at = self._gauges.read_links().time
        self._hosts = Window(WINDOW_SECONDS, self._links_read_at)
        self._switches = Window(WINDOW_SECONDS, before.time)
        self._payload_bits: Counter[str] = Counter()
        self._loads: dict[Ends, float] = {}
        self._queues: dict[Ends, Direction] = {}

    def read(self) -> None:
        """Raises MrcError, and then shows no load rather than an old one."""
        self._loads, queues, self._queues = {}, self._queues, {}
        self._read_links()
        self._queues = self._read_queues() if self._links_read_at >= self._queues_due else queues

    def directions(self) -> dict[Ends, Direction]:
        return {
            ends: self._queues.get(ends, Direction())._replace(load=self._loads.get(ends, 0.0))
            for ends in self._loads.keys() | self._queues.keys()
        }

    def timeline(self, now: float) -> Timeline:
        """Its times count back from `now`, and its goodput is by receiving host."""
        self._hosts.move_to(now)
        self._switches.move_to(now)
        hosts = map(topology.host_name, range(self._fabric.host_count))
        return Timeline(
            goodput=_busiest(self._hosts.rates(h for h in hosts if h in self._payload_bits)),
            plane_load=self._switches.rates(self._ledger.planes),
            queue_depth=self._switches.peaks(DEPTHS),
            congestion=self._switches.rates(CONGESTION),
            ports=[],
        )

    def _read_links(self) -> None:
        now, carried = self._gauges.read_links()
        seconds, self._links_read_at = now - self._links_read_at, now
        for ends, (octets, frames) in carried.items():
            capacity = cable(self._fabric, *ends).rate * seconds
            self._loads[ends] = 8 * (octets + frames * WIRE_OVERHEAD) / capacity
            if ends[1].startswith("h"):
                self._payload_bits[ends[1]] += 8 * (octets - frames * _headers(self._fabric))
        self._hosts.add(Sample(now, dict(self._payload_bits), {}))

    def _read_queues(self) -> dict[Ends, Direction]:
        now, readings, cpu_seconds = self._gauges.read_queues()
        seconds, self._queues_read_at = now - self._queues_read_at, now
        self._queues_due = self._links_read_at + cpu_seconds / _CONTROLLER_SHARE
        earlier = {
            ends: self._ledger.port(ends[0], port)
            for ends, port in self._gauges.ports.items()
            if port in readings.get(ends[0], ())
        }
        self._switches.add(self._ledger.enter(now, readings))
        queues = {}
        for ends, before in earlier.items():
            after = self._ledger.port(ends[0], self._gauges.ports[ends])
            queues[ends] = Direction(
                depth=after.depth,
                trimmed=(after.trimmed - before.trimmed) / seconds,
                ecn_marked=(after.ecn_marked - before.ecn_marked) / seconds,
                dropped=(after.dropped - before.dropped) / seconds,
            )
        return queues


def _headers(fabric: Fabric) -> int:
    if fabric.transport == "roce":
        return _ROCE_OVERHEAD
    return DATA_OVERHEAD - _IPV6_HEADER * fabric.uses_ecmp


def _busiest(series: Series) -> Series:
    """Leaves out the idle, and sums those for which a chart has no colour."""
    values: Mapping[str, list[float]] = {k: v for k, v in series.values.items() if any(v)}
    if len(values) <= MAX_NAMES:
        return Series(series.times, dict(values))
    kept = sorted(values, key=series.total)[1 - MAX_NAMES :]
    rest = zip(*(rates for name, rates in values.items() if name not in kept), strict=True)
    named = {name: rates for name, rates in values.items() if name in kept}
    return Series(series.times, named | {OTHERS: [sum(rates) for rates in rest]})
