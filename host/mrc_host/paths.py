"""The EVs from this host to one peer: which to use next, and which have stopped working."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from random import Random

from mrc_fabric import Fabric, Timing
from mrc_fabric.paths import Route, route, routes_per_plane, uplink_of
from mrc_host.wire import Framer

MAX_ACTIVE = 256
PROBES_TO_RESTORE = 2


class State(Enum):
    GOOD = "GOOD"
    SKIP = "SKIP"  # Congested: passed over once.
    ASSUMED_BAD = "ASSUMED_BAD"


@dataclass(eq=False, slots=True)
class Path:
    route: Route
    framer: Framer
    state: State = State.GOOD
    delivered_at: float = -math.inf  # When the latest packet known to have arrived was sent.
    retired_at: float = -math.inf
    good_probes: int = 0
    probe_unanswered: bool = False
    sent: int = 0
    trimmed: int = 0
    lost: int = 0


class PathSet:
    """Sets of planes are bit masks, with plane 0 as the lowest bit."""

    def __init__(
        self, fabric: Fabric, timing: Timing, source: int, target: int, random: Random
    ) -> None:
        self._fabric = fabric
        self._ends = source, target
        self._probe_period = timing.base_rtt
        self._per_plane = routes_per_plane(fabric, source, target)
        self._active_per_plane = min(self._per_plane, MAX_ACTIVE // fabric.planes)
        self._paths: dict[tuple[int, int], Path] = {}
        self._active: list[deque[Path]] = [deque() for _ in range(fabric.planes)]
        self._spares = [
            deque(random.sample(range(self._per_plane), self._per_plane)) for _ in self._active
        ]
        self._retired: dict[Path, None] = {}
        self._live_planes = 0
        self._last_plane = random.randrange(fabric.planes)
        self._last_resort = 0
        self._heard_at = -math.inf
        self.probe_at = math.inf
        for plane in range(fabric.planes):
            self._refill(plane)

    def __iter__(self) -> Iterator[Path]:
        return (path for _, path in sorted(self._paths.items()))

    def usable_planes(self, ports_up: int) -> int:
        """With no good path left, any is better than none; and the timers need packets to time."""
        return self._live_planes & ports_up or ports_up or (1 << self._fabric.planes) - 1

    def pick(self, planes: int, avoid: Path | None = None) -> Path:
        """The next EV of the next of these planes."""
        if avoid is not None and len(self._active[avoid.route.plane]) <= 1:
            planes = planes & ~(1 << avoid.route.plane) or planes
        later = planes >> (self._last_plane + 1) << (self._last_plane + 1) or planes
        plane = self._last_plane = (later & -later).bit_length() - 1
        active = self._active[plane]
        if not active:
            self._last_resort += 1
            return self._path(plane, self._last_resort // self._fabric.planes % self._per_plane)
        if active[0].state is State.SKIP or active[0] is avoid:
            active[0].state = State.GOOD
            active.rotate(-1)
        active.rotate(-1)
        return active[-1]

    def mirror(self, plane: int, entropy: int) -> Framer:
        """The way back along the path by which a packet has just arrived."""
        return self._path(plane, uplink_of(entropy) % self._per_plane).framer

    def on_delivered(self, path: Path, sent_at: float) -> None:
        path.delivered_at = max(path.delivered_at, sent_at)
        self._heard_at = max(self._heard_at, sent_at)

    def on_congested(self, path: Path) -> None:
        if path.state is State.GOOD:
            path.state = State.SKIP

    def on_lost(self, path: Path, sent_at: float, now: float) -> None:
        path.lost += 1
        if sent_at <= path.retired_at:
            return  # Old news: the path has been judged since.
        # Random loss must not empty a plane that is plainly alive.
        if path.delivered_at < sent_at or len(self._active[path.route.plane]) > 1:
            self.retire(path, now)

    def retire(self, path: Path, now: float) -> None:
        if path.state is State.ASSUMED_BAD:
            return
        plane = path.route.plane
        path.state, path.retired_at, path.good_probes = State.ASSUMED_BAD, now, 0
        if path in self._active[plane]:
            self._active[plane].remove(path)
        else:
            self._spares[plane].remove(uplink_of(path.route.ev))
        self._retired[path] = None
        self._heard_at = max(self._heard_at, now - self._probe_period)
        self.probe_at = min(self.probe_at, now)
        self._refill(plane)

    def start_probe_round(self, now: float) -> list[Path]:
        """The retired paths, each to be probed now. Rounds slow down while the peer is silent."""
        for path in self._retired:
            if path.probe_unanswered:
                path.good_probes = max(0, path.good_probes - 1)
            path.probe_unanswered = True
        period = max(self._probe_period, (now - self._heard_at) / 4)
        self.probe_at = now + period if self._retired else math.inf
        return list(self._retired)

    def on_probe_reply(self, entropy: int, now: float) -> None:
        path = next((path for path in self._retired if path.route.ev == entropy), None)
        if path is None:
            return
        self._heard_at = now
        self.probe_at = min(self.probe_at, now + self._probe_period)
        path.probe_unanswered = False
        path.good_probes += 1
        if path.good_probes >= PROBES_TO_RESTORE:
            del self._retired[path]
            path.state, path.retired_at = State.GOOD, now
            self._spares[path.route.plane].append(uplink_of(entropy))
            self._refill(path.route.plane)

    def _refill(self, plane: int) -> None:
        active, spares = self._active[plane], self._spares[plane]
        while spares and len(active) < self._active_per_plane:
            active.append(self._path(plane, spares.popleft()))
        self._live_planes = self._live_planes & ~(1 << plane) | bool(active) << plane

    def _path(self, plane: int, uplink: int) -> Path:
        if (plane, uplink) not in self._paths:
            way = route(self._fabric, *self._ends, plane, uplink)
            self._paths[plane, uplink] = Path(way, Framer(*self._ends, way, self._fabric.udp_port))
        return self._paths[plane, uplink]
