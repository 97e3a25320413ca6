"""Checks a fabric's tables by walking real frames through the P4 pipeline, switch by switch.

Only one switch exists at a time, so a fabric of any size can be walked. Each holds all its routes,
and has attached only the ports that the frames at it should use.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random

from mrc_bmv2 import Pipeline
from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.program import Program
from mrc_controller.entries import Entry
from mrc_controller.schema import Schema
from mrc_fabric import Fabric, InputError, Switch, addresses, paths, topology
from mrc_fabric.topology import End
from mrc_host import wire
from mrc_host.headers import Malformed, Opcode
from mrc_lab.planning.attachment import PHYSICAL_PORTS, assign_ports, attach, planned_entries
from mrc_lab.sim.entries import write_entry

Frames = Sequence[tuple[int, bytes]]  # Each with its physical port.
# Given a switch and its physical port by logical port: for each frame in, the frames out.
Forwarder = Callable[[Switch, Mapping[int, int], Frames], Sequence[Frames]]

_BODY_BYTES = 64
_WALKS_AT_ONCE = len(PHYSICAL_PORTS) // 2  # Each needs a port in and a port out.


@dataclass
class Walk:
    source: int
    target: int
    route: paths.Route
    body: bytes
    frame: bytes
    at: End  # The port on which the frame arrives next.
    problem: str | None = None

    @classmethod
    def start(cls, fabric: Fabric, source: int, target: int, plane: int, uplink: int) -> "Walk":
        """With a frame from the hosts' own framer."""
        route = paths.route(fabric, source, target, plane, uplink)
        body = Random(f"{source} {target} {route.ev}").randbytes(_BODY_BYTES)
        framer = wire.Framer(source, target, route, fabric.udp_port)
        frame = framer.frame(fabric.dscp.trimmable, Opcode.WRITE_ONLY, 16, 0, body, ecn=wire.ECT0)
        first_port = End(route.switches[0].name, source % fabric.hosts_per_t0 + 1)
        return cls(source, target, route, body, frame, first_port)

    @property
    def nodes(self) -> tuple[str, ...]:
        return paths.nodes_on(self.source, self.target, self.route)


def random_walks(fabric: Fabric, count: int, random: Random) -> list[Walk]:
    if fabric.host_count < 2:
        raise InputError("a walk needs two hosts, and this fabric has one")
    if fabric.uses_ecmp:
        raise InputError("a walk follows SRv6 paths, and this fabric routes by ECMP")
    walks = []
    for _ in range(count):
        source, target = random.sample(range(fabric.host_count), 2)
        plane, uplink = random.randrange(fabric.planes), random.randrange(fabric.t1_per_plane)
        walks.append(Walk.start(fabric, source, target, plane, uplink))
    return walks


def walk_all(fabric: Fabric, walks: Sequence[Walk], forward: Forwarder) -> Iterator[int]:
    """Gives a `problem` to each walk that strays. Yields the hops that each step has taken."""
    for hop in range(max(len(walk.route.switches) for walk in walks)):
        waiting = defaultdict(list)
        for walk in walks:
            if hop < len(walk.route.switches) and not walk.problem:
                waiting[walk.route.switches[hop]].append(walk)
        for switch, here in sorted(waiting.items()):
            for start in range(0, len(here), _WALKS_AT_ONCE):
                _cross(fabric, switch, here[start : start + _WALKS_AT_ONCE], forward)
            yield len(here)
    for walk in walks:
        walk.problem = walk.problem or _check_arrival(fabric, walk)


class EmbeddedForwarder:
    """The bundled program on the embedded runtime, with the controller's entries."""

    def __init__(self, fabric: Fabric) -> None:
        pipeline = Pipeline.bundled()
        self._fabric = fabric
        self._program = Program(pipeline.device_config)
        self._schema = Schema(pipeline.p4info)

    def __call__(self, switch: Switch, physical: Mapping[int, int], frames: Frames) -> list[Frames]:
        datapath = self._boot(attach(planned_entries(self._fabric, switch), physical))
        return [list(_through(datapath, port, frame)) for port, frame in frames]

    def _boot(self, entries: Iterable[Entry]) -> Datapath:
        datapath = Datapath(self._program, Random(0))
        for entry in self._schema.bind_all(entries):
            write_entry(datapath, entry)
        return datapath


def _through(datapath: Datapath, port: int, frame: bytes) -> Iterator[tuple[int, bytes]]:
    for out, _, state in datapath.ingress(frame, port, 0):
        if sent := datapath.egress(state, out, 0, 0, 0, 0)[0]:
            yield out, sent


def _cross(fabric: Fabric, switch: Switch, walks: Sequence[Walk], forward: Forwarder) -> None:
    cables = {port.number: port.neighbor for port in topology.ports(fabric, switch)}
    next_nodes = [dict(pairwise(walk.nodes))[switch.name] for walk in walks]
    exits = {number for number, far in cables.items() if far.node in next_nodes}
    physical = assign_ports(exits | {walk.at.port for walk in walks})
    far_ends = {port: cables[logical] for logical, port in physical.items()}
    answers = forward(switch, physical, [(physical[walk.at.port], walk.frame) for walk in walks])
    for walk, expected, sent in zip(walks, next_nodes, answers, strict=True):
        reached = [far_ends[port].node if port in far_ends else f"port {port}" for port, _ in sent]
        if reached == [expected]:
            [(port, walk.frame)] = sent
            walk.at = far_ends[port]
        elif reached:
            walk.problem = f"{switch.name} sent it to {' and '.join(reached)}"
        else:
            walk.problem = f"{switch.name} dropped it, or chose a port that is not on its path"


def _check_arrival(fabric: Fabric, walk: Walk) -> str | None:
    try:
        packet = wire.parse(walk.frame, fabric.udp_port, fabric.trim_marks)
    except Malformed as reason:
        return f"the host refused it: {reason}"
    mac = addresses.mac(addresses.Role.DOWNLINK, walk.route.plane, walk.target).to_bytes(6)
    checks = {
        "MAC address": walk.frame.startswith(mac),
        "IPv6 address": packet.destination == addresses.host_address(walk.target).packed,
        "EV": packet.entropy == walk.route.ev,
        "payload": packet.body == walk.body,
    }
    wrong = [name for name, passed in checks.items() if not passed]
    return f"it arrived with the wrong {wrong[0]}" if wrong else None
