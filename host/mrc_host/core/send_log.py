"""What a QP has sent, and by which paths."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import final

from mrc_fabric.topology import Route
from mrc_host.core.wire import Framer
from mrc_host.core.work import QpStats

# The nodes of a path, and a time at which a data packet set out on it.
Departure = tuple[Sequence[str], float]


class Path:
    """A route to a peer, ready to carry frames."""

    def __init__(self, route: Route, framer: Framer) -> None:
        self.route = route
        self.framer = framer
        self.plane = framer.plane
        self.entropy: int = route.ev
        self.sent = 0  # Data packets.


@final
class SendLog:
    def __init__(self, planes: int) -> None:
        self.bytes_delivered = self.retransmits = self.trims = self.timeouts = 0
        self._by_plane: list[int] = [0] * planes
        self._cuts: list[float] = []
        # For each period between two cuts, by its number: when each path was last used in it.
        self._periods: dict[int, dict[Path, float]] = {}
        self._period: dict[Path, float] = {}
        self._firsts: list[Departure] = []
        self._period_ends_at = -math.inf

    @property
    def stats(self) -> QpStats:
        return QpStats(
            bytes_delivered=self.bytes_delivered,
            packets=sum(self._by_plane),
            retransmits=self.retransmits,
            trims=self.trims,
            timeouts=self.timeouts,
            paths_used=len(set().union(*self._periods.values())),
            packets_by_plane=list(self._by_plane),
        )

    @property
    def departures(self) -> list[Departure]:
        """The first and the last packet on each path, in each period between two cuts."""
        periods = self._periods.values()
        lasts = [(path.route.nodes, time) for period in periods for path, time in period.items()]
        return self._firsts + lasts

    def cut_at(self, times: Iterable[float]) -> None:
        self._cuts = sorted(map(float, times))
        self._period_ends_at = -math.inf

    def add(self, path: Path, repeated: bool, now: float) -> None:
        if now >= self._period_ends_at:
            number = bisect_right(self._cuts, now)
            self._period = self._periods.setdefault(number, {})
            self._period_ends_at = self._cuts[number] if number < len(self._cuts) else math.inf
        if self._cuts and path not in self._period:
            self._firsts.append((path.route.nodes, now))
        self._period[path] = now
        path.sent += 1
        self._by_plane[path.plane] += 1
        self.retransmits += repeated
