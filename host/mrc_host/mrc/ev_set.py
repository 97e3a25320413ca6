"""The EVs from this host to one peer: which to use next, and which have stopped working."""

import math
from collections.abc import Iterable, Iterator, Set
from itertools import islice
from random import Random
from typing import final

from mrc_fabric import Fabric
from mrc_host.core.scheduler import Gate
from mrc_host.core.wire import Framer
from mrc_host.mrc.ev import Ev
from mrc_host.mrc.recovery import RttEstimator

MAX_ACTIVE = 256

_LONGEST_ROTATION = 5  # Round trips. An EV that is seldom used would hide a fault for long.
_FLOOR = 1 / 4  # Random loss may not retire this share of a plane's active EVs.
_LOSSES_IN_A_DEAD_PLANE = 3
_FEWEST_PROBES = 4  # A plane gets at least these in one round, and a dead plane no more.
_PROBING_SHARE = 1 / 16  # Of the window, so that all senders' probes take that much of a link.
_SLOWEST_PROBING = 1.0
_CHANCE_OF_FALSE_BLAME = 0.02
_LOSS_MEMORY = 1024  # Packets.
_LOSSES_AMID_TRIMS = 3  # A switch drops the trimmed packets that it has no room for.


@final
class _Plane:
    """One plane's EVs, by path index. Each is made at first use, so that a peer costs little."""

    def __init__(self, owner: "EvSet", chosen: list[int], most_active: int) -> None:
        self.chosen = chosen  # The active EVs, the spares and the retired.
        self.active: list[int] = chosen[:most_active]
        self.delivered_at = -math.inf
        self.silent_losses = 0  # EVs lost with nothing sent later known to have arrived.
        self.made: dict[int, Ev] = {}
        self._owner = owner

    def ev(self, index: int) -> Ev:
        ev = self.made.get(index)
        if ev is None:
            ev = self.made[index] = self._owner.make(index)
        return ev

    @property
    def evs(self) -> list[Ev]:
        return [self.ev(index) for index in self.chosen]


