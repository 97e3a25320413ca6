"""The reverse EVs: for each plane, one path to the peer that is known to carry replies.

Nothing acknowledges a SACK, so a responder cannot learn from its replies that they are lost. It
probes these few paths instead, one each round trip, for as long as requests keep arriving.
The requests pay for the probes, so that those of many slow senders do not crowd out their data.
"""

import math
from dataclasses import dataclass
from typing import final

from mrc_host.mrc.balancers import LoadBalancer
from mrc_host.mrc.ev import Ev
from mrc_host.mrc.ev_set import EvSet

_PROBE_WAIT = 2  # Round trips. Control packets wait behind no data.
_BYTES_PER_PROBE = 8192


@final
@dataclass(slots=True)
class _Slot:
    ev: Ev
    entropy: int  # Requests that come in by the same path bear this.
    heard_at: float  # When the latest of those came.
    probed_at: float = -math.inf
    expires_at: float = math.inf
    confirmed: bool = False
    awaiting: bool = False

    def holds(self, now: float) -> bool:
        return now < self.expires_at and not (self.ev.denied or self.ev.retired)


@final
class ReverseSet:
    def __init__(self, evs: EvSet, balancer: LoadBalancer, base_rtt: float) -> None:
        self._evs = evs
        self._balancer = balancer
        self._base_rtt = base_rtt
        self._lifetime: float = 2 * (evs.planes + _PROBE_WAIT) * base_rtt
        self._slots: dict[int, _Slot] = {}
        self._refresh_at = -math.inf
        self._credit = 0  # Bytes of requests.
        self._requested_at = -math.inf

    def __contains__(self, ev: Ev) -> bool:
        slot = self._slots.get(ev.plane)
        return slot is not None and slot.confirmed and slot.ev is ev

    def choose(self, plane: int, entropy: int, now: float) -> Ev:
        """The EV for a reply to a request that came in on this plane with this EV."""
        slot = self._slots.get(plane)
        if slot and slot.confirmed and slot.holds(now):
            return slot.ev
        for slot in self._slots.values():
            if slot.confirmed and slot.holds(now):
                return slot.ev
        way_in = self._evs.find(plane, entropy)
        if way_in.denied and (planes := self._evs.usable_planes):
            return self._balancer.pick(planes, now)
        return way_in

    def on_request(self, plane: int, entropy: int, size: int, now: float) -> Ev | None:
        """Returns a path to probe, if one is due."""
        # What a probe shows would lapse between requests that come so seldom.
        sparse = now - self._requested_at > _PROBE_WAIT * self._base_rtt
        self._credit, self._requested_at = size if sparse else self._credit + size, now
        slot = self._slots.get(plane)
        if slot is None:
            way_in = self._evs.find(plane, entropy)
            if not way_in.usable or self._credit < _BYTES_PER_PROBE:
                return None
            self._slots[plane] = _Slot(way_in, entropy, now)
            self._refresh_at = now + self._base_rtt
            return self._probe(self._slots[plane], now)
        if now >= slot.expires_at or slot.ev.retired or slot.ev.denied:
            del self._slots[plane]  # The next request, by another EV, names its successor.
        elif slot.entropy == entropy:
            slot.heard_at = now
        if now < self._refresh_at or self._credit < _BYTES_PER_PROBE:
            return None
        self._refresh_at = now + self._base_rtt
        due = self._most_overdue(now)
        return self._probe(due, now) if due else None

    def on_duplicate(self, now: float) -> None:
        """A reply may have been lost, so the next probe need not be paid for."""
        self._credit, self._requested_at = max(self._credit, _BYTES_PER_PROBE), now

    def on_probe_reply(self, ev: Ev, now: float) -> None:
        slot = self._slots.get(ev.plane)
        if slot and slot.ev is ev:
            slot.confirmed, slot.awaiting, slot.expires_at = True, False, now + self._lifetime

    def _most_overdue(self, now: float) -> _Slot | None:
        """Links mostly fail both ways, so one that has stopped bringing requests goes first."""
        lately = now - _PROBE_WAIT * self._base_rtt
        due: _Slot | None = None
        for slot in self._slots.values():
            if slot.holds(now) and not slot.awaiting:
                is_quiet = slot.heard_at <= lately
                if (
                    due is None
                    or (is_quiet and due.heard_at > lately)
                    or (is_quiet == (due.heard_at <= lately) and slot.probed_at < due.probed_at)
                ):
                    due = slot
        return due

    def _probe(self, slot: _Slot, now: float) -> Ev:
        self._credit = min(self._credit - _BYTES_PER_PROBE, self._evs.planes * _BYTES_PER_PROBE)
        slot.awaiting, slot.probed_at = True, now
        slot.expires_at = now + _PROBE_WAIT * self._base_rtt
        return slot.ev
