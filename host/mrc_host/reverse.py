"""The reverse EVs: for each plane, one path to the peer that is known to carry replies.

Nothing acknowledges a SACK, so a responder cannot learn from its replies that they are lost. It
probes these few paths instead, one each round trip, for as long as requests keep arriving.
"""

import math
from dataclasses import dataclass

from mrc_host.path import Path
from mrc_host.paths import PathSet

_PATIENCE = 2  # Round trips. Control packets wait behind no data.


@dataclass(slots=True)
class _Slot:
    path: Path
    entropy: int  # Of the requests that come in by the same way.
    heard_at: float  # When the latest of those came.
    probed_at: float = -math.inf
    expires_at: float = math.inf
    confirmed: bool = False
    awaiting: bool = False

    def holds(self, now: float) -> bool:
        return now < self.expires_at and not (self.path.denied or self.path.retired)


class ReverseSet:
    def __init__(self, paths: PathSet, planes: int, base_rtt: float) -> None:
        self._paths = paths
        self._base_rtt = base_rtt
        self._lifetime = 2 * (planes + _PATIENCE) * base_rtt
        self._slots: dict[int, _Slot] = {}
        self._refresh_at = -math.inf

    def __contains__(self, path: Path) -> bool:
        slot = self._slots.get(path.plane)
        return slot is not None and slot.confirmed and slot.path is path

    def choose(self, plane: int, entropy: int, now: float) -> Path:
        """For a reply to a request that came in on this plane with this EV."""
        slot = self._slots.get(plane)
        if slot and slot.confirmed and slot.holds(now):
            return slot.path
        for slot in self._slots.values():
            if slot.confirmed and slot.holds(now):
                return slot.path
        way_in = self._paths.find(plane, entropy)
        if way_in.denied and (planes := self._paths.usable_planes):
            return self._paths.pick(planes)
        return way_in

    def on_request(self, plane: int, entropy: int, now: float) -> Path | None:
        """Returns a path to probe, if one is due."""
        slot = self._slots.get(plane)
        if slot is None:
            way_in = self._paths.find(plane, entropy)
            if not way_in.usable:
                return None
            self._slots[plane] = _Slot(way_in, entropy, now)
            self._refresh_at = now + self._base_rtt
            return self._probe(self._slots[plane], now)
        if now >= slot.expires_at or slot.path.retired or slot.path.denied:
            del self._slots[plane]  # The next request, by another EV, names its successor.
        elif slot.entropy == entropy:
            slot.heard_at = now
        if now < self._refresh_at:
            return None
        self._refresh_at = now + self._base_rtt
        idle = [slot for slot in self._slots.values() if slot.holds(now) and not slot.awaiting]
        # Links mostly fail both ways, so one that has stopped bringing requests goes first.
        lately = now - _PATIENCE * self._base_rtt
        due = min(idle, key=lambda slot: (slot.heard_at > lately, slot.probed_at), default=None)
        return self._probe(due, now) if due else None

    def on_probe_reply(self, path: Path, now: float) -> None:
        slot = self._slots.get(path.plane)
        if slot and slot.path is path:
            slot.confirmed, slot.awaiting, slot.expires_at = True, False, now + self._lifetime

    def _probe(self, slot: _Slot, now: float) -> Path:
        slot.awaiting, slot.probed_at = True, now
        slot.expires_at = now + _PATIENCE * self._base_rtt
        return slot.path
