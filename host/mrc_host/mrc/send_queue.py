"""A QP's writes on their way out: those still to send, and the packets not yet seen to arrive."""

import math
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import final

from mrc_host.core.messages import Message
from mrc_host.core.scheduler import Gate
from mrc_host.core.work import QpInfo
from mrc_host.mrc.ev import Ev
from mrc_host.mrc.plane_shares import PlaneShares


@final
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
        self.posted = 0
        self.immediates_posted = 0
        self._immediates_allowed: int = remote.max_immediates

    def post(self, message: Message) -> None:
        self._free_psn = message.number_from(self._free_psn, self._mtu)
        self.posted += 1
        message.msn = self.posted % 2**16
        if message.immediate is not None:
            message.rqmsn = self.immediates_posted % 2**16
            self.immediates_posted += 1
        self.unfinished.append(message)
        if not self._stopped:
            self._unsent.append(message)
            self._look_ahead()

    def take_packet(self) -> Message:
        """Returns the message that holds `next_psn`, and moves that on."""
        psn = self.next_psn
        message: Message = self._unsent[0]
        self.next_psn = psn + 1
        if psn == message.first_psn and message.immediate is not None:
            self._immediates_allowed -= 1
        if psn == message.last_psn:
            self._unsent.popleft()
            self._look_ahead()
        return message

    def finish_first(self) -> Message:
        message: Message = self.unfinished.popleft()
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
            message: Message = self._unsent[0]
            self.has_packet = message.immediate is None or self.next_psn != message.first_psn


@final
class Sent:
    def __init__(self, psn: int, message: Message, ev: Ev, now: float) -> None:
        self.psn = psn
        self.message = message
        self.payload_size = 0
        self.size = 0  # The bytes that it takes of the window.
        self.ev = self.first_ev = ev  # `ev` and `sent_at` are the latest copy's.
        self.sent_at = self.first_sent_at = now
        self.copies = 1
        # An earlier copy was only presumed lost, so an acknowledgement may be for either.
        self.presumed_lost = False
        self.earlier: Sent | None = None  # Its neighbours in the order of sending.
        self.later: Sent | None = None


@final
class Flight:
    """Each packet is either in the network, and charged to the peer's window, or to be resent."""

    def __init__(self, gate: Gate, shares: PlaneShares) -> None:
        self.in_network: dict[int, Sent] = {}  # In the order of sending.
        self.to_resend: OrderedDict[int, Sent] = OrderedDict()
        # A dict is slow to find its first item once many have left it, so they are also a list.
        self.oldest: Sent | None = None
        self._newest: Sent | None = None
        self._gate = gate
        self._shares = shares

    def oldest_at(self) -> float:
        return math.inf if self.oldest is None else self.oldest.sent_at

    def get(self, psn: int) -> Sent | None:
        return self.in_network.get(psn) or self.to_resend.get(psn)

    def sent_by(self, time: float) -> list[Sent]:
        found, packet = [], self.oldest
        while packet is not None and packet.sent_at <= time:
            found.append(packet)
            packet = packet.later
        return found

    def add(self, packet: Sent, now: float) -> None:
        self.in_network[packet.psn] = packet
        packet.earlier, self._newest = self._newest, packet
        if packet.earlier is None:
            self.oldest = packet
        else:
            packet.earlier.later = packet
        self._gate.on_sent(packet.size, now)
        self._shares.on_sent(packet.ev.plane, packet.size)

    def queue_resend(self, packet: Sent) -> None:
        self.remove(packet)
        self.to_resend[packet.psn] = packet

    def remove(self, packet: Sent) -> None:
        if self.in_network.pop(packet.psn, None) is None:
            del self.to_resend[packet.psn]
            return
        earlier, later = packet.earlier, packet.later
        if earlier is None:
            self.oldest = later
        else:
            earlier.later = later
        if later is None:
            self._newest = earlier
        else:
            later.earlier = earlier
        packet.earlier = packet.later = None
        self._gate.in_flight -= packet.size
        self._shares.held[packet.ev.plane] -= packet.size

    def forget(self, unwanted: Callable[[Sent], bool]) -> None:
        for packet in filter(unwanted, [*self.in_network.values(), *self.to_resend.values()]):
            self.remove(packet)
