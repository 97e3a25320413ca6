"""The sending half of a QP: sprays writes, and resends what was trimmed or lost."""

import math
from collections.abc import Callable, Sequence

from mrc_fabric.fabric import DATA_OVERHEAD
from mrc_host import wire
from mrc_host.alarms import Alarm
from mrc_host.congestion import Feedback
from mrc_host.connection import Connection
from mrc_host.flight import Flight, Sent
from mrc_host.headers import REFUSALS, Ack, Mark, Nack, NackReason, Opcode, Probe, Sack, Syndrome
from mrc_host.messages import Contents, Message, SendQueue
from mrc_host.path import Path
from mrc_host.responder import PACKETS_PER_SACK
from mrc_host.retries import Retries
from mrc_host.send_log import SendLog
from mrc_host.sequence import Arrivals, unwrap
from mrc_host.work import MPR_UNIT

TAIL_PROBES = 2  # Between one sign of progress and the next. Then the timeout takes over.

_CALM_PACKETS = 2 * PACKETS_PER_SACK  # In a smaller window, every packet asks for a SACK.
_SKIP_ONCE, _ALWAYS_SKIP = Mark.SKIP_ONCE.value, Mark.ALWAYS_SKIP.value


class Requestor:
    def __init__(self, connection: Connection, on_alarm: Callable[[float], None]) -> None:
        self.alarm = Alarm(connection.alarms, on_alarm)
        self.peer = connection.peer
        self.error: str | None = None
        self.log = SendLog(connection.fabric.planes)
        self.flight = Flight(connection.peer)
        self._link = connection
        self._mtu = connection.fabric.mtu
        self._full_frame = connection.fabric.data_frame
        self._least_charge = connection.timing.min_data_charge
        self._dscp = connection.fabric.dscp.trimmable
        self._remote_qpn = connection.remote.qpn
        self._psn_window = connection.remote.mpr * MPR_UNIT
        self._paths = connection.peer.paths
        self._round_trip = connection.peer.round_trip
        self._queue = SendQueue(connection.local.first_psn, self._mtu, connection.remote)
        self._acked = Arrivals(connection.local.first_psn)
        self._retries = Retries(connection.timing)
        self._newest_delivered = -math.inf  # When the latest packet known to have arrived was sent.
        self._last_sent_at = -math.inf
        # Since when the first message has had all its SACKs and lacked only the transport ACK.
        self._awaiting_ack_since = math.inf
        self._probe_id = 0
        self._tail_probes: dict[int, float] = {}  # When each was sent, by its id.

    @property
    def busy(self) -> bool:
        return bool(self._queue.unfinished)

    @property
    def has_packet(self) -> bool:
        queue = self._queue
        if queue.has_packet and queue.next_psn <= self._acked.cumulative + self._psn_window:
            return True
        return bool(self.flight.to_resend)

    @property
    def deadline(self) -> float:
        oldest_at, awaiting = self.flight.oldest_at, self._awaiting_ack_since
        timeout = self._retries.timeout(self._round_trip.timeout)
        timeout_at = (oldest_at if oldest_at < awaiting else awaiting) + timeout
        probe_at = self._tail_probe_at(oldest_at)
        return probe_at if probe_at < timeout_at else timeout_at

    def post(self, message: Message, now: float) -> None:
        if not self.busy:
            self._retries.on_progress(now)
            self._paths.on_traffic(now)
        self._queue.post(message)
        if self.error is not None:
            self._flush(now)

    def send(self, planes: int, now: float) -> bool:
        """Sends one packet on one of these planes. Returns whether another could follow it."""
        flight, peer = self.flight, self.peer
        if flight.to_resend:
            psn, packet = flight.to_resend.popitem(last=False)
            packet.path = self._paths.pick(planes, avoid=packet.path)
            packet.copies += 1
            packet.sent_at = now
            contents = packet.message.packet(psn, self._mtu)
        else:
            psn, message = self._queue.take_packet()
            contents = message.packet(psn, self._mtu)
            payload_size, path = len(contents[2]), self._paths.pick(planes)
            if (size := payload_size + DATA_OVERHEAD) < self._least_charge:
                size = self._least_charge
            packet = Sent(psn, message, payload_size, size, path, now, path, now)
        was_empty = not flight.in_network
        flight.in_network[psn] = packet
        peer.in_flight += packet.size
        window = peer.congestion.window
        more = peer.in_flight < window and self.has_packet
        calm = more and psn != packet.message.last_psn and window >= _CALM_PACKETS * packet.size
        self._transmit(packet, contents, 0 if calm else wire.ACK_REQUEST, now)
        if was_empty:  # Further packets only put the deadline off.
            self.alarm.ring_by(self.deadline)
        return more

    def on_sack(self, sack: Sack, flags: int, now: float) -> None:
        acked, peer = self._acked, self.peer
        cack, bitmap, mark = unwrap(sack.cack_psn, acked.cumulative), sack.sack_bitmap, sack.m
        base = cack + sack.sack_offset
        trigger_psn = cack if sack.pr else cack + sack.ack_psn_offset
        unsent = self._queue.next_psn
        if (
            cack >= unsent
            or trigger_psn >= unsent
            or (bitmap and base + bitmap.bit_length() > unsent)
        ):
            return  # It acknowledges what was never sent.

        rtt = path = None
        if sack.pr:
            probed_at = self._tail_probes.get(sack.ack_psn_offset, -math.inf)
            self._newest_delivered = max(self._newest_delivered, probed_at)
            if mark != _ALWAYS_SKIP:
                path = peer.on_probe_reply(sack.entropy, now)
        elif trigger := self.flight.get(trigger_psn):
            rtt = self._measure(trigger, sack, flags, now)
            if mark and _answers(trigger, sack.entropy, flags):
                path = trigger.path
            if trigger.presumed_lost and not flags & wire.RETRANSMISSION:
                self._paths.on_false_alarm(trigger.first_path, now)
        if path and mark == _SKIP_ONCE:
            path.marked += 1
            path.skip = True
        elif path and mark == _ALWAYS_SKIP:
            self._paths.retire([path], now)

        size = self._on_arrived(acked.merge(base, bitmap, cack), now)
        if not acked.has(trigger_psn):
            size += self._on_arrived(acked.merge(trigger_psn, 1), now)
        feedback = Feedback(size, rtt, mark == _SKIP_ONCE, sack.rcv_cwnd_pen, sack.restore_cwnd)
        peer.congestion.on_ack(feedback, in_flight=peer.in_flight, now=now)
        for packet in self.flight.sent_by(self._newest_delivered - self._round_trip.reorder_window):
            if not packet.presumed_lost:  # MRC lets a packet be inferred lost only once.
                self._on_lost(packet, now)

    def on_nack(self, nack: Nack, flags: int, now: float) -> None:
        packet = self.flight.in_network.get(unwrap(nack.nack_psn, self._acked.cumulative))
        if packet is None or not _answers(packet, nack.entropy, flags):
            return
        if nack.nack_reason == NackReason.UNEXP_EVENT:
            self.fail("the peer reported an unexpected event", now)
            return
        self.flight.queue_resend(packet)
        if nack.nack_reason in (NackReason.TRIMMED, NackReason.TRIMMED_LASTHOP):
            self.log.counts.trims += 1
            packet.path.trimmed += 1
            self.peer.congestion.on_trim(size=packet.size, in_flight=self.peer.in_flight, now=now)
        if nack.nack_reason == NackReason.TRIMMED:
            packet.path.skip = True
        self._retries.on_setback(self._round_trip.timeout, now)
        if self._retries.exhausted:
            self._give_up("every packet was trimmed or refused", now)

    def on_ack(self, ack: Ack, wire_psn: int, now: float) -> None:
        psn = unwrap(wire_psn, self._acked.cumulative)
        if psn >= self._queue.next_psn:
            return
        unfinished = self._queue.unfinished
        if ack.syndrome == Syndrome.ACK:
            size = self._on_arrived(self._acked.merge_up_to(psn), now)
            self.peer.congestion.on_ack(Feedback(size), in_flight=self.peer.in_flight, now=now)
            while unfinished and unfinished[0].last_psn <= psn and not unfinished[0].refusal:
                self._complete(None, now)
                self._retries.on_progress(now)
                self._awaiting_ack_since = math.inf
            self._watch_for_ack(now)
        elif ack.syndrome in REFUSALS and (refused := self.flight.get(psn)):
            refused.message.refusal = REFUSALS[ack.syndrome]
            self._queue.stop_sending()
            self.flight.forget(lambda packet: packet.psn >= refused.message.first_psn)
        # A refusal waits its turn, because the writes before it may still succeed.
        if unfinished and unfinished[0].refusal:
            self.fail(unfinished[0].refusal, now)

    def on_planes_closed(self, planes: int) -> None:
        """A port has gone. What was on its way needs no waiting for, and was not congestion."""
        for packet in list(self.flight.in_network.values()):
            if planes >> packet.path.plane & 1:
                packet.presumed_lost = True
                self.flight.queue_resend(packet)

    def on_timer(self, now: float) -> None:
        base = self._round_trip.timeout
        timeout = self._retries.timeout(base)
        while self.flight.oldest_at + timeout <= now:
            packet = next(iter(self.flight.in_network.values()))
            self.log.counts.timeouts += 1
            self._retries.on_timeout(packet.sent_at, base, now)
            self._on_lost(packet, now)
        if self._awaiting_ack_since + timeout <= now:
            self._retries.on_timeout(self._awaiting_ack_since, base, now)
            self._ask_for_ack(now)
        if self._retries.exhausted:
            carrier = self._link.ports.up
            self._give_up("no path reached it" if carrier else "no port here has carrier", now)
            return
        dscps = self._link.fabric.dscp
        if self._tail_probe_at(self.flight.oldest_at) <= now:
            self._probe(self._any_path(), dscps.trimmable, now)  # It must not overtake data.
            self._tail_probes[self._probe_id] = self._last_sent_at = now
        if self._paths.probe_at <= now:
            for path in self._paths.start_probe_round(now):
                self._probe(path, dscps.control, now)

    def fail(self, reason: str, now: float) -> None:
        """Puts the QP in error. Its first write carries the reason, and the rest are flushed."""
        self.error = reason
        self.flight.forget(lambda packet: True)
        self._awaiting_ack_since = math.inf
        if self.busy:
            self._complete(reason, now)
        self._flush(now)

    def _tail_probe_at(self, oldest_at: float) -> float:
        """With nothing more to send, no later packet would reveal a loss. A probe stands in."""
        if len(self._tail_probes) >= TAIL_PROBES:
            return math.inf
        trip = self._round_trip
        quiet_at = self._last_sent_at + trip.typical + trip.base / 2
        overdue_at = oldest_at + trip.reorder_window + trip.base / 8
        return quiet_at if quiet_at > overdue_at else overdue_at

    def _any_path(self) -> Path:
        return self._paths.pick(self._paths.usable_planes)

    def _transmit(self, packet: Sent, contents: Contents, flags: int, now: float) -> None:
        link, path, dscp = self._link, packet.path, self._dscp
        if repeated := packet.copies > 1:
            dscp, flags = link.fabric.dscp.trimmable_retx, flags | wire.RETRANSMISSION
        opcode, headers, payload = contents
        frame = path.framer.frame(
            dscp, opcode, self._remote_qpn, packet.psn, headers, payload, flags, wire.ECT0
        )
        link.ports.send(path.plane, frame, now, self._least_charge)
        self._last_sent_at = now
        self.log.add(path, repeated, now)

    def _probe(self, path: Path, dscp: int, now: float) -> None:
        link = self._link
        self._probe_id = (self._probe_id + 1) % 2**15
        probe = Probe(self._probe_id, link.local.qpn & 0xFFFF, link.remote.qpn & 0xFFFF)
        frame = path.framer.frame(dscp, Opcode.PROBE, link.remote.qpn, 0, probe.pack())
        link.ports.send(path.plane, frame, now)

    def _measure(self, packet: Sent, sack: Sack, flags: int, now: float) -> float | None:
        """The round trip, if it is certain which copy the SACK answers."""
        if not flags & wire.RETRANSMISSION:
            rtt = now - packet.first_sent_at
        elif packet.copies == 2 or not packet.presumed_lost:
            rtt = now - packet.sent_at
        else:
            return None
        self._round_trip.measure(rtt)
        if (service_time := sack.service_time) is None or service_time > rtt:
            return None
        rtt -= service_time
        # A short packet is quicker on every link, which must not pass for a shorter path.
        if (shortfall := self._full_frame - packet.size) > 0:
            rtt += (len(packet.path.nodes) - 1) * shortfall * self._link.timing.byte_time
        return rtt

    def _on_arrived(self, psns: Sequence[int], now: float) -> int:
        """Returns the bytes that have left the window."""
        if not psns:
            return 0
        flight, size, delivered = self.flight, 0, 0
        for psn in psns:
            if packet := flight.in_network.pop(psn, None):
                size += packet.size
            elif not (packet := flight.to_resend.pop(psn, None)):
                continue
            delivered += packet.payload_size
            if not packet.presumed_lost:
                if packet.sent_at > self._newest_delivered:
                    self._newest_delivered = packet.sent_at
                self._paths.on_delivered(packet.path, packet.sent_at, now)
        self.peer.in_flight -= size
        self.log.counts.bytes_delivered += delivered
        self._retries.on_progress(now)
        self._tail_probes.clear()
        self._watch_for_ack(now)
        return size

    def _on_lost(self, packet: Sent, now: float) -> None:
        packet.presumed_lost = True
        self.flight.queue_resend(packet)
        self.peer.congestion.on_loss(size=packet.size, now=now)
        self._paths.on_lost(packet.path, packet.sent_at, now)

    def _watch_for_ack(self, now: float) -> None:
        unfinished = self._queue.unfinished
        if unfinished and unfinished[0].last_psn <= self._acked.cumulative:
            self._awaiting_ack_since = min(self._awaiting_ack_since, now)

    def _ask_for_ack(self, now: float) -> None:
        """Only a transport ACK completes a write, and a duplicate with AR set draws another."""
        message = self._queue.unfinished[0]
        self.log.counts.timeouts += 1
        path = self._any_path()
        duplicate = Sent(message.last_psn, message, 0, 0, path, now, path, now, copies=2)
        self._transmit(duplicate, message.packet(duplicate.psn, self._mtu), wire.ACK_REQUEST, now)
        self._awaiting_ack_since = now

    def _give_up(self, cause: str, now: float) -> None:
        waited = f"{self._retries.stalled:.0f} s"
        self.fail(f"retries ran out: the peer acknowledged nothing for {waited}; {cause}", now)

    def _flush(self, now: float) -> None:
        self._queue.stop_sending()
        while self.busy:
            self._complete(f"flushed, because the QP failed: {self.error}", now)

    def _complete(self, error: str | None, now: float) -> None:
        message = self._queue.finish_first()
        self._link.completions.append(message.completion(self._link.local.qpn, error, now))


def _answers(packet: Sent, entropy: int, flags: int) -> bool:
    """Whether a SACK or NACK is for the packet's latest copy."""
    repeated = bool(flags & wire.RETRANSMISSION)
    return repeated == (packet.copies > 1) and packet.path.route.ev == entropy
