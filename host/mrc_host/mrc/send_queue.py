"""A QP's writes on their way out: those still to send, and the packets not yet seen to arrive."""

import math
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass

from mrc_host.core.messages import Message
from mrc_host.core.scheduler import Gate
from mrc_host.core.work import QpInfo
from mrc_host.mrc.ev import Ev
from mrc_host.mrc.headers import METH_RETH, Opcode, Write

Contents = tuple[int, bytes, memoryview]  # A packet's opcode, headers and payload.

_WRITE_MIDDLE = Opcode.WRITE_MIDDLE.value


def contents_of(message: Message, psn: int, mtu: int) -> Contents:
    source, offset = message.source, (psn - message.first_psn) * mtu
    address, payload = (message.address + offset) & (2**64 - 1), source[offset : offset + mtu]
    if psn < message.last_psn:
        headers = METH_RETH.pack(message.rqmsn, message.msn, address, message.key, len(source))
        return _WRITE_MIDDLE if offset else Opcode.WRITE_FIRST, headers, payload
    if message.immediate is None:
        opcode = Opcode.WRITE_LAST if offset else Opcode.WRITE_ONLY
    else:
        opcode = Opcode.WRITE_LAST_IMMEDIATE if offset else Opcode.WRITE_ONLY_IMMEDIATE
    write = Write(message.rqmsn, message.msn, address, message.key, len(source), message.immediate)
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


@dataclass(slots=True)
class Sent:
    psn: int
    message: Message
    payload_size: int
    size: int  # The bytes that it takes of the window.
    ev: Ev  # This and `sent_at` are the latest copy's.
    sent_at: float
    first_ev: Ev
    first_sent_at: float
    copies: int = 1
    # An earlier copy was only presumed lost, so an acknowledgement may be for either.
    presumed_lost: bool = False


class Flight:
    """Each packet is either in the network, and charged to the peer's window, or to be resent.

    The requestor itself enters packets as they leave and takes them out as they arrive.
    """

    def __init__(self, gate: Gate, held: list[int]) -> None:
        self.in_network: OrderedDict[int, Sent] = OrderedDict()  # In the order of sending.
        self.to_resend: OrderedDict[int, Sent] = OrderedDict()
        self._gate = gate
        self._held = held  # By plane.

    @property
    def oldest_at(self) -> float:
        for packet in self.in_network.values():
            return packet.sent_at
        return math.inf

    def get(self, psn: int) -> Sent | None:
        return self.in_network.get(psn) or self.to_resend.get(psn)

    def sent_by(self, time: float) -> list[Sent]:
        found = []
        for packet in self.in_network.values():
            if packet.sent_at > time:
                break
            found.append(packet)
        return found

    def queue_resend(self, packet: Sent) -> None:
        self.remove(packet)
        self.to_resend[packet.psn] = packet

    def remove(self, packet: Sent) -> None:
        if self.in_network.pop(packet.psn, None):
            self._gate.in_flight -= packet.size
            self._held[packet.ev.plane] -= packet.size
        else:
            del self.to_resend[packet.psn]

    def forget(self, unwanted: Callable[[Sent], bool]) -> None:
        for packet in filter(unwanted, [*self.in_network.values(), *self.to_resend.values()]):
            self.remove(packet)
