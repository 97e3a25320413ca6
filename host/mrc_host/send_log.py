"""What a QP has sent, and by which paths."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mrc_host.path import Path
from mrc_host.work import QpStats

# The nodes of a path, and a time at which a data packet set out on it.
Departure = tuple[Sequence[str], float]


class SendLog:
    def __init__(self, planes: int) -> None:
        self.counts = QpStats(packets_by_plane=[0] * planes)
        self._cuts: list[float] = []
        self._last_sent: dict[tuple[Path, int], float] = {}

    @property
    def stats(self) -> QpStats:
        used = len({path for path, _ in self._last_sent})
        by_plane = list(self.counts.packets_by_plane)
        return replace(self.counts, paths_used=used, packets_by_plane=by_plane)

    @property
    def last_departures(self) -> list[Departure]:
        """The last packet on each path before each cut, and its last of all."""
        return [(path.nodes, time) for (path, _), time in self._last_sent.items()]

    def cut_at(self, times: Iterable[float]) -> None:
        self._cuts = sorted(map(float, times))

    def add(self, path: Path, repeated: bool, now: float) -> None:
        path.sent += 1
        self._last_sent[path, bisect_right(self._cuts, now)] = now
        self.counts.packets += 1
        self.counts.retransmits += repeated
        self.counts.packets_by_plane[path.route.plane] += 1
