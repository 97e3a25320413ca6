"""One host's MRC transport: its QPs, its peers and its prober."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv6Address
from random import Random
from typing import Any

from mrc_fabric import Fabric, Timing, addresses
from mrc_host import headers, wire
from mrc_host.alarms import Alarm, Alarms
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
from mrc_host.turns import Seat, Turns
from mrc_host.work import LARGEST_MPR, MPR_UNIT, QpInfo

_WINDOWS_IN_MPR = 8  # A packet lost twice must not bring the sender to the edge.
_SACK, _PROBE = Opcode.SACK.value, Opcode.PROBE.value  # An enum's members are slow to look up.


@dataclass(slots=True)
class _Contact:
    """A peer, with its alarm and those of its QPs that have unfinished writes."""

    peer: Peer
    address: bytes
    alarm: Alarm
    busy: dict[int, "_QueuePair"] = field(default_factory=dict)


@dataclass(slots=True)
class _QueuePair:
    qpn: int
    contact: _Contact
    requestor: Requestor
    responder: Responder
    seat: Seat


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
        self._udp_port = fabric.udp_port
        self.trim_marks = set(fabric.trim_marks)  # `mrc trim` may add to them.
        self.prober = Prober(fabric, timing, host, self.ports)
        self.denylist: dict[str, frozenset[str]] = {}  # The links of each entry.
        needed = math.ceil(_WINDOWS_IN_MPR * timing.window / fabric.data_frame / MPR_UNIT)
        self._mpr = min(max(QpInfo.mpr, needed), LARGEST_MPR)
        self._contacts: dict[int, _Contact] = {}
        self._alarms = Alarms()
        self._turns = Turns(self.ports)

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
        return self._contact(target, now).peer

    def set_carrier(self, plane: int, up: bool, now: float) -> None:
        before = self.ports.offered
        self.ports.set_carrier(plane, up)
        self._on_own_ports(before, now)

    def deny(self, entry: str, links: Iterable[str], now: float) -> None:
        """Keeps all but the prober off these links. With none, it removes the entry."""
        self.denylist[entry] = frozenset(links)
        if not self.denylist[entry]:
            del self.denylist[entry]
        for contact in self._contacts.values():
            contact.peer.paths.set_denylist(self._denied_links(), now)
            self._review_all(contact, now)

    def packets_on_denied_paths(self) -> int:
        flights = (pair.requestor.flight.in_network for pair in self._connected.values())
        return sum(packet.path.denied for flight in flights for packet in flight.values())

    def receive(self, plane: int, frame: bytes, now: float) -> None:
        try:
            packet = wire.parse(frame, self._udp_port, self.trim_marks)
            if packet.destination != self._address:
                raise Malformed("wrong_destination")
            if (pair := self._connected.get(packet.qpn)) is None:
                self._on_endpoint_packet(packet, plane, now)
                return
            if packet.source != pair.contact.address:
                raise Malformed("wrong_source")
            if packet.opcode in headers.WRITES:
                pair.responder.on_write(packet, plane, now)
            elif packet.opcode != _PROBE:
                self._on_reply(pair, packet, now)
                return
            else:
                self._check_offered(plane)
                pair.responder.on_probe(packet, plane, now)
            peer = pair.contact.peer
            if path := peer.reverse.on_request(plane, packet.entropy, now):
                peer.probe(path, now)
        except Malformed as reason:
            self.discarded[str(reason)] += 1

    def poll(self, now: float) -> list[tuple[int, bytes]]:
        if self.prober.deadline <= now:
            before = self.ports.offered
            self.prober.on_timer(now)
            self.ports.withdrawn = self.prober.lossy_ports
            self._on_own_ports(before, now)
        if self._alarms.next_at <= now:
            self._alarms.ring(now)
        if self._turns.next_at <= now:
            self._turns.send(now)
        return self.ports.take_frames()

    def deadline(self) -> float:
        deadline = self._turns.next_at
        if self._alarms.next_at < deadline:
            deadline = self._alarms.next_at
        return deadline if deadline < self.prober.deadline else self.prober.deadline

    def _contact(self, target: int, now: float) -> _Contact:
        if target not in self._contacts:
            fabric, timing = self.fabric, self._timing
            congestion = self._congestion(fabric, timing)
            peer = Peer(fabric, timing, (self._host, target), self.ports, congestion, self._random)
            alarm = Alarm(self._alarms, partial(self._on_peer_alarm, target))
            contact = _Contact(peer, addresses.host_address(target).packed, alarm)
            self.peers[target], self._contacts[target] = peer, contact
            if self.denylist:
                peer.paths.set_denylist(self._denied_links(), now)
            if self.ports.offered.bit_count() < fabric.planes:
                self._on_planes_closed(contact, peer.on_own_ports(now), now)
        return self._contacts[target]

    def _open(self, local: QpInfo, remote: QpInfo, target: int, now: float) -> _QueuePair:
        contact = self._contact(target, now)
        connection = Connection(
            self.fabric,
            self._timing,
            local,
            remote,
            contact.peer,
            self.ports,
            self._alarms,
            self.completions,
        )
        requestor = Requestor(connection, lambda now: self._on_qp_alarm(pair, now))
        responder = Responder(connection, self.memory)
        pair = _QueuePair(local.qpn, contact, requestor, responder, self._turns.seat(requestor))
        return pair

    def _close(self, qpn: int, pair: _QueuePair, now: float) -> None:
        pair.responder.close()
        pair.requestor.fail("the QP was closed", now)
        self._review(pair, now)

    def _post(self, qpn: int, pair: _QueuePair, message: Message, now: float) -> None:
        if qpn not in pair.contact.busy:
            pair.contact.busy[qpn] = pair
            self._turns.start(pair.seat)
        pair.requestor.post(message, now)
        self._review(pair, now)

    def _review(self, pair: _QueuePair, now: float) -> None:
        """Follows anything that may change when a QP can send, or when it must next be woken."""
        requestor, contact = pair.requestor, pair.contact
        if not contact.peer.paths.usable_planes and requestor.busy:
            requestor.fail("every path to the peer is on the denylist", now)
        if requestor.busy:
            requestor.alarm.ring_by(requestor.deadline)
        else:
            contact.busy.pop(pair.qpn, None)
        contact.alarm.ring_by(contact.peer.deadline)
        self._turns.offer(pair.seat)

    def _review_all(self, contact: _Contact, now: float) -> None:
        contact.alarm.ring_by(contact.peer.deadline)
        for pair in list(contact.busy.values()):
            self._review(pair, now)

    def _on_qp_alarm(self, pair: _QueuePair, now: float) -> None:
        if pair.requestor.busy:
            if pair.requestor.deadline <= now or pair.contact.peer.paths.probe_at <= now:
                pair.requestor.on_timer(now)
            self._review(pair, now)

    def _on_peer_alarm(self, target: int, now: float) -> None:
        contact = self._contacts[target]
        if contact.busy:  # Then a QP does the probing.
            self._on_qp_alarm(next(iter(contact.busy.values())), now)
        contact.peer.on_timer(now)
        contact.alarm.ring_by(contact.peer.deadline)

    def _on_reply(self, pair: _QueuePair, packet: wire.Packet, now: float) -> None:
        if packet.trimmed:
            raise Malformed("trimmed_control")
        if packet.opcode == _SACK:
            pair.requestor.on_sack(Sack.unpack(packet.body), packet.flags, now)
        elif packet.opcode == Opcode.NACK:
            pair.requestor.on_nack(Nack.unpack(packet.body), packet.flags, now)
        elif packet.opcode == Opcode.ACK:
            pair.requestor.on_ack(Ack.unpack(packet.body), packet.psn, now)
        else:
            raise Malformed("unknown_opcode")
        self._review(pair, now)

    def _on_endpoint_packet(self, packet: wire.Packet, plane: int, now: float) -> None:
        if packet.qpn != headers.ENDPOINT_QPN:
            raise Malformed("unknown_qp")
        if packet.trimmed:
            raise Malformed("trimmed_control")
        if packet.source == self._address and self.prober.on_return(packet):
            return
        host = addresses.host_number(IPv6Address(packet.source))
        if not 0 <= host < self.fabric.host_count:
            raise Malformed("wrong_source")
        if packet.opcode not in (Opcode.ENDPOINT_RESPONSE, Opcode.ENDPOINT_REQUEST):
            raise Malformed("unknown_opcode")
        if is_request := packet.opcode == Opcode.ENDPOINT_REQUEST:
            self._check_offered(plane)
        contact = self._contact(host, now)
        peer, closed = contact.peer, 0
        planes = peer.paths.usable_planes
        if is_request:
            closed = peer.on_endpoint_request(packet, plane, now)
        else:
            peer.on_endpoint_response(packet, now)
        contact.alarm.ring_by(peer.deadline)
        if closed or peer.paths.usable_planes != planes:
            self._on_planes_closed(contact, closed, now)

    def _check_offered(self, plane: int) -> None:
        """An answered probe would bring the peer's traffic back to a port that was given up."""
        if not self.ports.offered >> plane & 1:
            raise Malformed("withdrawn_port")

    def _on_own_ports(self, before: int, now: float) -> None:
        if self.ports.offered != before:
            for contact in self._contacts.values():
                self._on_planes_closed(contact, contact.peer.on_own_ports(now), now)

    def _on_planes_closed(self, contact: _Contact, planes: int, now: float) -> None:
        for pair in contact.busy.values() if planes else ():
            pair.requestor.on_planes_closed(planes)
        self._review_all(contact, now)

    def _denied_links(self) -> frozenset[str]:
        return frozenset().union(*self.denylist.values())
