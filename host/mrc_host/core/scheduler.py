"""Which QP sends next: of those that could use a free port, the least recently served.

No choice looks at every QP. Those that can send wait in one ready queue for each set of planes in
use. Those that congestion control holds back wait at their gate, until its window or rate allows.
"""

import functools
import itertools
import math
import operator
from dataclasses import dataclass
from heapq import heapify, heappop, heappush, heapreplace
from typing import Protocol

from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_host.congestion.interface import CongestionControl
from mrc_host.core.ports import Ports

_BLOCKED = -1

_Queue = list[tuple[int, "Entry"]]  # A heap, by turn.


class Gate:
    """One congestion controller, and the QPs that it governs."""

    __slots__ = ("_slack", "blocked", "congestion", "in_flight", "is_paced", "planes", "ready_at")

    def __init__(self, congestion: CongestionControl, pacing_slack: float) -> None:
        self.congestion = congestion
        self.in_flight = 0  # Bytes.
        self.planes = 0  # The mask of the planes that its QPs may use.
        self.ready_at = 0.0  # When the rate allows the next packet.
        self.blocked: _Queue = []
        self.is_paced = False  # The scheduler is waiting for `ready_at`.
        self._slack = pacing_slack

    def on_sent(self, size: int, now: float) -> None:
        congestion = self.congestion
        self.in_flight += size
        congestion.on_sent(size + WIRE_OVERHEAD, now)
        if congestion.rate < math.inf:
            start = max(self.ready_at, now - self._slack)
            self.ready_at = start + 8 * (size + WIRE_OVERHEAD) / congestion.rate


class Sender(Protocol):
    """The sending half of a QP."""

    @property
    def has_packet(self) -> bool: ...

    def send(self, planes: int, now: float) -> bool:
        """Sends one packet on one of these planes. Returns whether another could follow it."""


@dataclass(eq=False, slots=True)
class Entry:
    sender: Sender
    gate: Gate
    turn: int = 0
    place: int | None = None  # The planes of its ready queue, or _BLOCKED. None if it is idle.


class Scheduler:
    def __init__(self, ports: Ports) -> None:
        self.next_at = math.inf  # Nothing can be sent before this.
        self._ports = ports
        self._ready: dict[int, _Queue] = {}
        self._wanted = 0  # The planes of all the ready queues.
        self._paced: list[tuple[float, int, Gate]] = []
        self._turns = itertools.count()

    def start(self, entry: Entry, now: float) -> None:
        """A QP that has been idle goes behind all others."""
        if entry.place is None:
            self._release_paced(now)
            entry.turn = next(self._turns)

    def offer(self, entry: Entry, now: float) -> None:
        """Call it whenever the QP may have gained a packet to send, a window or a plane."""
        gate, has_packet = entry.gate, entry.sender.has_packet
        if entry.place is not None and not (has_packet and entry.place in (gate.planes, _BLOCKED)):
            self._remove(entry, entry.place)
        if entry.place is None and has_packet:
            entry.place = _BLOCKED
            heappush(gate.blocked, (entry.turn, entry))
        if gate.blocked:
            self._unblock(gate, now)

    def send(self, now: float) -> None:
        """Sends until no QP that has a packet has a free port."""
        ports, ready = self._ports, self._ready
        if self._paced:
            self._release_paced(now)
        ports.find_free(now)
        while free := ports.free & self._wanted:
            planes = self._wanted if len(ready) == 1 else self._first_queue(free)
            queue = ready[planes]
            entry = queue[0][1]
            gate = entry.gate
            # Another QP may have used up the gate's allowance, or found one of its planes dead.
            stays = gate.in_flight < gate.congestion.cwnd and gate.planes == planes
            if stays := stays and gate.ready_at <= now and gate.congestion.resume_at <= now:
                stays = entry.sender.send(planes & free, now) and gate.ready_at <= now
                entry.turn = next(self._turns)
            if stays:
                heapreplace(queue, (entry.turn, entry))
            else:
                heappop(queue)
                self._on_removed(entry, planes)
            if gate.blocked or not stays:
                self.offer(entry, now)
        self.next_at = ports.next_free_at(self._wanted)
        if self._paced:
            at, _, gate = self._paced[0]
            if gate.planes:
                at = max(at, ports.next_free_at(gate.planes))
            self.next_at = min(self.next_at, at)

    def _unblock(self, gate: Gate, now: float, turn: int | None = None) -> None:
        """One QP at a time is enough, since each lets in the next when it has had its turn."""
        if gate.is_paced or not gate.planes or gate.in_flight >= gate.congestion.cwnd:
            return
        self.next_at = -math.inf
        if gate.ready_at > now or gate.congestion.resume_at > now:
            gate.is_paced = True
            at = max(gate.ready_at, gate.congestion.resume_at)
            heappush(self._paced, (at, next(self._turns), gate))
            return
        _, entry = heappop(gate.blocked)
        entry.place = gate.planes
        if turn is not None:
            entry.turn = turn
        heappush(self._ready.setdefault(gate.planes, []), (entry.turn, entry))
        self._wanted |= gate.planes

    def _release_paced(self, now: float) -> None:
        """Paced QPs are served in the order in which their times came."""
        while self._paced and self._paced[0][0] <= now:
            gate = heappop(self._paced)[2]
            gate.is_paced = False
            if gate.blocked:
                self._unblock(gate, now, next(self._turns))

    def _first_queue(self, free: int) -> int:
        ready = self._ready
        return min((planes for planes in ready if planes & free), key=lambda p: ready[p][0])

    def _remove(self, entry: Entry, place: int) -> None:
        queue = entry.gate.blocked if place == _BLOCKED else self._ready[place]
        queue.remove((entry.turn, entry))
        heapify(queue)
        self._on_removed(entry, place)

    def _on_removed(self, entry: Entry, place: int) -> None:
        entry.place = None
        if place != _BLOCKED and not self._ready[place]:
            del self._ready[place]
            self._wanted = functools.reduce(operator.or_, self._ready, 0)
