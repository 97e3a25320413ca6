"""A host's ports, one on each plane: their carrier, their pacing, and the frames to send."""

from collections.abc import Sequence

from mrc_fabric import Timing
from mrc_fabric.timing import WIRE_OVERHEAD


class Ports:
    """Data waits until a port is free. Control frames go at once, and data pays for their time."""

    def __init__(self, rates: Sequence[float], timing: Timing) -> None:
        self.up = (1 << len(rates)) - 1
        self.withdrawn = 0  # Up, but too lossy to use.
        self._free_at = [0.0] * len(rates)
        self._byte_times = [8 / rate for rate in rates]
        self._slack = timing.pacing_slack
        self._frames: list[tuple[int, bytes]] = []

    @property
    def offered(self) -> int:
        """The mask of the ports that peers are told they can use."""
        return self.up & ~self.withdrawn or self.up

    def set_carrier(self, plane: int, up: bool) -> None:
        self.up = self.up & ~(1 << plane) | up << plane

    def free(self, now: float) -> int:
        """The mask of the ports that could start a frame now."""
        return sum(1 << plane for plane, at in enumerate(self._free_at) if at <= now)

    def next_free_at(self, planes: int) -> float:
        return min(at for plane, at in enumerate(self._free_at) if planes >> plane & 1)

    def send(self, plane: int, frame: bytes, now: float, min_charge: int = 0) -> None:
        start = max(self._free_at[plane], now - self._slack)
        self._free_at[plane] = (
            start + (max(len(frame), min_charge) + WIRE_OVERHEAD) * self._byte_times[plane]
        )
        if self.up >> plane & 1:
            self._frames.append((plane, frame))

    def take_frames(self) -> list[tuple[int, bytes]]:
        frames, self._frames = self._frames, []
        return frames
