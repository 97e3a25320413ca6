"""A host's ports, one on each plane: their carrier, their pacing, and the frames to send."""

import math
from collections.abc import Sequence

from mrc_fabric import Timing
from mrc_fabric.timing import WIRE_OVERHEAD


class Ports:
    """Data waits until a port is free. Control frames go at once, and data pays for their time."""

    def __init__(self, rates: Sequence[float], timing: Timing) -> None:
        self.up = self._all = (1 << len(rates)) - 1
        self.withdrawn = 0  # Up, but too lossy to use.
        self.free = 0  # Those that could start a frame, as of `find_free` and each `send` since.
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

    def find_free(self, now: float) -> None:
        free, bit = 0, 1
        for at in self._free_at:
            if at <= now:
                free += bit
            bit += bit
        self.free = free

    def next_free_at(self, planes: int) -> float:
        earliest = math.inf
        if planes == self._all:  # As for nearly every packet. A loop is quicker than `min`.
            for at in self._free_at:
                if at < earliest:
                    earliest = at
            return earliest
        while planes:
            plane = planes.bit_length() - 1
            planes -= 1 << plane
            if self._free_at[plane] < earliest:
                earliest = self._free_at[plane]
        return earliest

    def send(self, plane: int, frame: bytes, now: float, min_charge: int = 0) -> None:
        start, size = now - self._slack, len(frame)
        if start < self._free_at[plane]:
            start = self._free_at[plane]
        charge = (size if size > min_charge else min_charge) + WIRE_OVERHEAD
        self._free_at[plane] = end = start + charge * self._byte_times[plane]
        bit = 1 << plane
        if end > now:
            self.free &= ~bit
        if self.up & bit:
            self._frames.append((plane, frame))

    def take_frames(self) -> list[tuple[int, bytes]]:
        frames, self._frames = self._frames, []
        return frames
