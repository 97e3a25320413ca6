"""The sending half of a QP: sprays writes, and resends what was trimmed or lost."""

import math
from collections import OrderedDict
from dataclasses import dataclass, replace

from mrc_fabric.fabric import DATA_OVERHEAD
from mrc_host import wire
from mrc_host.connection import Connection
from mrc_host.headers import Ack, Mark, Nack, NackReason, Opcode, Probe, Sack, Syndrome
from mrc_host.messages import Message, SendQueue
from mrc_host.paths import Path
from mrc_host.retries import Retries
from mrc_host.sequence import Arrivals, unwrap
from mrc_host.work import MPR_UNIT, Completion, QpStats

_REFUSALS: dict[int, str] = {
    Syndrome.INVALID_REQUEST: "the peer refused the write as an invalid request",
    Syndrome.REMOTE_ACCESS_ERROR: "the peer refused the write: wrong key, or outside the region",
    Syndrome.REMOTE_OPERATIONAL_ERROR: "the peer could not carry out the write",
}


@dataclass(slots=True)
class _Sent:
    psn: int
    message: Message
    path: Path
    size: int = 0
    sent_at: float = 0.0
    repeated: bool = False
    # An earlier copy was only presumed lost, so an acknowledgement may be for either.
    ambiguous: bool = False


