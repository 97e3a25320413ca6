"""One host's RoCEv2 transport: deals its QPs to planes, and lets them take turns at each port."""

import heapq
import itertools
import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from random import Random
from typing import Any, NamedTuple, NoReturn

from mrc_fabric import Fabric, InputError, Timing, addresses, cables
from mrc_fabric.paths import nodes_on, route
from mrc_host import wire
from mrc_host.headers import Ack, Malformed
from mrc_host.messages import Message
from mrc_host.path import Path
from mrc_host.roce.connection import Connection
from mrc_host.roce.headers import WRITES, Opcode
from mrc_host.roce.receiver import Receiver
from mrc_host.roce.sender import Sender
from mrc_host.send_log import SendLog
from mrc_host.transport import Transport
from mrc_host.wire import Framer
from mrc_host.work import QpInfo

_SOURCE_PORTS = range(0xC000, 0x10000)
_TIMEOUT_UNIT = 4.096e-6  # InfiniBand's timeouts are this times a power of two.
_QUEUES_ON_A_PATH = 3


class _QueuePair(NamedTuple):
    peer: int
    peer_address: bytes
    path_on: Callable[[int], Path]
    sender: Sender
    receiver: Receiver


class _Agenda:
    """Senders by the time of something due, each at most once."""

    def __init__(self) -> None:
        self.next_at = math.inf
        self._heap: list[tuple[float, int, Sender]] = []
        self._listed: set[Sender] = set()
        self._order = itertools.count()

    def add(self, time: float, sender: Sender) -> None:
        if sender not in self._listed:
            self._listed.add(sender)
            heapq.heappush(self._heap, (time, next(self._order), sender))
            self.next_at = self._heap[0][0]

    def pop(self) -> Sender:
        sender = heapq.heappop(self._heap)[2]
        self._listed.remove(sender)
        self.next_at = self._heap[0][0] if self._heap else math.inf
        return sender


class RoceEndpoint(Transport[_QueuePair]):
    def __init__(self, fabric: Fabric, timing: Timing, host: int, random: Random) -> None:
        super().__init__(fabric, timing, host, random)
        self._dcqcn = fabric.roce_settings.parameters(fabric.link_rate)
        self._timeout = ack_timeout(fabric, timing)
        self._turns = [_Agenda() for _ in range(fabric.planes)]
        self._timeouts = _Agenda()  # A timeout only ever moves later, so an entry may be early.
        self._next_plane: dict[int, int] = {}  # By peer.

    def operations(self, clock: Callable[[], float]) -> dict[str, Callable[..., Any]]:
        def refuse(**_: object) -> NoReturn:
            raise InputError("this lab runs roce, which has no EVs, probes or denylist")

        return {
            **dict.fromkeys(("paths", "deny", "survey", "latest_probes", "tallies"), refuse),
            "denylist": lambda: {"entries": {}, "lossy_planes": [], "draining": 0},
            "add_trim_marks": lambda marks: None,
        }

    def send_log(self, qpn: int) -> SendLog:
        return self._pair(qpn).sender.log

    def receive(self, plane: int, frame: bytes, now: float) -> None:
        try:
            self._dispatch(wire.parse(frame, self.fabric.udp_port, ()), plane, now)
        except Malformed as reason:
            self.discarded[str(reason)] += 1

    def poll(self, now: float) -> list[tuple[int, bytes]]:
        while self._timeouts.next_at <= now:
            sender = self._timeouts.pop()
            if sender.timeout_at <= now:
                sender.on_timeout(now)
            self._schedule(sender, now)
        for plane, turns in enumerate(self._turns):
            while turns.next_at <= now and self.ports.next_free_at(1 << plane) <= now:
                sender = turns.pop()
                if sender.can_send:
                    sender.send(now)
                    self._schedule(sender, now)
        return self.ports.take_frames()

    def deadline(self) -> float:
        deadline = self._timeouts.next_at
        for plane, turns in enumerate(self._turns):
            if turns.next_at < deadline:
                deadline = min(deadline, max(turns.next_at, self.ports.next_free_at(1 << plane)))
        return deadline

    def _open(self, local: QpInfo, remote: QpInfo, target: int, now: float) -> _QueuePair:
        connection = Connection(
            self.fabric,
            self._timing,
            self._dcqcn,
            self._timeout,
            local,
            remote,
            self.ports,
            self.completions,
        )
        entropy = self._random.randrange(1, 2**16) << 16 | self._random.choice(_SOURCE_PORTS)
        path_on = cache(partial(self._path, target, entropy))
        receiver = Receiver(connection, self.memory, lambda plane: path_on(plane).framer)
        address = addresses.host_address(target).packed
        return _QueuePair(target, address, path_on, Sender(connection), receiver)

    def _close(self, qpn: int, pair: _QueuePair, now: float) -> None:
        pair.sender.fail("the QP was closed", now)

    def _post(self, qpn: int, pair: _QueuePair, message: Message, now: float) -> None:
        if pair.sender.path is None:
            planes = self.fabric.planes
            plane = self._next_plane.setdefault(pair.peer, self._random.randrange(planes))
            self._next_plane[pair.peer] = (plane + 1) % planes
            pair.sender.path = pair.path_on(plane)
        pair.sender.post(message, now)
        self._schedule(pair.sender, now)

    def _path(self, target: int, entropy: int, plane: int) -> Path:
        ends = self._host, target
        way = route(self.fabric, *ends, plane, 0)._replace(ev=entropy)
        return Path(way, Framer(*ends, way, self.fabric.udp_port), nodes_on(*ends, way))

    def _schedule(self, sender: Sender, now: float) -> None:
        if sender.path and sender.can_send:
            self._turns[sender.path.route.plane].add(max(sender.ready_at, now), sender)
        if sender.timeout_at < math.inf:
            self._timeouts.add(sender.timeout_at, sender)

    def _dispatch(self, packet: wire.Packet, plane: int, now: float) -> None:
        if packet.destination != self._address:
            raise Malformed("wrong_destination")
        if (pair := self._connected.get(packet.qpn)) is None:
            raise Malformed("unknown_qp")
        if packet.source != pair.peer_address:
            raise Malformed("wrong_source")
        if packet.opcode in WRITES:
            pair.receiver.on_write(packet, plane, now)
        elif packet.opcode == Opcode.ACK:
            pair.sender.on_ack(Ack.unpack(packet.body), packet.psn, now)
            self._schedule(pair.sender, now)
        elif packet.opcode == Opcode.CNP:
            pair.sender.control.on_cnp(now)
        else:
            raise Malformed("unknown_opcode")


@lru_cache(1)  # Every host asks, and the answer may take a look at every link.
def ack_timeout(fabric: Fabric, timing: Timing) -> float:
    """Unless it is set, the shortest that full queues along a path could not set off."""
    settings = fabric.roce_settings
    bits = 8 * settings.buffer_at(fabric.link_rate)
    drains = sorted(bits / cable.rate for cable in cables.slowest_path(fabric, bits))
    queueing = sum(drains[-_QUEUES_ON_A_PATH:])
    longest = (timing.timeout + queueing) / _TIMEOUT_UNIT
    return settings.timeout or _TIMEOUT_UNIT * 2.0 ** math.ceil(math.log2(longest))
