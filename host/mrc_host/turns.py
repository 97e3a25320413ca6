"""Which QP sends next: of those that could use a free port, the least recently served.

No choice looks at every QP. Those that can send stand in one line for each set of planes in use,
and those that wait for a peer's window stand aside until it opens.
"""

import functools
import itertools
import math
import operator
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
        self._wanted = 0  # The planes of all the lines.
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
        requestor, aside = seat.requestor, seat.aside
        peer, has_packet = requestor.peer, requestor.has_packet
        planes = peer.paths.usable_planes
        if seat.place is not None and not (has_packet and seat.place in (planes, _ASIDE)):
            self._leave(seat, seat.place)
        if seat.place is None and has_packet:
            seat.place = _ASIDE
            heappush(aside, (seat.turn, seat))
        # One at a time is enough: each lets in the next when it has had its turn.
        if aside and planes and peer.in_flight < peer.congestion.window:
            entry = heappop(aside)
            entry[1].place = planes
            heappush(self._lines.setdefault(planes, []), entry)
            self._wanted |= planes
            self.next_at = -math.inf

    def send(self, now: float) -> None:
        """Sends until no QP that has a packet has a free port."""
        ports, lines = self._ports, self._lines
        ports.find_free(now)
        while free := ports.free & self._wanted:
            planes = self._wanted if len(lines) == 1 else self._first_line(free)
            line = lines[planes]
            seat = line[0][1]
            peer = seat.requestor.peer
            # Another QP may have used up the peer's window, or found one of its planes dead.
            stays = peer.in_flight < peer.congestion.window and peer.paths.usable_planes == planes
            if stays:
                stays = seat.requestor.send(planes & free, now)
                seat.turn = next(self._turns)
            if stays:
                heapreplace(line, (seat.turn, seat))
            else:
                heappop(line)
                self._on_left(seat, planes)
            if seat.aside or not stays:
                self.offer(seat)
        self.next_at = ports.next_free_at(self._wanted)

    def _first_line(self, free: int) -> int:
        lines = self._lines
        return min((planes for planes in lines if planes & free), key=lambda p: lines[p][0])

    def _leave(self, seat: Seat, place: int) -> None:
        line = seat.aside if place == _ASIDE else self._lines[place]
        line.remove((seat.turn, seat))
        heapify(line)
        self._on_left(seat, place)

    def _on_left(self, seat: Seat, place: int) -> None:
        seat.place = None
        if place != _ASIDE and not self._lines[place]:
            del self._lines[place]
            self._wanted = functools.reduce(operator.or_, self._lines, 0)
