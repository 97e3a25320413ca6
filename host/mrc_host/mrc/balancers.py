"""The choice of path for each packet: the interface for plug-ins, and four that ship.

Oblivious, bitmap and REPS follow the rules that the Ultra Ethernet simulator, htsim, gives them.
"""

from collections import Counter, deque
from collections.abc import Sequence
from random import Random
from typing import Annotated, Any, ClassVar

from pydantic import Field

from mrc_fabric import Duration, PluginError, Section
from mrc_fabric.plugins import place_of
from mrc_host.mrc.ev import Ev
from mrc_host.mrc.ev_set import EvSet

_MOST_SKIPS = 8  # For one packet.
_LEAST_WEIGHT = 1 / 32
# An EV is cut at most once a round trip, and recovers by each packet once it has had two in peace.
_EV_CUT, _EV_RECOVERY = 3 / 4, 1 / 64
# A plane keeps its whole weight while fewer than one packet in 16 meets congestion.
_PLANE_CUT, _PLANE_RECOVERY = 7 / 8, 1 / 128


class LoadBalancer:
    """Override `choose`, and the events that matter. One instance serves all QPs to one peer.

    It is offered only EVs that are off the denylist and whose ports are up. Keeping off a path
    that loses packets is its own job: `self.evs.on_lost` retires one until probes restore it.
    """

    Settings: ClassVar[type[Section]] = Section  # The keys that a fabric file may give it.

    # With a weight for each plane, no plane may hold much more than its share of the window.
    plane_weights: list[float] | None = None

    def __init__(self, evs: EvSet, random: Random, settings: Any) -> None:
        self.evs = evs
        self.random = random  # Use this one, so that a seed gives one result.
        self.settings = settings

    def pick(self, planes: int, now: float, avoid: Ev | None = None) -> Ev:
        """Takes the planes with a free port in turn. A resend should `avoid` its last EV."""
        offered = self.evs.active_in(self.evs.next_plane(planes))
        if avoid in offered and len(offered) > 1:
            offered = [ev for ev in offered if ev is not avoid]
        if (chosen := self.choose(offered, now)) not in offered:
            raise PluginError(
                f"{place_of(type(self).choose)}: choose must return one of the EVs "
                f"that it is given, not {chosen!r:.60}"
            )
        return chosen

    def choose(self, evs: Sequence[Ev], now: float) -> Ev:
        """Returns one of these, which are all of one plane, for the next packet."""
        return self.random.choice(evs)

    def on_ack(self, ev: Ev, *, marked: bool, rtt: float | None, now: float) -> None:
        """A packet on this EV has drawn a SACK."""

    def on_trim(self, ev: Ev, *, last_hop: bool, now: float) -> None:
        """A packet on this EV was trimmed. No other path avoids the last hop."""

    def on_late(self, ev: Ev, now: float) -> None:
        """A packet on this EV has arrived after one that left a round trip later."""

    def on_loss(self, ev: Ev, *, sent_at: float, now: float) -> None:
        """A packet on this EV has timed out, or later ones have overtaken it."""


class MrcBalancer(LoadBalancer):
    """MRC's own: rotate through the EVs, pass over a congested one, and retire a lossy one.

    Each EV and each plane has a weight, which congestion cuts and use restores. An EV takes that
    share of its turns, and a plane that share of the window.
    """

    class Settings(Section):
        weighted: bool = True  # Without it a mark costs an EV one turn, as MRC 1.0 suggests.

    def __init__(self, evs: EvSet, random: Random, settings: Settings) -> None:
        super().__init__(evs, random, settings)
        self._weighted = settings.weighted
        if settings.weighted and evs.planes > 1:
            self.plane_weights = [1.0] * evs.planes

    def pick(self, planes: int, now: float, avoid: Ev | None = None) -> Ev:
        ev = self.evs.rotate(planes)
        if ev.skips >= 1 or ev is avoid:
            ev = self._pass_over(ev, avoid)
        if ev.weight < 1:
            ev.skips += 1 / ev.weight - 1
            if now - ev.cut_at > 2 * self.evs.rtt.srtt:
                ev.weight = min(ev.weight + _EV_RECOVERY, 1)
        if (weights := self.plane_weights) and weights[ev.plane] < 1:
            weights[ev.plane] += _PLANE_RECOVERY
        return ev

    def on_ack(self, ev: Ev, *, marked: bool, rtt: float | None, now: float) -> None:
        if rtt and self._weighted and rtt > (usual := self.evs.rtt.srtt + self.evs.rtt.base):
            self._shed(ev, now, min(_EV_CUT, usual / rtt))
        elif marked:
            self._shed(ev, now)

    def on_late(self, ev: Ev, now: float) -> None:
        if self._weighted:
            self._shed(ev, now)

    def on_trim(self, ev: Ev, *, last_hop: bool, now: float) -> None:
        if not last_hop:
            self._shed(ev, now)
        else:
            self._shed_plane(ev.plane)

    def on_loss(self, ev: Ev, *, sent_at: float, now: float) -> None:
        self.evs.on_lost(ev, sent_at, now)
        if self._weighted:
            ev.weight = max(ev.weight / 2, _LEAST_WEIGHT)
            self._shed(ev, now)

    def _shed(self, ev: Ev, now: float, cut: float = _EV_CUT) -> None:
        ev.skips = max(ev.skips, 1)
        self._shed_plane(ev.plane)
        if self._weighted and now - ev.cut_at > self.evs.rtt.srtt:
            ev.weight, ev.cut_at = max(ev.weight * cut, _LEAST_WEIGHT), now

    def _shed_plane(self, plane: int) -> None:
        if weights := self.plane_weights:
            weights[plane] = max(weights[plane] * _PLANE_CUT, _LEAST_WEIGHT)

    def _pass_over(self, ev: Ev, avoid: Ev | None) -> Ev:
        """Goes on round the EV's plane. Weights are relative, so if all are low, all are raised."""
        passed: list[Ev] = []
        while ev not in passed and len(passed) < _MOST_SKIPS:
            if ev.skips < 1 and ev is not avoid:
                return ev
            ev.skips = max(ev.skips - 1, 0)
            passed.append(ev)
            ev = self.evs.rotate(1 << ev.plane)
        for other in passed:
            other.weight, other.skips = min(other.weight / _EV_CUT, 1), other.skips * _EV_CUT
        return min(passed, key=lambda other: (other is avoid, other.skips))


