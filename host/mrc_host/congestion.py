"""The seam between the requestor and congestion control, and a simple window behind it."""

from collections.abc import Callable
from typing import Protocol

from mrc_fabric import Fabric, Timing


class CongestionControl(Protocol):
    """One instance serves all QPs to one destination. Sizes are in bytes."""

    window: float

    def on_ack(self, *, size: int, rtt: float | None, marked: bool, now: float) -> None: ...

    def on_trim(self, *, size: int, now: float) -> None: ...

    def on_loss(self, *, size: int, now: float) -> None: ...


CongestionFactory = Callable[[Fabric, Timing], CongestionControl]


class SimpleWindow:
    """Shrinks by each packet that is trimmed or lost, and grows by a packet each round trip."""

    def __init__(self, fabric: Fabric, timing: Timing) -> None:
        self.window = float(timing.window)
        self._largest = timing.window
        self._packet = fabric.data_frame
        self._idle_rtt = timing.base_rtt
        self._near_idle = timing.base_rtt / 8

    def on_ack(self, *, size: int, rtt: float | None, marked: bool, now: float) -> None:
        if rtt is None or marked:
            return
        self._idle_rtt = min(self._idle_rtt, rtt)
        queues_empty = rtt - self._idle_rtt < self._near_idle
        growth = size * max(self._packet / self.window, 0.25 if queues_empty else 0)
        self.window = min(self.window + growth, self._largest)

    def on_trim(self, *, size: int, now: float) -> None:
        self.window = max(self.window - size, self._packet)

    def on_loss(self, *, size: int, now: float) -> None:
        self.on_trim(size=size, now=now)
