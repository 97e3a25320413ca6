"""Divides a peer's window among the planes.

A slow plane's port is as often free as any other, so without this it would come to hold the whole
window, and the quick planes would stand idle.
"""

from typing import final

from mrc_host.core.scheduler import Gate
from mrc_host.mrc.ev_set import EvSet

# The shares overlap, so that they seldom bind while the planes are alike.
_SLACK = 1.25
_SPARE_PACKETS = 2


@final
class PlaneShares:
    def __init__(self, gate: Gate, evs: EvSet, weights: list[float] | None, frame: int) -> None:
        self.held: list[int] = [0] * evs.planes  # Bytes in flight.
        self.full = 0  # The mask of the planes that hold their share.
        self._gate = gate
        self._evs = evs
        self._weights = weights
        self._spare: int = _SPARE_PACKETS * frame

    def on_sent(self, plane: int, size: int) -> None:
        self.held[plane] += size
        if weights := self._weights:
            # No share is less than this, and it is quicker to find.
            least = _SLACK * self._gate.congestion.cwnd * weights[plane] / len(weights)
            if self.held[plane] >= least + self._spare:
                self.update()

    def update(self) -> None:
        """Tells the scheduler which planes have room."""
        assert self._weights
        usable = self._evs.usable_planes
        weights = {n: weight for n, weight in enumerate(self._weights) if usable >> n & 1}
        unit = _SLACK * self._gate.congestion.cwnd / (sum(weights.values()) or 1)
        self.full = sum(
            1 << n for n, weight in weights.items() if self.held[n] >= weight * unit + self._spare
        )
        self._gate.planes = usable & ~self.full
