"""The EVs from this host to one peer: which to use next, and which have stopped working."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Set
from functools import partial
from itertools import islice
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


class _Plane(dict[int, Path]):
    """Its paths, by uplink. Each is made when first asked for, so that a peer costs little."""

    __slots__ = ("_make", "active", "chosen", "delivered_at", "silent_losses")

    def __init__(self, make: Callable[[int], Path], chosen: list[int], most_active: int) -> None:
        self.chosen = chosen  # The active EVs, the spares and the retired.
        self.active = deque(chosen[:most_active])
        self.delivered_at = -math.inf
        self.silent_losses = 0  # EVs lost with nothing sent later known to have arrived.
        self._make = make

    def __missing__(self, uplink: int) -> Path:
        path = self[uplink] = self._make(uplink)
        return path

    @property
    def paths(self) -> list[Path]:
        return [self[uplink] for uplink in self.chosen]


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
        self._last_plane = random.randrange(fabric.planes)
        self._heard_at = -math.inf
        with_spares = min(self._per_plane, 2 * self._most_active)
        self._planes = [
            _Plane(
                partial(self._make, plane),
                random.sample(range(self._per_plane), with_spares),
                self._most_active,
            )
            for plane in range(fabric.planes)
        ]
        self._allowed = self._open = (1 << fabric.planes) - 1
        self._live = self._open if self._most_active else 0  # The planes with an active EV.
        self.usable_planes = self._open  # Empty only if every path is denied.

    def __iter__(self) -> Iterator[Path]:
        paths = (path for plane in self._planes for path in plane.paths)
        return iter(sorted(paths, key=lambda path: path.route.ev))

    def is_active(self, path: Path) -> bool:
        return uplink_of(path.route.ev) in self._planes[path.plane].active

    def find(self, plane: int, entropy: int) -> Path:
        """By its EV, which is also that of the same way taken in the other direction."""
        return self._planes[plane][uplink_of(entropy) % self._per_plane]

    def pick(self, planes: int, avoid: Path | None = None) -> Path:
        """The next EV of the next of these planes. A congested one loses its turn.

        So each mark moves one packet. Resting an EV for a time would, where there are few, move
        its whole load onto the others and congest those.
        """
        skips = 0
        while True:
            number = self._last_plane + 1
            if not planes >> number & 1:
                later = planes >> number << number or planes
                number = (later & -later).bit_length() - 1
            self._last_plane = number
            plane = self._planes[number]
            if active := plane.active:
                active.append(uplink := active.popleft())
                path = plane[uplink]
            else:
                plane.chosen.append(plane.chosen.pop(0))
                path = next(path for path in plane.paths if not path.denied)
            if (not path.skip and path is not avoid) or skips == _MOST_SKIPS:
                return path
            path.skip = False
            skips += 1

    def set_denylist(self, links: Set[str], now: float) -> None:
        self._denylist = links
        self._allowed = 0
        for number, plane in enumerate(self._planes):
            for path in plane.values():
                path.denied = self._is_denied(path)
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
        self._update_usable_planes()
        if opened:
            self.probe_at = self._heard_at = now
        return closed

    def on_traffic(self, now: float) -> None:
        """Probing slows down while the peer is idle or silent. This ends that."""
        self._heard_at = now
        if self.probe_at < math.inf:
            self.probe_at = min(self.probe_at, now + self._round_trip.typical)

    def on_delivered(self, path: Path, sent_at: float, now: float) -> None:
        plane = self._planes[path.plane]
        if sent_at > path.delivered_at:
            path.delivered_at = sent_at
            if sent_at > plane.delivered_at:
                plane.delivered_at = sent_at
        plane.silent_losses = 0
        self._heard_at = now
        if path.retired:
            self.on_traffic(now)

    def on_lost(self, path: Path, sent_at: float, now: float) -> None:
        path.lost += 1
        if path.retired or sent_at <= path.judged_at:
            return  # Old news: the path has been judged since.
        plane = self._planes[path.plane]
        plane.silent_losses += plane.delivered_at < sent_at
        if plane.silent_losses >= _LOSSES_IN_A_DEAD_PLANE:
            self._retire_plane(path.plane, now)  # Sooner than a packet for every EV would.
        elif path.delivered_at < sent_at or len(plane.active) > self._floor:
            self.retire([path], now)

    def on_false_alarm(self, path: Path, now: float) -> None:
        """A packet that was taken for lost has arrived after all: the plane was only slow."""
        number = path.plane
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
            self._refill(fresh[0].plane)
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
        number = path.plane
        if path.retired and self._open >> number & 1:
            if path.on_probe_reply(self._round_trip.base, now):
                self.on_traffic(now)
            if not self._live:
                path.restore(now)  # However it has flapped, there is none better.
            if not path.retired:
                self._refill(number)

    def _make(self, plane: int, uplink: int) -> Path:
        way = route(self._fabric, *self._ends, plane, uplink)
        framer = Framer(*self._ends, way, self._fabric.udp_port)
        path = Path(way, framer, nodes_on(*self._ends, way))
        path.denied = self._is_denied(path)
        return path

    def _retire_plane(self, number: int, now: float) -> None:
        plane = self._planes[number]
        plane.silent_losses = 0
        self.retire(plane.paths, now)
        for path in plane.paths:
            path.on_outage(now)

    def _refill(self, number: int) -> None:
        plane = self._planes[number]
        usable = (u for u in dict.fromkeys([*plane.active, *plane.chosen]) if plane[u].usable)
        plane.active = deque(islice(usable, self._most_active))
        self._live = self._live & ~(1 << number) | bool(plane.active) << number
        self._update_usable_planes()

    def _update_usable_planes(self) -> None:
        """With no good path left, any is better than none; and the timers need packets to time."""
        self.usable_planes = self._live or self._allowed & self._open or self._allowed

    def _is_denied(self, path: Path) -> bool:
        return bool(self._denylist) and not self._denylist.isdisjoint(link_names(path.nodes))
