"""The receiving half of an RC QP: takes only the packet that it expects, and reports congestion."""

import math
from collections.abc import Callable

from mrc_host.core import wire
from mrc_host.core.infiniband import Ack, Syndrome
from mrc_host.core.memory import Memory
from mrc_host.core.sequence import unwrap
from mrc_host.core.transport import Connection
from mrc_host.core.wire import Framer, Packet
from mrc_host.core.work import Completion
from mrc_host.roce import headers
from mrc_host.roce.headers import IMMEDIATE, RETH, Opcode

_NAK_GAP = 500e-6  # Between NAKs for one gap, as in the HPCC simulator, unless the fabric is slow.


class Receiver:
    def __init__(
        self,
        connection: Connection,
        timeout: float,
        memory: Memory,
        framer_on: Callable[[int], Framer],
    ) -> None:
        self._connection = connection
        self._memory = memory
        self._framer_on = framer_on
        self._expected = connection.remote.first_psn
        self._nak_gap = min(max(_NAK_GAP, connection.timing.timeout), timeout)
        fabric = connection.fabric
        self._cnp_gap = fabric.roce_settings.parameters(fabric.link_rate).cnp_gap
        self._messages_done = 0
        # These are the key, the next byte's address and the length of the message under way.
        self._key = self._address = self._length = 0
        self._bytes_left = 0
        self._nak_at = self._cnp_at = -math.inf

    def on_write(self, packet: Packet, plane: int, now: float) -> None:
        if packet.congested and now - self._cnp_at >= self._cnp_gap:
            self._cnp_at = now
            self._reply(plane, Opcode.CNP, 0, headers.CNP_BODY, now, headers.BECN)
        psn = unwrap(packet.psn, self._expected)
        if psn > self._expected:
            if now - self._nak_at >= self._nak_gap:
                self._nak_at = now
                self._ack(plane, headers.SEQUENCE_ERROR, self._expected, now)
            return
        if psn == self._expected:
            if refusal := self._place(packet.opcode, packet.body):
                self._ack(plane, refusal, psn, now)
                return
            self._expected, self._nak_at = psn + 1, -math.inf
        if packet.flags & wire.ACK_REQUEST:
            self._ack(plane, Syndrome.ACK, self._expected - 1, now)

    def _place(self, opcode: int, body: memoryview) -> Syndrome | None:
        starts, has_immediate = opcode in headers.STARTS_MESSAGE, opcode in headers.WITH_IMMEDIATE
        payload_at = starts * RETH.size + has_immediate * IMMEDIATE.size
        if starts == bool(self._bytes_left) or len(body) < payload_at:
            return Syndrome.INVALID_REQUEST
        address, key, left = self._address, self._key, self._bytes_left
        if starts:
            address, key, left = RETH.unpack_from(body)
            self._length = left
        payload, mtu = body[payload_at:], self._connection.fabric.mtu
        if len(payload) != min(left, mtu) or (opcode in headers.ENDS_MESSAGE) != (left <= mtu):
            return Syndrome.INVALID_REQUEST
        if payload and not self._memory.place(key, address, payload, left):  # Empty needs no key.
            return Syndrome.REMOTE_ACCESS_ERROR
        self._address, self._key = address + len(payload), key
        self._bytes_left = left - len(payload)
        self._messages_done += not self._bytes_left
        if has_immediate:
            [immediate] = IMMEDIATE.unpack_from(body, payload_at - IMMEDIATE.size)
            self._connection.completions.append(
                Completion(
                    "immediate", self._connection.local.qpn, self._length, immediate=immediate
                )
            )
        return None

    def _ack(self, plane: int, syndrome: int, psn: int, now: float) -> None:
        self._reply(plane, Opcode.ACK, psn, Ack(syndrome, self._messages_done % 2**24).pack(), now)

    def _reply(
        self, plane: int, opcode: Opcode, psn: int, body: bytes, now: float, bits: int = 0
    ) -> None:
        connection = self._connection
        frame = self._framer_on(plane).frame(
            connection.fabric.dscp.control, opcode, connection.remote.qpn | bits, psn, body
        )
        connection.ports.send(plane, frame, now)
