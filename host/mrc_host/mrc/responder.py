"""The receiving half of a QP: places each payload as it comes, and says what has arrived."""

import heapq
import math
from dataclasses import replace

from mrc_host.core import wire
from mrc_host.core.infiniband import Ack, Syndrome
from mrc_host.core.memory import Memory
from mrc_host.core.sequence import PSN_MODULUS, Arrivals, unwrap
from mrc_host.core.timers import Timer
from mrc_host.core.transport import Connection
from mrc_host.core.wire import Packet
from mrc_host.core.work import MPR_UNIT, Completion
from mrc_host.mrc import headers
from mrc_host.mrc.headers import (
    LONGEST_SERVICE_TIME,
    SACK_BITS,
    SERVICE_TIME_UNIT,
    Mark,
    Nack,
    NackReason,
    Opcode,
    Probe,
    Sack,
    read_write,
)
from mrc_host.mrc.reverse import ReverseSet

PACKETS_PER_SACK = 4

_RCVD_BYTES_UNIT = 256
_URGENT = wire.ACK_REQUEST | wire.RETRANSMISSION
_WRITE_FIRST, _SACK = Opcode.WRITE_FIRST.value, Opcode.SACK.value
_SKIP_ONCE, _NO_MARK = Mark.SKIP_ONCE.value, Mark.NONE.value

# What a reply echoes: the packet that caused it, its plane, its PSN, and when it arrived.
_Trigger = tuple[Packet, int, int, float]


