"""The send queue: posted writes, and how they are cut into packets."""

from collections import deque
from dataclasses import dataclass

from mrc_host.headers import Opcode, Write
from mrc_host.work import Completion, QpInfo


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

    def payload_size(self, psn: int, mtu: int) -> int:
        return min(len(self.source) - (psn - self.first_psn) * mtu, mtu)

    def packet(self, psn: int, mtu: int) -> tuple[Opcode, bytes, memoryview]:
        """The opcode, headers and payload of one of its packets."""
        first, last = psn == self.first_psn, psn == self.last_psn
        immediate = self.immediate if last else None
        if not last:
            opcode = Opcode.WRITE_FIRST if first else Opcode.WRITE_MIDDLE
        elif immediate is None:
            opcode = Opcode.WRITE_ONLY if first else Opcode.WRITE_LAST
        else:
            opcode = Opcode.WRITE_ONLY_IMMEDIATE if first else Opcode.WRITE_LAST_IMMEDIATE
        offset = (psn - self.first_psn) * mtu
        address = (self.address + offset) % 2**64
        write = Write(self.rqmsn, self.msn, address, self.key, len(self.source), immediate)
        return opcode, write.pack(), self.source[offset : offset + mtu]


class SendQueue:
    """Messages in posting order, from posting to completion."""

    def __init__(self, first_psn: int, mtu: int, remote: QpInfo) -> None:
        self.unfinished: deque[Message] = deque()
        self.next_psn = first_psn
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

    @property
    def has_packet(self) -> bool:
        if not self._unsent:
            return False
        message = self._unsent[0]
        starts_immediate = message.immediate is not None and self.next_psn == message.first_psn
        return not starts_immediate or self._immediates_allowed > 0

    def take_packet(self) -> tuple[int, Message]:
        psn, message = self.next_psn, self._unsent[0]
        self.next_psn += 1
        if psn == message.first_psn and message.immediate is not None:
            self._immediates_allowed -= 1
        if psn == message.last_psn:
            self._unsent.popleft()
        return psn, message

    def finish_first(self) -> Message:
        message = self.unfinished.popleft()
        if message.immediate is not None:
            self._immediates_allowed += 1
        return message

    def stop_sending(self) -> None:
        self._stopped = True
        self._unsent.clear()
