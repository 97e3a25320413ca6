"""The send queue: posted writes, and how they are cut into packets."""

from collections import deque
from dataclasses import dataclass

from mrc_host.headers import METH_RETH, Opcode, Write
from mrc_host.work import Completion, QpInfo

Contents = tuple[int, bytes, memoryview]  # A packet's opcode, headers and payload.

_WRITE_MIDDLE = Opcode.WRITE_MIDDLE.value


@dataclass(slots=True)
class Message:
    work_id: int
    source: memoryview
    address: int
    key: int
    immediate: int | None
    posted_at: float
    first_psn: int = 0
    last_psn: int = 0
    msn: int = 0
    rqmsn: int = 0
    refusal: str | None = None

    def number_from(self, psn: int, mtu: int) -> int:
        """Takes the PSNs that its packets need, and returns the next."""
        self.first_psn = psn
        self.last_psn = psn + max(0, len(self.source) - 1) // mtu
        return self.last_psn + 1

    def completion(self, qpn: int, error: str | None, now: float) -> Completion:
        seconds = now - self.posted_at
        return Completion("write", qpn, len(self.source), self.work_id, None, seconds, error)

    def packet(self, psn: int, mtu: int) -> Contents:
        source, offset = self.source, (psn - self.first_psn) * mtu
        address, payload = (self.address + offset) & (2**64 - 1), source[offset : offset + mtu]
        if psn < self.last_psn:
            headers = METH_RETH.pack(self.rqmsn, self.msn, address, self.key, len(source))
            return _WRITE_MIDDLE if offset else Opcode.WRITE_FIRST, headers, payload
        if self.immediate is None:
            opcode = Opcode.WRITE_LAST if offset else Opcode.WRITE_ONLY
        else:
            opcode = Opcode.WRITE_LAST_IMMEDIATE if offset else Opcode.WRITE_ONLY_IMMEDIATE
        write = Write(self.rqmsn, self.msn, address, self.key, len(source), self.immediate)
        return opcode, write.pack(), payload


class SendQueue:
    """Messages in posting order, from posting to completion."""

    def __init__(self, first_psn: int, mtu: int, remote: QpInfo) -> None:
        self.unfinished: deque[Message] = deque()
        self.next_psn = first_psn
        self.has_packet = False
        self._unsent: deque[Message] = deque()
        self._free_psn = first_psn
        self._mtu = mtu
        self._stopped = False
        self._posted = 0
        self._immediates_posted = 0
        self._immediates_allowed = remote.max_immediates

    def post(self, message: Message) -> None:
        self._free_psn = message.number_from(self._free_psn, self._mtu)
        self._posted += 1
        message.msn = self._posted % 2**16
        if message.immediate is not None:
            message.rqmsn = self._immediates_posted % 2**16
            self._immediates_posted += 1
        self.unfinished.append(message)
        if not self._stopped:
            self._unsent.append(message)
            self._look_ahead()

    def take_packet(self) -> tuple[int, Message]:
        psn, message = self.next_psn, self._unsent[0]
        self.next_psn = psn + 1
        if psn == message.first_psn and message.immediate is not None:
            self._immediates_allowed -= 1
        if psn == message.last_psn:
            self._unsent.popleft()
            self._look_ahead()
        return psn, message

    def finish_first(self) -> Message:
        message = self.unfinished.popleft()
        if message.immediate is not None:
            self._immediates_allowed += 1
            self._look_ahead()
        return message

    def stop_sending(self) -> None:
        self._stopped = True
        self._unsent.clear()
        self._look_ahead()

    def _look_ahead(self) -> None:
        self.has_packet = bool(self._unsent)
        if self._unsent and self._immediates_allowed <= 0:
            message = self._unsent[0]
            self.has_packet = message.immediate is None or self.next_psn != message.first_psn
