"""Reads a running lab cheaply enough to do so while it works.

The kernel's link counters cost almost nothing, and P4Runtime reads cost much. So the first say
which ports have carried data, and only the queues of those ports are read.
"""

import itertools
import time
from collections import defaultdict
from typing import Any, NamedTuple

from mrc_fabric import topology
from mrc_host.channel import Unreachable
from mrc_lab.realtime.lab import Lab
from mrc_lab.realtime.load import QUICK_SOCKET, data_bytes
from mrc_lab.timeline.ledger import PortReading, Readings

Ends = tuple[str, str]  # A sender and a receiver.

_COUNTERS = "sent", "admitted", "trimmed", "ecn_marked", "dropped"
_QUICK_TIMEOUT = 3
_EMBEDDED_CELL_SECONDS = 250e-6


class Carried(NamedTuple):
    octets: int
    frames: int


class LinkReading(NamedTuple):
    time: float  # By `time.monotonic`.
    carried: dict[Ends, Carried]  # Since the last reading, by the links that carried data.


class QueueReading(NamedTuple):
    time: float
    queues: Readings
    cpu_seconds: float  # About what it cost the controller and the switches.


class Gauges:
    """A reading raises MrcError if the controller does not answer. A later one makes up for it.

    Links and queues may be read from a thread each.
    """

    def __init__(self, lab: Lab) -> None:
        self.ports = {
            (switch.name, port.neighbor.node): port.number
            for switch in topology.switches(lab.fabric)
            if switch.name not in lab.fabric.external
            for port in topology.ports(lab.fabric, switch)
        }
        self._lab = lab
        self._sent: dict[str, list[int]] = {}
        self._active: set[Ends] = set()
        # A failed link counts nothing, though its queue may. Taking turns finds those too.
        self._turns = itertools.cycle(self.ports)

    def read_links(self) -> LinkReading:
        reply = ask_quickly(self._lab, "links")
        carried = {}
        for name, now in reply["sent"].items():
            if octets := data_bytes(before := self._sent.get(name, now), now):
                sender, _, receiver = name.partition("--")
                carried[sender, receiver] = Carried(octets, now[1] - before[1])
        self._sent = reply["sent"]
        self._active.update(carried)
        return LinkReading(reply["time"], carried)

    def read_queues(self, *, every_port: bool = False) -> QueueReading:
        """Of the ports that `read_links` has seen at work since the last time."""
        chosen = {*self._active, *itertools.islice(self._turns, 1)}
        self._active -= chosen
        wanted = defaultdict(list)
        for ends, port in self.ports.items():
            if every_port or ends in chosen:
                wanted[ends[0]].append(port)
        counters = [*_COUNTERS, "high_water"] if every_port else _COUNTERS
        asked = time.monotonic()
        reply = self._lab.request("controller", "data_queues", ports=wanted, counters=counters)
        queues = {
            switch: {int(port): _port_reading(**counts) for port, counts in ports.items()}
            for switch, ports in reply["results"].items()
        }
        # A queue that holds packets is read again, until it is seen empty.
        self._active |= {
            ends
            for ends, port in self.ports.items()
            if port in queues.get(ends[0], ()) and queues[ends[0]][port].depth
        }
        cost = reply["cpu_seconds"]
        if self._lab.engine == "embedded":
            cost += _EMBEDDED_CELL_SECONDS * len(counters) * sum(map(len, wanted.values()))
        return QueueReading((asked + time.monotonic()) / 2, queues, cost)


def ask_quickly(lab: Lab, operation: str) -> Any:
    """The controller answers these even while it is busy with the switches."""
    try:
        return lab.request(QUICK_SOCKET, operation, timeout=_QUICK_TIMEOUT)
    except Unreachable:
        raise Unreachable("the controller is not answering") from None


def _port_reading(admitted: int, **counts: int) -> PortReading:
    return PortReading(**counts, depth=max(0, admitted - counts["sent"]))
