"""The packets that a QP has sent and not yet seen arrive."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from mrc_host.messages import Message
from mrc_host.path import Path
from mrc_host.peer import Peer


@dataclass(slots=True)
class Sent:
    psn: int
    message: Message
    payload_size: int
    size: int  # What it takes of the window.
    path: Path  # Of the latest copy, as is `sent_at`.
    sent_at: float
    first_path: Path
    first_sent_at: float
    copies: int = 1
    # An earlier copy was only presumed lost, so an acknowledgement may be for either.
    presumed_lost: bool = False


class Flight:
    """Each packet is either in the network, and charged to the peer's window, or to be resent.

    The requestor itself enters packets as they leave and takes them out as they arrive.
    """

    def __init__(self, peer: Peer) -> None:
        self.in_network: OrderedDict[int, Sent] = OrderedDict()  # In the order of sending.
        self.to_resend: OrderedDict[int, Sent] = OrderedDict()
        self._peer = peer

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
            self._peer.in_flight -= packet.size
        else:
            del self.to_resend[packet.psn]

    def forget(self, unwanted: Callable[[Sent], bool]) -> None:
        for packet in filter(unwanted, [*self.in_network.values(), *self.to_resend.values()]):
            self.remove(packet)
