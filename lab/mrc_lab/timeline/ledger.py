"""Turns readings of the switches' counters into totals that outlast a switch's reboot."""

import heapq
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from mrc_controller.counters import SwitchCounters
from mrc_fabric import Fabric, topology
from mrc_lab.timeline.data import MAX_PORTS, PortTotals
from mrc_lab.timeline.track import Sample

TO_HOSTS, BETWEEN_SWITCHES = DEPTHS = "to hosts", "between switches"
CONGESTION = "trimmed", "ECN-marked", "dropped"


class PortReading(NamedTuple):
    """A port's data queue, in packets."""

    sent: int = 0
    trimmed: int = 0
    ecn_marked: int = 0
    dropped: int = 0
    high_water: int = 0
    depth: int = 0


Readings = Mapping[str, Mapping[int, PortReading]]  # By switch and port.

_COUNTS = 4  # The fields of a reading that only grow, and add up.
_NOTHING = PortReading()


def data_queues(switches: Mapping[str, SwitchCounters]) -> Readings:
    return {
        name: {
            row["port"]: PortReading._make(
                [row["packets"][field] for field in PortReading._fields[:_COUNTS]]
                + [row["high_water"], row["depth"]]
            )
            for row in counters["queues"]
            if row["carries"] == "data"
        }
        for name, counters in switches.items()
    }


class Ledger:
    def __init__(self, fabric: Fabric, before: Readings) -> None:
        """Counts from the readings `before`. A port that is not in them counts from zero."""
        self.planes = [f"plane {plane}" for plane in range(fabric.planes)]
        self._fabric = fabric
        self._switches = {switch.name: switch for switch in topology.switches(fabric)}
        self._last = {name: dict(ports) for name, ports in before.items()}
        self._totals: Counter[str] = Counter()
        self._by_port: dict[tuple[str, int], PortReading] = {}

    def enter(self, time: float, readings: Readings) -> Sample:
        """Ports that are left out of the readings count as idle, and lose nothing by it."""
        depths = dict.fromkeys(DEPTHS, 0)
        for name, ports in readings.items():
            switch, last = self._switches[name], self._last.setdefault(name, {})
            for port, now in ports.items():
                faces_host = switch.tier == 0 and port <= self._fabric.hosts_per_t0
                place = TO_HOSTS if faces_host else BETWEEN_SWITCHES
                depths[place] = max(depths[place], now.depth)
                if now != (before := last.get(port, _NOTHING)):
                    rebooted = now.sent < before.sent
                    sent = self._book(name, port, _NOTHING if rebooted else before, now)
                    self._totals[self.planes[switch.plane]] += sent if faces_host else 0
            last.update(ports)
        return Sample(time, dict(self._totals), depths)

    def port(self, switch: str, port: int) -> PortReading:
        """Its totals so far, and its latest depth."""
        return self._by_port.get((switch, port), _NOTHING)

    def busiest_ports(self) -> list[PortTotals]:
        def pressure(key: tuple[str, int]) -> tuple[int, ...]:
            port = self._by_port[key]
            return port.trimmed + port.dropped, port.high_water, port.sent

        chosen = heapq.nlargest(MAX_PORTS, self._by_port, key=pressure)
        neighbors = {
            (name, port.number): port.neighbor.node
            for name in {name for name, _ in chosen}
            for port in topology.ports(self._fabric, self._switches[name])
        }
        return [PortTotals(key[0], neighbors[key], *self._by_port[key][:-1]) for key in chosen]

    def _book(self, switch: str, port: int, before: PortReading, now: PortReading) -> int:
        sent, *congestion = gains = [max(0, now[n] - before[n]) for n in range(_COUNTS)]
        self._totals.update(dict(zip(CONGESTION, congestion, strict=True)))
        so_far = self.port(switch, port)
        self._by_port[switch, port] = PortReading._make(
            [so_far[n] + gain for n, gain in enumerate(gains)]
            + [max(so_far.high_water, now.high_water), now.depth]
        )
        return sent
