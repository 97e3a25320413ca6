"""The sending half of an RC QP: one path, in order, and back to the first gap after any loss."""

import math
from collections import deque

from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_host import wire
from mrc_host.headers import REFUSALS, Ack, Syndrome
from mrc_host.messages import Message
from mrc_host.path import Path
from mrc_host.roce.connection import Connection
from mrc_host.roce.dcqcn import RateControl
from mrc_host.roce.headers import IMMEDIATE, RETH, SEQUENCE_ERROR, Opcode
from mrc_host.send_log import SendLog
from mrc_host.sequence import PSN_MODULUS, unwrap

_PACKETS_PER_ACK = 8
_MOST_UNACKNOWLEDGED = PSN_MODULUS // 2 - 1  # InfiniBand has no window but this.


class Sender:
    def __init__(self, connection: Connection) -> None:
        self.log = SendLog(connection.fabric.planes)
        self.path: Path | None = None  # Given with the first write.
        self.ready_at = 0.0  # When its rate lets it send again.
        self.timeout_at = math.inf
        self.control = RateControl(connection.dcqcn)
        self._link = connection
        self._mtu = connection.fabric.mtu
        self._error: str | None = None
        self._messages: deque[Message] = deque()
        self._current = 0  # The place in _messages of the one that holds _next.
        # The oldest PSN without an ACK, the next to send, the first never sent, the first unposted.
        self._oldest = self._next = self._fresh = self._free = connection.local.first_psn
        self._asked = -1  # The latest PSN that asked for an ACK.
        self._timed_out = False
        self._progress_at = 0.0

    @property
    def can_send(self) -> bool:
        """After a timeout one packet tries the path, so that a dead one is not flooded."""
        allowed = 1 if self._timed_out else _MOST_UNACKNOWLEDGED
        return self._next < min(self._free, self._oldest + allowed)

    def post(self, message: Message, now: float) -> None:
        if not self._messages:
            self._progress_at = now
        self._free = message.number_from(self._free, self._mtu)
        self._messages.append(message)
        if self._error is not None:
            self._flush(now)

    def send(self, now: float) -> None:
        assert self.path
        link, psn = self._link, self._next
        while (message := self._messages[self._current]).last_psn < psn:
            self._current += 1
        self._next += 1
        ask = psn == message.last_psn or self._timed_out or psn % _PACKETS_PER_ACK == 0
        opcode, headers, payload = _packet(message, psn, self._mtu)
        frame = self.path.framer.frame(
            link.fabric.dscp.no_trim,
            opcode,
            link.remote.qpn,
            psn,
            headers,
            payload,
            flags=wire.ACK_REQUEST if ask else 0,
            ecn=wire.ECT0,
        )
        size = max(len(frame), link.timing.min_data_charge)
        link.ports.send(self.path.route.plane, frame, now, size)
        start = max(self.ready_at, now - link.timing.pacing_slack)
        self.ready_at = start + self.control.on_sent(size + WIRE_OVERHEAD, now)
        self.log.add(self.path, psn < self._fresh, now)
        self._fresh = max(self._fresh, self._next)
        if ask:
            self._asked = psn
            self.timeout_at = min(self.timeout_at, now + link.timeout)

    def on_ack(self, ack: Ack, wire_psn: int, now: float) -> None:
        psn = unwrap(wire_psn, self._oldest)
        if not self._oldest <= psn < self._fresh or self._error is not None:
            return
        if ack.syndrome == Syndrome.ACK:
            self._acknowledge_before(psn + 1, now)
        elif ack.syndrome == SEQUENCE_ERROR:
            self._acknowledge_before(psn, now)
            self._go_back()
        elif ack.syndrome in REFUSALS:
            self._acknowledge_before(psn, now)
            self.fail(REFUSALS[ack.syndrome], now)

    def on_timeout(self, now: float) -> None:
        self.log.counts.timeouts += 1
        if (waited := now - self._progress_at) > self._link.timing.give_up_after:
            self.fail(f"retries ran out: the peer acknowledged nothing for {waited:.0f} s", now)
        else:
            self._timed_out = True
            self._go_back()

    def fail(self, reason: str, now: float) -> None:
        """Puts the QP in error. Its first write carries the reason, and the rest are flushed."""
        self._error = reason
        self.timeout_at = math.inf
        if self._messages:
            self._complete(reason, now)
        self._flush(now)

    def _acknowledge_before(self, end: int, now: float) -> None:
        counts = self.log.counts
        while self._oldest < end:
            message = self._messages[0]
            reached = min(end, message.last_psn + 1)
            before, after = (
                (psn - message.first_psn) * self._mtu for psn in (self._oldest, reached)
            )
            counts.bytes_delivered += min(after, len(message.source)) - before
            self._oldest, self._progress_at = reached, now
            if reached > message.last_psn:
                self._complete(None, now)
        self._timed_out = False
        self._next = max(self._next, end)
        self.timeout_at = now + self._link.timeout if self._asked >= end else math.inf

    def _go_back(self) -> None:
        self._next, self._current, self._asked = self._oldest, 0, -1
        self.timeout_at = math.inf

    def _flush(self, now: float) -> None:
        self._next = self._free
        while self._messages:
            self._complete(f"flushed, because the QP failed: {self._error}", now)

    def _complete(self, error: str | None, now: float) -> None:
        self._current = max(0, self._current - 1)
        message = self._messages.popleft()
        self._link.completions.append(message.completion(self._link.local.qpn, error, now))


def _packet(message: Message, psn: int, mtu: int) -> tuple[Opcode, bytes, memoryview]:
    first, headers = psn == message.first_psn, b""
    if first:
        headers = RETH.pack(message.address, message.key, len(message.source))
    if psn < message.last_psn:
        opcode = Opcode.WRITE_FIRST if first else Opcode.WRITE_MIDDLE
    elif message.immediate is None:
        opcode = Opcode.WRITE_ONLY if first else Opcode.WRITE_LAST
    else:
        opcode = Opcode.WRITE_ONLY_IMMEDIATE if first else Opcode.WRITE_LAST_IMMEDIATE
        headers += IMMEDIATE.pack(message.immediate)
    offset = (psn - message.first_psn) * mtu
    return opcode, headers, message.source[offset : offset + mtu]
