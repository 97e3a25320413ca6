"""Oblivious, bitmap and REPS, by the rules that the Ultra Ethernet simulator, htsim, gives them."""

from collections import Counter, deque
from collections.abc import Sequence
from random import Random
from typing import Annotated, Any

from pydantic import Field

from mrc_fabric import Duration, Section
from mrc_host.mrc.balancers import LoadBalancer
from mrc_host.mrc.ev import Ev
from mrc_host.mrc.ev_set import EvSet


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