class Requestor:
    def __init__(self, connection: Connection) -> None:
        self.peer = connection.peer
        self.error: str | None = None
        self._link = connection
        self._queue = SendQueue(
            connection.local.first_psn, connection.fabric.mtu, connection.remote
        )
        self._acked = Arrivals(connection.local.first_psn)
        self._in_flight: OrderedDict[int, _Sent] = OrderedDict()  # In the order of sending.
        self._to_resend: OrderedDict[int, _Sent] = OrderedDict()
        self._newest_delivered = -math.inf
        self._retries = Retries()
        # Since when the first message has had all its SACKs and lacked only the transport ACK.
        self._awaiting_ack_since = math.inf
        self._probe_id = 0
        self._stats = QpStats(packets_by_plane=[0] * connection.fabric.planes)
        self._paths_used: set[Path] = set()

    @property
    def stats(self) -> QpStats:
        by_plane = list(self._stats.packets_by_plane)
        return replace(self._stats, paths_used=len(self._paths_used), packets_by_plane=by_plane)

    @property
    def busy(self) -> bool:
        return bool(self._queue.unfinished)

    @property
    def can_send(self) -> bool:
        if self.peer.in_flight >= self.peer.congestion.window:
            return False
        limit = self._acked.cumulative + self._link.remote.mpr * MPR_UNIT
        return bool(self._to_resend) or (self._queue.has_packet and self._queue.next_psn <= limit)

    @property
    def deadline(self) -> float:
        oldest = next(iter(self._in_flight.values())).sent_at if self._in_flight else math.inf
        return min(min(oldest, self._awaiting_ack_since) + self._timeout, self.peer.paths.probe_at)

    def post(self, message: Message, now: float) -> None:
        if not self.busy:
            self._retries.on_progress(now)
        self._queue.post(message)
        if self.error is not None:
            self._flush(now)

    def send(self, planes: int, now: float) -> None:
        """Sends one packet on one of these planes. Resending comes first."""
        if self._to_resend:
            _, packet = self._to_resend.popitem(last=False)
            packet.path = self.peer.paths.pick(planes, avoid=packet.path)
            packet.repeated = True
        else:
            packet = _Sent(*self._queue.take_packet(), self.peer.paths.pick(planes))
        payload = packet.message.payload_size(packet.psn, self._mtu)
        packet.size = max(payload + DATA_OVERHEAD, self._link.timing.min_data_charge)
        packet.sent_at = now
        self._in_flight[packet.psn] = packet
        self.peer.in_flight += packet.size
        self._transmit(packet, now, ask=packet.psn == packet.message.last_psn or not self.can_send)

    def on_sack(self, sack: Sack, flags: int, now: float) -> None:
        cack = unwrap(sack.cack_psn, self._acked.cumulative)
        base = cack + sack.sack_offset
        trigger_psn = cack if sack.pr else cack + sack.ack_psn_offset
        highest = base + sack.sack_bitmap.bit_length() - 1 if sack.sack_bitmap else cack
        if max(cack, trigger_psn, highest) >= self._queue.next_psn:
            return  # It acknowledges what was never sent.

        rtt = None
        if sack.pr:
            self.peer.paths.on_probe_reply(sack.entropy, now)
        elif (trigger := self._find(trigger_psn, sack.entropy, flags)) is not None:
            rtt = self._on_round_trip(trigger, now)
            if sack.m == Mark.SKIP_ONCE:
                self.peer.paths.on_congested(trigger.path)
            elif sack.m == Mark.ALWAYS_SKIP:
                self.peer.paths.retire(trigger.path, now)
        new = self._acked.merge_up_to(cack)
        new += self._acked.merge(base, sack.sack_bitmap) + self._acked.merge(trigger_psn, 1)
        size = self._on_arrived(new, now)
        self.peer.congestion.on_ack(size=size, rtt=rtt, marked=sack.m == Mark.SKIP_ONCE, now=now)
        self._resend_holes(now)

    def on_nack(self, nack: Nack, flags: int, now: float) -> None:
        packet = self._find(unwrap(nack.nack_psn, self._acked.cumulative), nack.entropy, flags)
        if packet is None:
            return
        if nack.nack_reason == NackReason.UNEXP_EVENT:
            self.fail("the peer reported an unexpected event", now)
            return
        self._queue_resend(packet)
        if nack.nack_reason in (NackReason.TRIMMED, NackReason.TRIMMED_LASTHOP):
            self._stats.trims += 1
            packet.path.trimmed += 1
            self.peer.congestion.on_trim(size=packet.size, now=now)
        if nack.nack_reason == NackReason.TRIMMED:
            self.peer.paths.on_congested(packet.path)
        self._retries.on_setback(self.peer.timeout, now)
        if self._retries.exhausted:
            self._give_up("every packet was trimmed or refused", now)

    def on_ack(self, ack: Ack, wire_psn: int, now: float) -> None:
        psn = unwrap(wire_psn, self._acked.cumulative)
        if psn >= self._queue.next_psn:
            return
        unfinished = self._queue.unfinished
        if ack.syndrome == Syndrome.ACK:
            size = self._on_arrived(self._acked.merge_up_to(psn), now)
            self.peer.congestion.on_ack(size=size, rtt=None, marked=False, now=now)
            while unfinished and unfinished[0].last_psn <= psn and not unfinished[0].refusal:
                self._complete(None, now)
                self._retries.on_progress(now)
                self._awaiting_ack_since = math.inf
            self._watch_for_ack(now)
        elif ack.syndrome in _REFUSALS and psn in self._in_flight:
            self._on_refused(self._in_flight[psn].message, _REFUSALS[ack.syndrome])
        # A refusal waits its turn, because the writes before it may still succeed.
        if unfinished and unfinished[0].refusal:
            self.fail(unfinished[0].refusal, now)

    def on_timer(self, now: float) -> None:
        timeout = self._timeout
        while (
            self._in_flight
            and (packet := next(iter(self._in_flight.values()))).sent_at + timeout <= now
        ):
            self._stats.timeouts += 1
            self._retries.on_timeout(packet.sent_at, self.peer.timeout, now)
            self._on_lost(packet, now)
        if self._awaiting_ack_since + timeout <= now:
            self._retries.on_timeout(self._awaiting_ack_since, self.peer.timeout, now)
            self._ask_for_ack(now)
        if self._retries.exhausted:
            carrier = self._link.ports.up
            self._give_up("no path reached it" if carrier else "no port here has carrier", now)
        elif self.peer.paths.probe_at <= now:
            for path in self.peer.paths.start_probe_round(now):
                self._probe(path, now)

    def fail(self, reason: str, now: float) -> None:
        """Puts the QP in error. Its first write carries the reason, and the rest are flushed."""
        self.error = reason
        self._forget_from(-math.inf)
        self._awaiting_ack_since = math.inf
        if self.busy:
            self._complete(reason, now)
        self._flush(now)

    @property
    def _mtu(self) -> int:
        return self._link.fabric.mtu

    @property
    def _timeout(self) -> float:
        return self._retries.timeout(self.peer.timeout)

    def _transmit(self, packet: _Sent, now: float, *, ask: bool) -> None:
        path, dscps = packet.path, self._link.fabric.dscp
        dscp = dscps.trimmable_retx if packet.repeated else dscps.trimmable
        opcode, headers, payload = packet.message.packet(packet.psn, self._mtu)
        flags = (wire.ACK_REQUEST if ask else 0) | (wire.RETRANSMISSION if packet.repeated else 0)
        frame = path.framer.frame(
            dscp,
            opcode,
            self._link.remote.qpn,
            packet.psn,
            headers,
            payload,
            flags=flags,
            ecn=wire.ECT0,
        )
        self._link.ports.send(path.route.plane, frame, now, self._link.timing.min_data_charge)
        path.sent += 1
        self._paths_used.add(path)
        self._stats.packets += 1
        self._stats.retransmits += packet.repeated
        self._stats.packets_by_plane[path.route.plane] += 1

    def _probe(self, path: Path, now: float) -> None:
        link = self._link
        self._probe_id = (self._probe_id + 1) % 2**15
        probe = Probe(self._probe_id, link.local.qpn & 0xFFFF, link.remote.qpn & 0xFFFF)
        frame = path.framer.frame(
            link.fabric.dscp.trimmable, Opcode.PROBE, link.remote.qpn, 0, probe.pack()
        )
        link.ports.send(path.route.plane, frame, now)

    def _find(self, psn: int, entropy: int, flags: int) -> _Sent | None:
        """The packet in flight that a SACK or NACK answers, unless it answers an earlier copy."""
        packet = self._in_flight.get(psn)
        if packet is None or packet.repeated != bool(flags & wire.RETRANSMISSION):
            return None
        return packet if packet.path.route.ev == entropy else None

    def _on_round_trip(self, packet: _Sent, now: float) -> float | None:
        if packet.ambiguous:
            return None
        self.peer.measure(now - packet.sent_at)
        return now - packet.sent_at

    def _on_arrived(self, psns: list[int], now: float) -> int:
        """Returns the bytes that have left the window."""
        size = 0
        for psn in psns:
            if given_up := self._to_resend.pop(psn, None):
                self._stats.bytes_delivered += given_up.message.payload_size(psn, self._mtu)
            if (packet := self._in_flight.pop(psn, None)) is None:
                continue
            self._stats.bytes_delivered += packet.message.payload_size(psn, self._mtu)
            size += packet.size
            if not packet.ambiguous:
                self._newest_delivered = max(self._newest_delivered, packet.sent_at)
                self.peer.paths.on_delivered(packet.path, packet.sent_at)
        self.peer.in_flight -= size
        if psns:
            self._retries.on_progress(now)
            self._watch_for_ack(now)
        return size

    def _resend_holes(self, now: float) -> None:
        overdue = self._newest_delivered - self.peer.reorder_window
        while (
            self._in_flight and (packet := next(iter(self._in_flight.values()))).sent_at < overdue
        ):
            self._on_lost(packet, now)

    def _on_lost(self, packet: _Sent, now: float) -> None:
        packet.ambiguous = True
        self._queue_resend(packet)
        self.peer.congestion.on_loss(size=packet.size, now=now)
        self.peer.paths.on_lost(packet.path, packet.sent_at, now)

    def _queue_resend(self, packet: _Sent) -> None:
        self._to_resend[packet.psn] = self._in_flight.pop(packet.psn)
        self.peer.in_flight -= packet.size

    def _watch_for_ack(self, now: float) -> None:
        if self.busy and self._queue.unfinished[0].last_psn <= self._acked.cumulative:
            self._awaiting_ack_since = min(self._awaiting_ack_since, now)

    def _ask_for_ack(self, now: float) -> None:
        """Only a transport ACK completes a write, and a duplicate with AR set draws another."""
        message = self._queue.unfinished[0]
        path = self.peer.paths.pick(self.peer.paths.usable_planes(self._link.ports.up))
        self._stats.timeouts += 1
        self._transmit(_Sent(message.last_psn, message, path, repeated=True), now, ask=True)
        self._awaiting_ack_since = now

    def _on_refused(self, message: Message, reason: str) -> None:
        message.refusal = reason
        self._queue.stop_sending()
        self._forget_from(message.first_psn)

    def _forget_from(self, first_psn: float) -> None:
        for psn in [psn for psn in self._in_flight if psn >= first_psn]:
            self.peer.in_flight -= self._in_flight.pop(psn).size
        for psn in [psn for psn in self._to_resend if psn >= first_psn]:
            del self._to_resend[psn]

    def _give_up(self, cause: str, now: float) -> None:
        waited = f"{self._retries.stalled:.0f} s"
        self.fail(f"retries ran out: the peer acknowledged nothing for {waited}; {cause}", now)

    def _flush(self, now: float) -> None:
        self._queue.stop_sending()
        while self.busy:
            self._complete(f"flushed, because the QP failed: {self.error}", now)

    def _complete(self, error: str | None, now: float) -> None:
        message = self._queue.finish_first()
        self._link.completions.append(
            Completion(
                "write",
                self._link.local.qpn,
                len(message.source),
                work_id=message.work_id,
                seconds=now - message.posted_at,
                error=error,
            )
        )