@final
class EvSet:
    """Sets of planes are bit masks, with plane 0 as the lowest bit."""

    def __init__(
        self, fabric: Fabric, ends: tuple[int, int], gate: Gate, rtt: RttEstimator, random: Random
    ) -> None:
        self.planes: int = fabric.planes
        self.probe_at = math.inf
        self.trimmed_at = -math.inf
        self.data_frame: int = fabric.data_frame
        self._paths = paths = fabric.topology.paths(ends[0], ends[1])
        self._udp_port: int = fabric.udp_port
        self._gate = gate
        self.rtt = rtt
        self._source: int = ends[0]
        self._target: int = ends[1]
        per_plane = paths.per_plane
        plane_bdp = fabric.link_rate / 8 * rtt.base
        per_rotation = int(_LONGEST_ROTATION * plane_bdp / self.data_frame)
        self._most_active: int = min(per_plane, MAX_ACTIVE // fabric.planes, per_rotation)
        self._floor = math.ceil(_FLOOR * self._most_active)
        self._probe_size = fabric.transport_spec.control_frame
        self._probes_per_round = max(
            _FEWEST_PROBES, int(_PROBING_SHARE * plane_bdp / self._probe_size)
        )
        self._full_window = plane_bdp * fabric.planes
        self._delivered = _LOSS_MEMORY / 16
        self._random_losses = 0.0
        self._cut_off = 0  # The planes that have not answered since the peer was last out of reach.
        self._denylist: Set[str] = frozenset()
        self._last_plane: int = random.randrange(fabric.planes)
        self._heard_at = -math.inf
        self._probes_paid_at = -math.inf  # When the window has earned the last round of probes.
        with_spares = min(per_plane, 2 * self._most_active)
        self._planes: list[_Plane] = [
            _Plane(self, random.sample(paths.in_plane(plane), with_spares), self._most_active)
            for plane in range(self.planes)
        ]
        self._open: int = (1 << fabric.planes) - 1
        self._allowed: int = self._open
        self._live: int = self._open if self._most_active else 0  # The planes with an active EV.
        self._update_usable_planes()

    def __iter__(self) -> Iterator[Ev]:
        evs = (ev for plane in self._planes for ev in plane.evs)
        return iter(sorted(evs, key=lambda ev: ev.route.ev))

    def reachable(self) -> bool:
        return bool(self._live)

    @property
    def tolerance(self) -> int:
        """How many losses in a row are more than the random loss on all paths would explain."""
        rate = self._random_losses / (self._random_losses + self._delivered)
        if rate <= _CHANCE_OF_FALSE_BLAME:
            return 1
        return math.ceil(math.log(_CHANCE_OF_FALSE_BLAME, min(rate, 0.75)))

    def is_active(self, ev: Ev) -> bool:
        index = self._paths.index(ev.plane, ev.entropy)
        return index in self._planes[ev.plane].active

    def find(self, plane: int, entropy: int) -> Ev:
        """A path has the same entropy value in both directions."""
        return self._planes[plane].ev(self._paths.index(plane, entropy))

    def next_plane(self, planes: int) -> int:
        """Takes these planes in turn."""
        number = self._last_plane + 1
        if not planes >> number:
            number = 0
        while planes >> number and not planes >> number & 1:
            number += 1
        self._last_plane = number
        return number

    def rotate(self, planes: int) -> Ev:
        """The next active EV of the next of these planes. With none, a retired one stands in."""
        plane = self._planes[self.next_plane(planes)]
        if plane.active:
            index = plane.active.pop(0)
            plane.active.append(index)
            return plane.ev(index)
        plane.chosen.append(plane.chosen.pop(0))
        return self.active_in(self._last_plane)[0]

    def active_in(self, number: int) -> list[Ev]:
        """A plane's active EVs or, if it has none, all that are not denied."""
        plane = self._planes[number]
        return [plane.ev(n) for n in plane.active] or [ev for ev in plane.evs if not ev.denied]

    def set_denylist(self, links: Set[str], now: float) -> None:
        self._denylist = links
        self._allowed = 0
        for number, plane in enumerate(self._planes):
            for ev in plane.made.values():
                ev.denied = self._is_denied(ev)
            self._allowed |= any(not ev.denied for ev in plane.evs) << number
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
            self.probe_at = min(self.probe_at, max(now + self.rtt.srtt, self._probes_paid_at))

    def on_delivered(self, ev: Ev, sent_at: float, now: float) -> None:
        plane = self._planes[ev.plane]
        if sent_at > ev.delivered_at:
            if ev.losses_in_a_row:
                self._random_losses += ev.losses_in_a_row
                ev.losses_in_a_row = 0
            ev.delivered_at = sent_at
            if sent_at > plane.delivered_at:
                plane.delivered_at = sent_at
        plane.silent_losses = 0
        self._delivered += 1
        self._heard_at = now
        if ev.retired:
            self.on_traffic(now)

    def on_trimmed(self, ev: Ev, sent_at: float, now: float) -> None:
        """A trimmed packet proves its path as well as a whole one does."""
        self.trimmed_at, ev.losses_in_a_row = now, 0
        self.on_delivered(ev, sent_at, now)

    def on_lost(self, ev: Ev, sent_at: float, now: float) -> None:
        """Retires the EV, or its whole plane, unless the loss looks random."""
        if ev.retired or sent_at <= ev.judged_at:
            return  # The EV has been judged since this packet left.
        plane = self._planes[ev.plane]
        while self._delivered > _LOSS_MEMORY:
            self._delivered /= 2
            self._random_losses /= 2
        silent = ev.delivered_at < sent_at
        ev.losses_in_a_row += silent
        if self.trimmed_at > sent_at:
            tolerance = _LOSSES_AMID_TRIMS
        else:
            tolerance = self.tolerance
            self._random_losses += not silent
            plane.silent_losses += plane.delivered_at < sent_at
        if plane.silent_losses >= _LOSSES_IN_A_DEAD_PLANE * tolerance:
            self._retire_plane(ev.plane, now)  # Sooner than a packet for every EV would.
        elif ev.losses_in_a_row >= tolerance or (
            tolerance == 1 and len(plane.active) > self._floor
        ):
            self.retire([ev], now)

    def on_spurious_loss(self, ev: Ev, now: float) -> None:
        """A packet that was taken for lost has arrived after all: the plane was only slow."""
        number = ev.plane
        if ev.retired and self._open >> number & 1:
            ev.restore(now)
            for other in self._planes[number].evs:
                other.forget_outages()
            self._refill(number)

    def retire(self, evs: Iterable[Ev], now: float) -> None:
        """The EVs must all be of one plane."""
        fresh = [ev for ev in evs if not ev.retired]
        for ev in fresh:
            ev.retire(now)
        if fresh:
            self._refill(fresh[0].plane)
            self.on_traffic(now)
            if self.probe_at == math.inf:
                self.probe_at = now

    def start_probe_round(self, now: float) -> list[Ev]:
        """The retired paths that are to be probed now."""
        due: list[Ev] = []
        window, tolerance = min(self._gate.congestion.cwnd, self._full_window), self.tolerance
        for plane in self._planes:
            retired = [ev for ev in plane.evs if ev.retired and not ev.denied]
            retired.sort(key=lambda ev: ev.probe_order)
            most = self._probes_per_round if plane.active else _FEWEST_PROBES
            due += retired[: math.ceil(most * window / self._full_window)]
        for ev in due:
            ev.on_probe_sent(tolerance, now)
        earning = 0.0
        if self._live and window < self._full_window:
            earning = self.rtt.srtt * len(due) * self._probe_size / _PROBING_SHARE / window
        self._probes_paid_at = now + min(earning, _SLOWEST_PROBING)
        wait = max(earning, (now - self._heard_at) / 4)
        period = max(self.rtt.srtt, min(wait, _SLOWEST_PROBING))
        self.probe_at = now + period if due else math.inf
        return due

    def on_probe_reply(self, ev: Ev, now: float) -> None:
        number = ev.plane
        if ev.retired and self._open >> number & 1:
            if ev.on_probe_reply(self.rtt.base, now):
                self.on_traffic(now)
            if self._cut_off >> number & 1:  # However it has flapped, there was none better.
                self._cut_off -= 1 << number
                for other in self._planes[number].evs:
                    other.forget_outages()
                ev.restore(now)
            if not ev.retired:
                self._refill(number)

    def make(self, index: int) -> Ev:
        route = self._paths.route(index)
        ev = Ev(route, Framer(self._source, self._target, route, self._udp_port))
        ev.denied = self._is_denied(ev)
        return ev

    def _retire_plane(self, number: int, now: float) -> None:
        plane = self._planes[number]
        plane.silent_losses = 0
        self.retire(plane.evs, now)
        for ev in plane.evs:
            ev.on_outage(now)

    def _refill(self, number: int) -> None:
        plane = self._planes[number]
        usable = (i for i in dict.fromkeys([*plane.active, *plane.chosen]) if plane.ev(i).usable)
        plane.active = list(islice(usable, self._most_active))
        self._live = self._live & ~(1 << number) | bool(plane.active) << number
        self._cut_off = self._cut_off & ~self._live if self._live else (1 << self.planes) - 1
        self._update_usable_planes()

    def _update_usable_planes(self) -> None:
        """With no good path left, any is better than none; and the timers need packets to time."""
        self.usable_planes: int = self._live or self._allowed & self._open or self._allowed
        self._gate.planes = self.usable_planes  # It is empty only if every EV is denied.

    def _is_denied(self, ev: Ev) -> bool:
        return bool(self._denylist) and not self._denylist.isdisjoint(ev.route.links)