class Responder:
    def __init__(self, connection: Connection, reverse: ReverseSet, memory: Memory) -> None:
        self.penalty = 0
        self._was_penalised = False
        self._connection = connection
        self._reverse = reverse
        self._memory = memory
        self._mtu = connection.fabric.mtu
        self._dscp = connection.fabric.dscp.control
        self._arrivals = Arrivals(connection.remote.first_psn)
        self._window = connection.local.mpr * MPR_UNIT
        # The last packets of unfinished messages, as a heap of (PSN, length, immediate).
        self._message_ends: list[tuple[int, int, int | None]] = []
        self._held_immediates = 0
        self._messages_done = 0
        self._received_bytes = 0
        # The arrivals that no SACK has reported: the latest, how many, and the range of their PSNs.
        self._latest: _Trigger | None = None
        self._unreported = self._lowest = self._highest = 0
        self._timer = Timer(
            connection.timers, self._on_timer
        )  # It sends a SACK if no more arrives.
        self._ack_requested_psn = math.inf
        # The requestor's QPN comes first in both SACKs and NACKs.
        self._spdcid, self._dpdcid = connection.remote.qpn & 0xFFFF, connection.local.qpn & 0xFFFF

    def on_write(self, packet: Packet, plane: int, now: float) -> None:
        arrivals = self._arrivals
        ahead = (packet.psn - arrivals.cumulative) % PSN_MODULUS
        if ahead > self._window and (ahead := unwrap(ahead, 0)) > 0:
            raise wire.Malformed("outside_window")
        psn = arrivals.cumulative + ahead
        trigger = packet, plane, psn, now
        if ahead != 1 and arrivals.has(psn):
            self._sack(trigger, now)
            if packet.flags & wire.ACK_REQUEST:
                self._ack(Syndrome.ACK, arrivals.cumulative, trigger, now)
        elif packet.trimmed:
            self._nack(trigger, now)
        elif refusal := self._place(packet, psn):
            self._ack(refusal, psn, trigger, now)
        else:
            arrivals.add(psn)
            self._report(trigger, now)
            if self._message_ends and self._message_ends[0][0] <= arrivals.cumulative:
                self._finish_messages()
                self._ack(Syndrome.ACK, arrivals.cumulative, trigger, now)

    def on_probe(self, packet: Packet, plane: int, now: float) -> None:
        packet = replace(packet, congested=packet.congested or packet.trimmed, flags=0)
        self._sack((packet, plane, 0, now), now, Probe.unpack(packet.body))

    def close(self) -> None:
        self._timer.cancel()

    def _on_timer(self, now: float) -> None:
        if self._latest:
            self._sack(self._latest, now)

    def _place(self, packet: Packet, psn: int) -> Syndrome | None:
        opcode, mtu = packet.opcode, self._mtu
        address, key, length, immediate, payload = read_write(
            packet.body, opcode, packet.flags & wire.TIMESTAMPED
        )
        size, is_last = len(payload), opcode in headers.ENDS_MESSAGE
        if not is_last:
            sound = length > mtu == size
        elif opcode in headers.WHOLE_MESSAGE:
            sound = size == length <= mtu
        else:
            sound = length > mtu and size == (length - 1) % mtu + 1
        if not sound or (
            immediate is not None and self._held_immediates >= self._connection.local.max_immediates
        ):
            return Syndrome.INVALID_REQUEST
        # Only the first packet says where the whole message ends.
        reach = length if opcode == _WRITE_FIRST else size
        # As in InfiniBand, an empty write needs no key.
        if size and not self._memory.place(key, address, payload, reach):
            return Syndrome.REMOTE_ACCESS_ERROR
        self._received_bytes += packet.udp_length + wire.IPV6_BYTES
        if is_last:
            heapq.heappush(self._message_ends, (psn, length, immediate))
            self._held_immediates += immediate is not None
        return None

    def _report(self, trigger: _Trigger, now: float) -> None:
        """Sends a SACK for a new arrival, or leaves it for a later one."""
        packet, _, psn, _ = trigger
        waiting, cumulative = self._unreported, self._arrivals.cumulative
        if (
            waiting + 1 >= PACKETS_PER_SACK
            or packet.flags & _URGENT
            or packet.congested
            or self._ack_requested_psn <= cumulative
            # One bitmap must be able to hold every arrival that has not been reported.
            or (waiting and not self._highest - SACK_BITS < psn < self._lowest + SACK_BITS)
        ):
            self._sack(trigger, now)
            if psn > cumulative and packet.flags & wire.ACK_REQUEST:
                self._ack_requested_psn = min(self._ack_requested_psn, psn)
            return
        self._latest, self._unreported = trigger, waiting + 1
        if not waiting:
            self._lowest = self._highest = psn
            self._timer.arm(now + self._connection.timing.base_rtt / 4)
        elif psn > self._highest:
            self._highest = psn
        elif psn < self._lowest:
            self._lowest = psn

    def _finish_messages(self) -> None:
        while self._message_ends and self._message_ends[0][0] <= self._arrivals.cumulative:
            _, length, immediate = heapq.heappop(self._message_ends)
            self._messages_done += 1
            if immediate is not None:
                self._held_immediates -= 1
                self._connection.completions.append(
                    Completion("immediate", self._connection.local.qpn, length, immediate=immediate)
                )

    def _sack(self, trigger: _Trigger, now: float, probe: Probe | None = None) -> None:
        packet, plane, psn, arrived_at = trigger
        arrivals, penalty = self._arrivals, self.penalty
        cack = arrivals.cumulative
        # A probe asks about the oldest gap. Any other SACK repeats the newest arrivals.
        base = arrivals.highest - SACK_BITS + 1
        if self._unreported and self._lowest < base:
            base = self._lowest
        if base < cack or (probe and not self._unreported):
            base = cack
        if probe:
            offset, time = (probe.probe_id ^ 0x8000) - 0x8000, probe.tx_timestamp
        else:
            offset = psn - cack if psn - cack > -(2**15) else -(2**15)
            time = _timestamp(packet) if packet.flags & wire.TIMESTAMPED else 0
            if now > arrived_at and not packet.flags & wire.TIMESTAMPED:
                time = min(int((now - arrived_at) / SERVICE_TIME_UNIT), LONGEST_SERVICE_TIME)
        if penalty:
            self._was_penalised = True
        sack = Sack(
            _SKIP_ONCE if packet.congested else _NO_MARK,
            probe is not None,
            offset,
            packet.entropy,
            self._spdcid,
            self._dpdcid,
            cack % PSN_MODULUS,
            base - cack,
            arrivals.bitmap(base, SACK_BITS),
            time,
            arrivals.out_of_order,
            -(-self._received_bytes // _RCVD_BYTES_UNIT) % 2**24,
            penalty,
            self._was_penalised and not penalty,
        )
        self._reply(packet, plane, _SACK, cack, sack.pack(), packet.flags, now)
        self._latest, self._unreported = None, 0
        self._timer.cancel()
        if self._ack_requested_psn <= cack:
            self._ack_requested_psn = math.inf

    def _nack(self, trigger: _Trigger, now: float) -> None:
        packet, plane, _, _ = trigger
        last_hop = packet.dscp == self._connection.fabric.dscp.trimmed_lasthop
        reason = NackReason.TRIMMED_LASTHOP if last_hop else NackReason.TRIMMED
        time = _timestamp(packet) if packet.flags & wire.TIMESTAMPED else 0
        body = Nack(reason, packet.entropy, self._spdcid, self._dpdcid, packet.psn, time).pack()
        self._reply(
            packet, plane, Opcode.NACK, packet.psn, body, packet.flags, now, packet.udp_length
        )

    def _ack(self, syndrome: Syndrome, psn: int, trigger: _Trigger, now: float) -> None:
        packet, plane, _, _ = trigger
        body = Ack(syndrome, self._messages_done % 2**24).pack()
        self._reply(packet, plane, Opcode.ACK, psn, body, 0, now)

    def _reply(
        self,
        request: Packet,
        plane: int,
        opcode: int,
        psn: int,
        body: bytes,
        flags: int,
        now: float,
        udp_length: int | None = None,
    ) -> None:
        connection = self._connection
        ev = self._reverse.choose(plane, request.entropy, now)
        flags &= wire.RETRANSMISSION
        frame = ev.framer.frame(
            self._dscp,
            opcode,
            connection.remote.qpn,
            psn,
            body,
            b"",
            flags,
            wire.NOT_ECT,
            udp_length,
        )
        connection.ports.send(ev.plane, frame, now)


def _timestamp(packet: Packet) -> int:
    """Read apart from the other headers, since a trimmed packet may hold no more."""
    return int.from_bytes(packet.body[4:6])
