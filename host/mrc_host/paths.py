"""The EVs from this host to one peer: which to use next, and which have stopped working."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from random import Random

from mrc_fabric import Fabric
from mrc_fabric.fabric import CONTROL_FRAME
from mrc_fabric.paths import link_names, nodes_on, route, routes_per_plane, uplink_of
from mrc_host.path import Path
from mrc_host.round_trip import RoundTrip
from mrc_host.wire import Framer

MAX_ACTIVE = 256

_LONGEST_ROTATION = 5  # Round trips. An EV that is seldom used would hide a fault for long.
_FLOOR = 1 / 4  # Of a plane's active EVs: random loss may not retire these.
_MOST_SKIPS = 3  # For one packet.
_LOSSES_IN_A_DEAD_PLANE = 3
_FEWEST_PROBES = 4  # For a plane in one round, and all that a dead plane gets.
_PROBING_SHARE = 1 / 16  # Of a port.
_SLOWEST_PROBING = 1.0


@dataclass(slots=True)
class _Plane:
    paths: deque[Path]  # The active EVs, the spares and the retired.
    active: deque[Path] = field(default_factory=deque)
    delivered_at: float = -math.inf
    silent_losses: int = 0  # EVs lost with nothing sent later known to have arrived.


class PathSet:
    """Sets of planes are bit masks, with plane 0 as the lowest bit."""

    def __init__(
        self, fabric: Fabric, round_trip: RoundTrip, source: int, target: int, random: Random
    ) -> None:
        self.probe_at = math.inf
        self._fabric = fabric
        self._round_trip = round_trip
        self._ends = source, target
        self._per_plane = routes_per_plane(fabric, source, target)
        plane_bdp = fabric.link_rate / 8 * round_trip.base
        per_rotation = int(_LONGEST_ROTATION * plane_bdp / fabric.data_frame)
        self._most_active = min(self._per_plane, MAX_ACTIVE // fabric.planes, per_rotation)
        self._floor = math.ceil(_FLOOR * self._most_active)
        self._probes_per_round = max(
            _FEWEST_PROBES, int(_PROBING_SHARE * plane_bdp / CONTROL_FRAME)
        )
        self._denylist: Set[str] = frozenset()
        self._paths: dict[tuple[int, int], Path] = {}
        self._planes: list[_Plane] = []
        self._live = 0  # The planes with an active EV.
        self._allowed = self._open = (1 << fabric.planes) - 1
        self._last_plane = random.randrange(fabric.planes)
        self._heard_at = -math.inf
        with_spares = min(self._per_plane, 2 * self._most_active)
        for plane in range(fabric.planes):
            uplinks = random.sample(range(self._per_plane), with_spares)
            self._planes.append(_Plane(deque(self.find(plane, uplink) for uplink in uplinks)))
            self._refill(plane)

    def __iter__(self) -> Iterator[Path]:
        paths = (path for plane in self._planes for path in plane.paths)
        return iter(sorted(paths, key=lambda path: path.route.ev))

    def is_active(self, path: Path) -> bool:
        return path in self._planes[path.route.plane].active

    def find(self, plane: int, entropy: int) -> Path:
        """By its EV, which is also that of the same way taken in the other direction."""
        key = plane, uplink_of(entropy) % self._per_plane
        if key not in self._paths:
            way = route(self._fabric, *self._ends, *key)
            framer = Framer(*self._ends, way, self._fabric.udp_port)
            path = self._paths[key] = Path(way, framer, nodes_on(*self._ends, way))
            path.denied = self._is_denied(path)
        return self._paths[key]

    @property
    def usable_planes(self) -> int:
        """With no good path left, any is better than none; and the timers need packets to time.

        Empty only if every path is denied.
        """
        return self._live or self._allowed & self._open or self._allowed

    def pick(self, planes: int, avoid: Path | None = None) -> Path:
        """The next EV of the next of these planes. A congested one loses its turn.

        So each mark moves one packet. Resting an EV for a time would, where there are few, move
        its whole load onto the others and congest those.
        """
        for _ in range(_MOST_SKIPS):
            path = self._take_turn(planes)
            if not path.skip and path is not avoid:
                return path
            path.skip = False
        return self._take_turn(planes)

    def set_denylist(self, links: Set[str], now: float) -> None:
        self._denylist = links
        for path in self._paths.values():
            path.denied = self._is_denied(path)
        self._allowed = 0
        for number, plane in enumerate(self._planes):
            self._allowed |= any(not path.denied for path in plane.paths) << number
            self._refill(number)
        self.probe_at = now

    def set_open(self, planes: int, now: float) -> int:
        """Takes the planes whose ports work at both ends. Returns those that have just closed."""
        closed, opened = self._open & ~planes, planes & ~self._open
        self._open = planes
        for number in range(len(self._planes)):
            if closed >> number & 1:
                self._retire_plane(number, now)
        if opened:
            self.probe_at = self._heard_at = now
        return closed

    def on_traffic(self, now: float) -> None:
        """Probing slows down while the peer is idle or silent. This ends that."""
        self._heard_at = now
        if self.probe_at < math.inf:
            self.probe_at = min(self.probe_at, now + self._round_trip.typical)

    def on_delivered(self, path: Path, sent_at: float, now: float) -> None:
        plane = self._planes[path.route.plane]
        path.delivered_at = max(path.delivered_at, sent_at)
        plane.delivered_at = max(plane.delivered_at, sent_at)
        plane.silent_losses = 0
        self._heard_at = now
        if path.retired:
            self.on_traffic(now)

    def on_lost(self, path: Path, sent_at: float, now: float) -> None:
        path.lost += 1
        if path.retired or sent_at <= path.judged_at:
            return  # Old news: the path has been judged since.
        plane = self._planes[path.route.plane]
        plane.silent_losses += plane.delivered_at < sent_at
        if plane.silent_losses >= _LOSSES_IN_A_DEAD_PLANE:
            self._retire_plane(path.route.plane, now)  # Sooner than a packet for every EV would.
        elif path.delivered_at < sent_at or len(plane.active) > self._floor:
            self.retire([path], now)

    def on_false_alarm(self, path: Path, now: float) -> None:
        """A packet that was taken for lost has arrived after all: the plane was only slow."""
        number = path.route.plane
        if path.retired and self._open >> number & 1:
            path.restore(now)
            for other in self._planes[number].paths:
                other.forget_outages()
            self._refill(number)

    def retire(self, paths: Iterable[Path], now: float) -> None:
        """The paths are of one plane."""
        fresh = [path for path in paths if not path.retired]
        for path in fresh:
            path.retire(now)
        if fresh:
            self._refill(fresh[0].route.plane)
            self.on_traffic(now)
            if self.probe_at == math.inf:
                self.probe_at = now

    def start_probe_round(self, now: float) -> list[Path]:
        """The retired paths that are to be probed now."""
        due: list[Path] = []
        for plane in self._planes:
            retired = [path for path in plane.paths if path.retired and not path.denied]
            retired.sort(key=lambda path: path.place_in_probing)
            due += retired[: self._probes_per_round if plane.active else _FEWEST_PROBES]
        for path in due:
            path.on_probe_sent(now)
        period = max(self._round_trip.typical, min((now - self._heard_at) / 4, _SLOWEST_PROBING))
        self.probe_at = now + period if due else math.inf
        return due

    def on_probe_reply(self, path: Path, now: float) -> None:
        number = path.route.plane
        if path.retired and self._open >> number & 1:
            if path.on_probe_reply(self._round_trip.base, now):
                self.on_traffic(now)
            if not self._live:
                path.restore(now)  # However it has flapped, there is none better.
            if not path.retired:
                self._refill(number)

    def _take_turn(self, planes: int) -> Path:
        later = planes >> (self._last_plane + 1) << (self._last_plane + 1) or planes
        self._last_plane = (later & -later).bit_length() - 1
        plane = self._planes[self._last_plane]
        if plane.active:
            plane.active.rotate(-1)
            return plane.active[-1]
        plane.paths.rotate(-1)
        return next(path for path in plane.paths if not path.denied)

    def _retire_plane(self, number: int, now: float) -> None:
        plane = self._planes[number]
        plane.silent_losses = 0
        self.retire(plane.paths, now)
        for path in plane.paths:
            path.on_outage(now)

    def _refill(self, number: int) -> None:
        plane = self._planes[number]
        kept = [path for path in plane.active if path.usable]
        candidates = dict.fromkeys([*kept, *(path for path in plane.paths if path.usable)])
        plane.active = deque(list(candidates)[: self._most_active])
        self._live = self._live & ~(1 << number) | bool(plane.active) << number

    def _is_denied(self, path: Path) -> bool:
        return bool(self._denylist) and not self._denylist.isdisjoint(link_names(path.nodes))
