"""Builds the simulated fabric, and lets faults act on it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from random import Random
from typing import Any

from mrc_bmv2 import Pipeline
from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.program import Program
from mrc_controller.counters import SwitchCounters, read_counters
from mrc_controller.ecmp import ecmp_entries
from mrc_controller.entries import Entry
from mrc_controller.reconcile import plan
from mrc_controller.schema import Schema
from mrc_controller.tables import build_entries
from mrc_fabric import Fabric, Switch, Timing, topology
from mrc_fabric.topology import End, Link
from mrc_host.core.transport import open_transport
from mrc_host.core.work import Completion
from mrc_lab.engines.capture import Capture
from mrc_lab.engines.sim.clock import Clock
from mrc_lab.engines.sim.nodes import SimHost, SimSwitch
from mrc_lab.engines.sim.traffic_manager import TrafficManager, Wire


class Network:
    def __init__(
        self,
        fabric: Fabric,
        pipeline: Pipeline,
        seed: int,
        on_completion: Callable[[int, Completion], None],
        capture: Capture | None = None,
        traffic_manager: type[TrafficManager] = TrafficManager,
    ) -> None:
        self.clock = Clock()
        self.timing = Timing.of(fabric, real_time=False)
        self.table_writes: Counter[str] = Counter()
        self._fabric = fabric
        self._failed: frozenset[str] = frozenset()  # The links that routing knows to be down.
        self._program, self._schema = _load(pipeline.device_config, pipeline.p4info)
        self._bound: dict[str, Entry] = {}  # Most entries are the same in many switches.
        self._capture = capture
        self._random = Random(f"network {seed}")
        self._wires: dict[End, Wire] = {}
        self._far_ends: dict[End, End] = {}
        for link in fabric.topology.links():
            self._far_ends |= {link.lower: link.upper, link.upper: link.lower}

        self._switches = {
            switch: SimSwitch(
                self.clock,
                partial(self._boot, switch),
                partial(traffic_manager, self.clock, partial(self._wire, switch.name)),
            )
            for switch in fabric.topology.switches
        }
        self._nodes: dict[str, SimSwitch | SimHost] = {
            s.name: node for s, node in self._switches.items()
        }
        self.hosts: list[SimHost] = []
        for number in range(fabric.host_count):
            name = topology.host_name(number)
            endpoint = open_transport(fabric, self.timing, number, Random(f"{name} {seed}"))
            host = self._nodes[name] = SimHost(self.clock, endpoint, partial(on_completion, number))
            host.wires = [self._wire(name, plane) for plane in range(fabric.planes)]
            self.hosts.append(host)

    @property
    def idle(self) -> bool:
        return all(switch.idle for switch in self._switches.values())

    def request(self, host: str, operation: str, **arguments: Any) -> Any:
        """Performs an operation that an operator would ask of a host's agent."""
        node = self.hosts[self._fabric.topology.find_host(host)]
        reply = node.endpoint.operations(lambda: self.clock.now)[operation](**arguments)
        node.poll()
        return reply

    def set_link(self, link: Link, loss: float, carrier: bool) -> None:
        for end in (link.lower, link.upper):
            self._wire(*end).loss = loss
        if isinstance(host := self._nodes[link.lower.node], SimHost):
            host.endpoint.set_carrier(link.plane, carrier, self.clock.now)
            host.poll()

    def set_power(self, switch: Switch, on: bool) -> None:
        self._switches[switch].set_power(on)
        if on:
            self.table_writes[switch.name] += len(self._entries(switch, self._failed))

    def reroute(self, failed: frozenset[str]) -> None:
        """Does what the controller would: the fewest writes that take ECMP round these links."""
        before, self._failed = self._failed, failed
        for switch in self._fabric.topology.rerouted_by(before ^ failed):
            old, new = (list(ecmp_entries(self._fabric, switch, x)) for x in (before, failed))
            updates = plan(self._schema.bind_all(old), self._schema.bind_all(new))
            if updates:
                self.table_writes[switch.name] += len(updates)
            if datapath := self._switches[switch].datapath:
                for kind, entry in updates:
                    write_entry(datapath, entry, kind)

    def counters(self) -> dict[str, SwitchCounters]:
        """Reads the counters of each switch that has seen a frame since it last started."""
        return {
            switch.name: read_counters(
                partial(self._read_cells, node.datapath),
                (port.number for port in self._fabric.topology.ports(switch)),
            )
            for switch, node in self._switches.items()
            if node.datapath
        }

    def _read_cells(self, datapath: Datapath, cells: Sequence[tuple[str, int]]) -> list[int]:
        arrays = {
            name: datapath.counters[self._schema.counter(name).preamble.name]
            for name in dict(cells)
        }
        return [arrays[name].get(index, (0,))[0] for name, index in cells]

    def _boot(self, switch: Switch) -> Datapath:
        datapath = Datapath(self._program, self._random)
        entries = map(self._bind, self._entries(switch, self._failed))
        # The last entry for a key wins.
        for entry in {entry.key: entry for entry in entries}.values():
            write_entry(datapath, entry)
        return datapath

    def _bind(self, entry: Entry) -> Entry:
        if (text := repr(entry)) not in self._bound:
            self._bound[text] = self._schema.bind(entry)
        return self._bound[text]

    def _entries(self, switch: Switch, failed: frozenset[str]) -> list[Entry]:
        return build_entries(self._fabric, self.timing, switch, failed)

    def _wire(self, node: str, port: int) -> Wire:
        """Returns a port's wire, even if it has no cable: a user's program may send there."""
        end = End(node, port)
        if end not in self._wires:
            far = self._far_ends.get(end)
            rate, delay = self._fabric.cables.between(node, far.node if far else "")
            wire = self._wires[end] = Wire(self.clock, 8 / rate, delay, self._random.random)
            if far:
                peer, wire.far_port = self._nodes[far.node], far.port
                wire.receive, wire.receive_message = peer.receive, peer.receive_message
                wire.record = partial(self._capture.add, node, far.node) if self._capture else None
        return self._wires[end]


@lru_cache(1)  # A sweep's runs can be shorter than loading the program is.
def _load(device_config: bytes, p4info: str) -> tuple[Program, Schema]:
    return Program(device_config), Schema(p4info)


def write_entry(datapath: Datapath, entry: Entry, kind: str = "insert") -> None:
    """Inserts, modifies or deletes an entry that is already bound, without P4Runtime."""
    table = datapath.tables[entry.table]
    if entry.is_default:
        table.set_default(entry.action, entry.params)
    elif kind == "delete":
        table.delete(entry.match, entry.priority)
    else:
        change = table.insert if kind == "insert" else table.modify
        change(entry.match, entry.action, entry.params, entry.priority)
