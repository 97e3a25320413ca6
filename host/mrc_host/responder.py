"""The receiving half of a QP: places each payload as it comes, and says what has arrived."""

import heapq
import math
from typing import NamedTuple

from mrc_host import headers, wire
from mrc_host.connection import Connection
from mrc_host.headers import (
    LONGEST_SERVICE_TIME,
    SACK_BITS,
    SERVICE_TIME_UNIT,
    Ack,
    Mark,
    Nack,
    NackReason,
    Opcode,
    Probe,
    Sack,
    Syndrome,
    Write,
)
from mrc_host.memory import Memory
from mrc_host.sequence import PSN_MODULUS, Arrivals, unwrap
from mrc_host.wire import Packet
from mrc_host.work import MPR_UNIT, Completion

PACKETS_PER_SACK = 4

_RCVD_BYTES_UNIT = 256


class _Trigger(NamedTuple):
    """What a reply echoes of the packet that caused it."""

    plane: int
    entropy: int
    flags: int
    congested: bool
    psn: int
    timestamp: int | None
    arrived_at: float


class Responder:
    def __init__(self, connection: Connection, memory: Memory) -> None:
        self.deadline = math.inf  # For a SACK of stragglers that nothing else would report.
        self.penalty = 0
        self._was_penalised = False
        self._link = connection
        self._memory = memory
        self._arrivals = Arrivals(connection.remote.first_psn)
        self._window = connection.local.mpr * MPR_UNIT
        # The last packets of unfinished messages, as a heap of (PSN, length, immediate).
        self._message_ends: list[tuple[int, int, int | None]] = []
        self._held_immediates = 0
        self._messages_done = 0
        self._received_bytes = 0
        self._unreported: list[_Trigger] = []
        self._asked_at_psn = math.inf
        # The requestor's QPN comes first in both SACKs and NACKs.
        self._pdcids = connection.remote.qpn & 0xFFFF, connection.local.qpn & 0xFFFF

    def on_write(self, packet: Packet, plane: int, now: float) -> None:
        psn = unwrap(packet.psn, self._arrivals.cumulative)
        if psn > self._arrivals.cumulative + self._window:
            raise headers.Malformed("outside_window")
        timestamped = bool(packet.flags & wire.TIMESTAMPED)
        timestamp = int.from_bytes(packet.body[4:6]) if timestamped else None
        trigger = _Trigger(
            plane, packet.entropy, packet.flags, packet.congested, psn, timestamp, now
        )

        if psn in self._arrivals:
            self._sack(trigger, now)
            if packet.flags & wire.ACK_REQUEST:
                self._ack(Syndrome.ACK, self._arrivals.cumulative, trigger, now)
        elif packet.trimmed:
            self._nack(packet, trigger, now)
        else:
            write, payload = Write.unpack(packet.body, packet.opcode, timestamped)
            if refusal := self._place(packet.opcode, write, payload):
                self._ack(refusal, psn, trigger, now)
            else:
                self._on_placed(packet, write, trigger, now)

    def on_probe(self, packet: Packet, plane: int, now: float) -> None:
        probe = Probe.unpack(packet.body)
        congested = packet.congested or packet.trimmed
        trigger = _Trigger(plane, packet.entropy, 0, congested, 0, probe.tx_timestamp, now)
        self._sack(trigger, now, probe.probe_id)

    def on_timer(self, now: float) -> None:
        if self.deadline <= now:
            self._sack(self._unreported[-1], now)

    def _place(self, opcode: int, write: Write, payload: memoryview) -> Syndrome | None:
        mtu = self._link.fabric.mtu
        if opcode in headers.WHOLE_MESSAGE:
            sound = len(payload) == write.dmalen <= mtu
        elif opcode in headers.ENDS_MESSAGE:
            sound = write.dmalen > mtu and len(payload) == (write.dmalen - 1) % mtu + 1
        else:
            sound = write.dmalen > mtu == len(payload)
        no_room = self._held_immediates >= self._link.local.max_immediates
        if not sound or (write.immediate is not None and no_room):
            return Syndrome.INVALID_REQUEST
        if not payload:
            return None  # As in InfiniBand, an empty write needs no key.
        # Only the first packet says where the whole message ends.
        reach = write.dmalen if opcode == Opcode.WRITE_FIRST else len(payload)
        target = self._memory.find(write.r_key, write.va, reach)
        if target is None:
            return Syndrome.REMOTE_ACCESS_ERROR
        target[: len(payload)] = payload
        return None

    def _on_placed(self, packet: Packet, write: Write, trigger: _Trigger, now: float) -> None:
        psn, arrivals = trigger.psn, self._arrivals
        arrivals.add(psn)
        self._received_bytes += packet.udp_length + wire.IPV6_BYTES
        if packet.opcode in headers.ENDS_MESSAGE:
            heapq.heappush(self._message_ends, (psn, write.dmalen, write.immediate))
            self._held_immediates += write.immediate is not None

        if self._sack_is_due(trigger):
            self._sack(trigger, now)
        else:
            self._unreported.append(trigger)
            self.deadline = min(self.deadline, now + self._link.timing.base_rtt / 4)
        if packet.flags & wire.ACK_REQUEST and psn > arrivals.cumulative:
            self._asked_at_psn = min(self._asked_at_psn, psn)
        if self._message_ends and self._message_ends[0][0] <= arrivals.cumulative:
            self._finish_messages()
            self._ack(Syndrome.ACK, arrivals.cumulative, trigger, now)

    def _sack_is_due(self, trigger: _Trigger) -> bool:
        return bool(
            trigger.flags & (wire.ACK_REQUEST | wire.RETRANSMISSION)
            or trigger.congested
            or len(self._unreported) + 1 >= PACKETS_PER_SACK
            or self._asked_at_psn <= self._arrivals.cumulative
            # One bitmap must be able to hold every arrival that has not been reported.
            or any(abs(trigger.psn - other.psn) >= SACK_BITS for other in self._unreported)
        )

    def _finish_messages(self) -> None:
        while self._message_ends and self._message_ends[0][0] <= self._arrivals.cumulative:
            _, length, immediate = heapq.heappop(self._message_ends)
            self._messages_done += 1
            if immediate is not None:
                self._held_immediates -= 1
                self._link.completions.append(
                    Completion("immediate", self._link.local.qpn, length, immediate=immediate)
                )

    def _sack(self, trigger: _Trigger, now: float, probe_id: int | None = None) -> None:
        arrivals = self._arrivals
        cack = arrivals.cumulative
        # A probe asks about the oldest gap. Any other SACK repeats the newest arrivals.
        asked_oldest = probe_id is not None and not self._unreported
        base = cack if asked_oldest else arrivals.highest - SACK_BITS + 1
        base = max(cack, min([base, *(other.psn for other in self._unreported)]))
        service_time = min(
            int((now - trigger.arrived_at) / SERVICE_TIME_UNIT), LONGEST_SERVICE_TIME
        )
        self._was_penalised |= self.penalty > 0
        if probe_id is None:
            offset = max(trigger.psn - cack, -(2**15))
        else:
            offset = (probe_id ^ 0x8000) - 0x8000
        sack = Sack(
            Mark.SKIP_ONCE if trigger.congested else Mark.NONE,
            probe_id is not None,
            offset,
            trigger.entropy,
            *self._pdcids,
            cack_psn=cack % PSN_MODULUS,
            sack_offset=base - cack,
            sack_bitmap=arrivals.bitmap(base, SACK_BITS),
            tx_timestamp=service_time if trigger.timestamp is None else trigger.timestamp,
            ooo_count=arrivals.out_of_order,
            rcvd_bytes=-(-self._received_bytes // _RCVD_BYTES_UNIT) % 2**24,
            rcv_cwnd_pen=self.penalty,
            restore_cwnd=self._was_penalised and not self.penalty,
        )
        self._reply(trigger, Opcode.SACK, cack, sack.pack(), now)
        self._unreported.clear()
        self.deadline = math.inf
        if self._asked_at_psn <= cack:
            self._asked_at_psn = math.inf

    def _nack(self, packet: Packet, trigger: _Trigger, now: float) -> None:
        last_hop = packet.dscp == self._link.fabric.dscp.trimmed_lasthop
        reason = NackReason.TRIMMED_LASTHOP if last_hop else NackReason.TRIMMED
        nack = Nack(reason, trigger.entropy, *self._pdcids, packet.psn, trigger.timestamp or 0)
        self._reply(trigger, Opcode.NACK, packet.psn, nack.pack(), now, packet.udp_length)

    def _ack(self, syndrome: Syndrome, psn: int, trigger: _Trigger, now: float) -> None:
        ack = Ack(syndrome, self._messages_done % 2**24)
        self._reply(trigger._replace(flags=0), Opcode.ACK, psn, ack.pack(), now)

    def _reply(
        self,
        trigger: _Trigger,
        opcode: Opcode,
        psn: int,
        body: bytes,
        now: float,
        udp_length: int | None = None,
    ) -> None:
        link = self._link
        framer = link.peer.reverse.choose(trigger.plane, trigger.entropy, now).framer
        flags = trigger.flags & wire.RETRANSMISSION
        frame = framer.frame(
            link.fabric.dscp.control,
            opcode,
            link.remote.qpn,
            psn,
            body,
            flags=flags,
            udp_length=udp_length,
        )
        link.ports.send(framer.plane, frame, now)
