"""Which QP sends next: of those that could use a free port, the least recently served.

No choice looks at every QP. Those that can send stand in one line for each set of planes in use,
and those that wait for a peer's window stand aside until it opens.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from heapq import heapify, heappop, heappush, heapreplace

from mrc_host.peer import Peer
from mrc_host.ports import Ports
from mrc_host.requestor import Requestor

_ASIDE = -1

_Line = list[tuple[int, "Seat"]]  # A heap, by turn.


@dataclass(eq=False, slots=True)
class Seat:
    requestor: Requestor
    aside: _Line  # Shared by all QPs to its peer.
    turn: int = 0
    place: int | None = None  # The planes of the line that it stands in, or _ASIDE.


class Turns:
    def __init__(self, ports: Ports) -> None:
        self.next_at = math.inf  # Nothing can be sent before this.
        self._ports = ports
        self._lines: dict[int, _Line] = {}
        self._aside: defaultdict[Peer, _Line] = defaultdict(list)
        self._turns = itertools.count()

    def seat(self, requestor: Requestor) -> Seat:
        return Seat(requestor, self._aside[requestor.peer])

    def start(self, seat: Seat) -> None:
        """A QP that has been idle goes behind all others."""
        if seat.place is None:
            seat.turn = next(self._turns)

    def offer(self, seat: Seat) -> None:
        """Call it whenever the QP may have gained a packet to send, a window or a plane."""
        peer, aside = seat.requestor.peer, seat.aside
        planes = peer.paths.usable_planes
        if seat.place == planes and not aside:
            return
        if seat.place is not None and seat.place not in (planes, _ASIDE):
            self._leave_line(seat, seat.place)
        if seat.place is None and seat.requestor.has_packet:
            seat.place = _ASIDE
            heappush(aside, (seat.turn, seat))
        # One at a time is enough: each lets in the next when it has had its turn.
        if aside and planes and peer.in_flight < peer.congestion.window:
            entry = heappop(aside)
            entry[1].place = planes
            heappush(self._lines.setdefault(planes, []), entry)
            self.next_at = -math.inf

    def send(self, now: float) -> None:
        """Sends until no QP that has a packet has a free port."""
        ports, lines = self._ports, self._lines
        while self.next_at <= now:
            free, line = ports.free(now), None
            for planes, other in lines.items():
                if planes & free and (line is None or other[0] < line[0]):
                    line, chosen = other, planes
            if line:
                seat = line[0][1]
                requestor, peer = seat.requestor, seat.requestor.peer
                more = (
                    peer.paths.usable_planes == chosen
                    and peer.in_flight < peer.congestion.window
                    and requestor.has_packet
                )
                if more:
                    more = requestor.send(chosen & free, now)
                    seat.turn = next(self._turns)
                if more:
                    heapreplace(line, (seat.turn, seat))
                else:
                    heappop(line)
                    seat.place = None
                    if not line:
                        del lines[chosen]
                if seat.aside or not more:
                    self.offer(seat)
            wanted = 0
            for planes in lines:
                wanted |= planes
            self.next_at = ports.next_free_at(wanted)

    def _leave_line(self, seat: Seat, planes: int) -> None:
        line = self._lines[planes]
        line.remove((seat.turn, seat))
        heapify(line)
        seat.place = None
        if not line:
            del self._lines[planes]
