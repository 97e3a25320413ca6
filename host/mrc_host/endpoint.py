"""One host's MRC transport: its QPs, its peers and its prober."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable
from ipaddress import IPv6Address
from random import Random
from typing import Any, NamedTuple

from mrc_fabric import Fabric, Timing, addresses
from mrc_host import headers, wire
from mrc_host.congestion import CongestionFactory
from mrc_host.connection import Connection
from mrc_host.headers import Ack, Malformed, Nack, Opcode, Sack
from mrc_host.messages import Message
from mrc_host.nscc import Nscc
from mrc_host.operations import Operator
from mrc_host.peer import Peer
from mrc_host.prober import Prober
from mrc_host.requestor import Requestor
from mrc_host.responder import Responder
from mrc_host.send_log import SendLog
from mrc_host.transport import Transport, check_range
from mrc_host.work import LARGEST_MPR, MPR_UNIT, QpInfo

_WINDOWS_IN_MPR = 8  # A packet lost twice must not bring the sender to the edge.


class _QueuePair(NamedTuple):
    peer_address: bytes
    requestor: Requestor
    responder: Responder


class Endpoint(Transport[_QueuePair]):
    def __init__(
        self,
        fabric: Fabric,
        timing: Timing,
        host: int,
        random: Random,
        congestion: CongestionFactory = Nscc,
    ) -> None:
        super().__init__(fabric, timing, host, random)
        self.peers: dict[int, Peer] = {}
        self._congestion = congestion
        self.trim_marks = set(fabric.trim_marks)  # `mrc trim` may add to them.
        self.prober = Prober(fabric, timing, host, self.ports)
        self.denylist: dict[str, frozenset[str]] = {}  # The links of each entry.
        needed = math.ceil(_WINDOWS_IN_MPR * timing.window / fabric.data_frame / MPR_UNIT)
        self._mpr = min(max(QpInfo.mpr, needed), LARGEST_MPR)
        # Only QPs with something to do are visited, the least recently served first.
        self._sending: OrderedDict[int, Requestor] = OrderedDict()
        self._owing_sack: dict[int, Responder] = {}
        self._peers_with_timers: dict[Peer, None] = {}

    def start_probing(self, now: float) -> None:
        self.prober.start(now)

    def operations(self, clock: Callable[[], float]) -> dict[str, Callable[..., Any]]:
        return Operator(self, clock).operations

    def send_log(self, qpn: int) -> SendLog:
        return self._pair(qpn).requestor.log

    def set_penalty(self, qpn: int, penalty: int) -> None:
        check_range("penalty", penalty, 0, 127)
        self._pair(qpn).responder.penalty = penalty

    def peer(self, target: int, now: float) -> Peer:
        if target not in self.peers:
            fabric, timing = self.fabric, self._timing
            congestion = self._congestion(fabric, timing)
            peer = Peer(fabric, timing, (self._host, target), self.ports, congestion, self._random)
            self.peers[target] = peer
            if self.denylist:
                peer.paths.set_denylist(self._denied_links(), now)
            if self.ports.offered.bit_count() < fabric.planes:
                self._on_planes_closed(peer, peer.on_own_ports(now))
        return self.peers[target]

    def set_carrier(self, plane: int, up: bool, now: float) -> None:
        before = self.ports.offered
        self.ports.set_carrier(plane, up)
        self._on_own_ports(before, now)

    def deny(self, entry: str, links: Iterable[str], now: float) -> None:
        """Keeps all but the prober off these links. With none, it removes the entry."""
        self.denylist[entry] = frozenset(links)
        if not self.denylist[entry]:
            del self.denylist[entry]
        for peer in self.peers.values():
            peer.paths.set_denylist(self._denied_links(), now)
            self._peers_with_timers[peer] = None

    def packets_on_denied_paths(self) -> int:
        flights = (requestor.flight.in_network for requestor in self._sending.values())
        return sum(packet.path.denied for flight in flights for packet in flight.values())

    def receive(self, plane: int, frame: bytes, now: float) -> None:
        try:
            self._dispatch(wire.parse(frame, self.fabric.udp_port, self.trim_marks), plane, now)
        except Malformed as reason:
            self.discarded[str(reason)] += 1

    def poll(self, now: float) -> list[tuple[int, bytes]]:
        if self.prober.deadline <= now:
            before = self.ports.offered
            self.prober.on_timer(now)
            self.ports.withdrawn = self.prober.lossy_ports
            self._on_own_ports(before, now)
        for qpn, responder in list(self._owing_sack.items()):
            responder.on_timer(now)
            if responder.deadline == math.inf:
                del self._owing_sack[qpn]
        for qpn, requestor in list(self._sending.items()):
            if not requestor.peer.paths.usable_planes and requestor.busy:
                requestor.fail("every path to the peer is on the denylist", now)
            elif requestor.busy and requestor.deadline <= now:
                requestor.on_timer(now)
            if not requestor.busy:
                del self._sending[qpn]
                self._peers_with_timers[requestor.peer] = None
        for peer in list(self._peers_with_timers):
            peer.on_timer(now)
            if peer.deadline == math.inf:
                del self._peers_with_timers[peer]
        while self._sending and self._send_one(now):
            pass
        return self.ports.take_frames()

    def deadline(self) -> float:
        times = [self.prober.deadline]
        times += [responder.deadline for responder in self._owing_sack.values()]
        times += [peer.deadline for peer in self._peers_with_timers]
        for requestor in self._sending.values():
            times.append(requestor.deadline)
            if requestor.can_send:
                times.append(self.ports.next_free_at(requestor.peer.paths.usable_planes))
        return min(times)

    def _open(self, local: QpInfo, remote: QpInfo, target: int, now: float) -> _QueuePair:
        peer = self.peer(target, now)
        connection = Connection(
            self.fabric, self._timing, local, remote, peer, self.ports, self.completions
        )
        return _QueuePair(
            addresses.host_address(target).packed,
            Requestor(connection),
            Responder(connection, self.memory),
        )

    def _close(self, qpn: int, pair: _QueuePair, now: float) -> None:
        self._owing_sack.pop(qpn, None)
        pair.requestor.fail("the QP was closed", now)

    def _post(self, qpn: int, pair: _QueuePair, message: Message, now: float) -> None:
        pair.requestor.post(message, now)
        self._sending[qpn] = pair.requestor

    def _send_one(self, now: float) -> bool:
        if free := self.ports.free(now):
            for qpn, requestor in self._sending.items():
                if requestor.can_send and (planes := requestor.peer.paths.usable_planes & free):
                    requestor.send(planes, now)
                    self._sending.move_to_end(qpn)
                    return True
        return False

    def _dispatch(self, packet: wire.Packet, plane: int, now: float) -> None:
        if packet.destination != self._address:
            raise Malformed("wrong_destination")
        if packet.qpn == headers.ENDPOINT_QPN:
            self._on_endpoint_packet(packet, plane, now)
            return
        pair = self._connected.get(packet.qpn)
        if pair is None:
            raise Malformed("unknown_qp")
        if packet.source != pair.peer_address:
            raise Malformed("wrong_source")
        if packet.opcode in headers.WRITES:
            pair.responder.on_write(packet, plane, now)
            pair.requestor.peer.on_qp_request(packet, plane, now)
            self._owing_sack[packet.qpn] = pair.responder
        elif packet.opcode == Opcode.PROBE:
            self._check_offered(plane)
            pair.responder.on_probe(packet, plane, now)
            pair.requestor.peer.on_qp_request(packet, plane, now)
        elif packet.trimmed:
            raise Malformed("trimmed_control")
        elif packet.opcode == Opcode.SACK:
            pair.requestor.on_sack(Sack.unpack(packet.body), packet.flags, now)
        elif packet.opcode == Opcode.NACK:
            pair.requestor.on_nack(Nack.unpack(packet.body), packet.flags, now)
        elif packet.opcode == Opcode.ACK:
            pair.requestor.on_ack(Ack.unpack(packet.body), packet.psn, now)
        else:
            raise Malformed("unknown_opcode")

    def _on_endpoint_packet(self, packet: wire.Packet, plane: int, now: float) -> None:
        if packet.trimmed:
            raise Malformed("trimmed_control")
        if packet.source == self._address and self.prober.on_return(packet):
            return
        host = addresses.host_number(IPv6Address(packet.source))
        if not 0 <= host < self.fabric.host_count:
            raise Malformed("wrong_source")
        if packet.opcode == Opcode.ENDPOINT_RESPONSE:
            self.peer(host, now).on_endpoint_response(packet, now)
        elif packet.opcode == Opcode.ENDPOINT_REQUEST:
            self._check_offered(plane)
            peer = self.peer(host, now)
            self._on_planes_closed(peer, peer.on_endpoint_request(packet, plane, now))
        else:
            raise Malformed("unknown_opcode")

    def _check_offered(self, plane: int) -> None:
        """An answered probe would bring the peer's traffic back to a port that was given up."""
        if not self.ports.offered >> plane & 1:
            raise Malformed("withdrawn_port")

    def _on_own_ports(self, before: int, now: float) -> None:
        if self.ports.offered != before:
            for peer in self.peers.values():
                self._on_planes_closed(peer, peer.on_own_ports(now))

    def _on_planes_closed(self, peer: Peer, planes: int) -> None:
        self._peers_with_timers[peer] = None
        for requestor in self._sending.values() if planes else ():
            if requestor.peer is peer:
                requestor.on_planes_closed(planes)

    def _denied_links(self) -> frozenset[str]:
        return frozenset().union(*self.denylist.values())