class Oblivious(LoadBalancer):
    """Uses each EV once a lap, in an order that is drawn afresh each lap. It heeds no feedback."""

    def __init__(self, evs: EvSet, random: Random, settings: Any) -> None:
        super().__init__(evs, random, settings)
        self._laps: dict[int, list[Ev]] = {}  # What is left of each plane's lap.

    def choose(self, evs: Sequence[Ev], now: float) -> Ev:
        lap = self._laps.setdefault(evs[0].plane, [])
        while True:
            if not lap:
                lap += self.random.sample(evs, len(evs))
            if (ev := lap.pop()) in evs:
                return ev


_Penalty = Annotated[int, Field(ge=0, le=1000)]


class Bitmap(Oblivious):
    """As oblivious, but it passes over EVs with a penalty. Each packet wears one penalty down."""

    class Settings(Section):
        mark_penalty: _Penalty = 1
        trim_penalty: _Penalty = 4
        loss_penalty: _Penalty = 15
        max_penalty: _Penalty = 15

    def __init__(self, evs: EvSet, random: Random, settings: Settings) -> None:
        super().__init__(evs, random, settings)
        self._penalties: Counter[Ev] = Counter()

    def choose(self, evs: Sequence[Ev], now: float) -> Ev:
        ev = super().choose(evs, now)
        if self._penalties[ev]:
            self._penalties[ev] -= 1
            for _ in range(2 * len(evs)):  # The rest of this lap, and all of the next.
                if not self._penalties[ev := super().choose(evs, now)]:
                    break
        return ev

    def on_ack(self, ev: Ev, *, marked: bool, rtt: float | None, now: float) -> None:
        if marked:
            self._penalise(ev, self.settings.mark_penalty)

    def on_trim(self, ev: Ev, *, last_hop: bool, now: float) -> None:
        if not last_hop:
            self._penalise(ev, self.settings.trim_penalty)

    def on_loss(self, ev: Ev, *, sent_at: float, now: float) -> None:
        self._penalise(ev, self.settings.loss_penalty)

    def _penalise(self, ev: Ev, penalty: int) -> None:
        self._penalties[ev] = min(self._penalties[ev] + penalty, self.settings.max_penalty)


class Reps(LoadBalancer):
    """Recycled entropy packet spraying: reuse each EV that came back unmarked, or draw one.

    After a loss it freezes on the EVs that it remembers, and then explores for a few packets.
    """

    class Settings(Section):
        ring: Annotated[int, Field(ge=1, le=1024)] = 8  # The EVs remembered for each plane.
        freeze: Duration = 0.01
        explore: Annotated[int, Field(ge=0, le=10_000)] = 16  # Packets.

    def __init__(self, evs: EvSet, random: Random, settings: Settings) -> None:
        super().__init__(evs, random, settings)
        planes = range(evs.planes)
        self._rings: list[deque[Ev]] = [deque(maxlen=settings.ring) for _ in planes]
        self._unused: list[deque[Ev]] = [deque(maxlen=settings.ring) for _ in planes]
        self._frozen_until: float | None = None
        self._to_explore = 0

    def choose(self, evs: Sequence[Ev], now: float) -> Ev:
        if self._frozen_until is not None and now >= self._frozen_until:
            self._frozen_until, self._to_explore = None, self.settings.explore
        if self._to_explore:
            self._to_explore -= 1
            return self.random.choice(evs)
        ring, unused = self._rings[evs[0].plane], self._unused[evs[0].plane]
        while unused:
            if (ev := unused.popleft()) in evs:
                return ev
        if self._frozen_until is not None and (known := [ev for ev in ring if ev in evs]):
            return self.random.choice(known)
        return self.random.choice(evs)

    def on_ack(self, ev: Ev, *, marked: bool, rtt: float | None, now: float) -> None:
        if not marked:
            self._rings[ev.plane].append(ev)
            self._unused[ev.plane].append(ev)

    def on_loss(self, ev: Ev, *, sent_at: float, now: float) -> None:
        if self._frozen_until is None:
            self._frozen_until, self._to_explore = now + self.settings.freeze, 0
