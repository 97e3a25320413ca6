"""The seam between the requestor and congestion control."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from mrc_fabric import Fabric, Timing


@dataclass(slots=True)
class Feedback:
    """What one acknowledgement tells."""

    size: int  # Newly known to have arrived.
    rtt: float | None = None  # As if of a full frame, and without the responder's own delay.
    marked: bool = False
    penalty: int = 0  # The receiver's request to slow down, 0 to 127.
    restore: bool = False  # The receiver's leave to undo its penalties.


class CongestionControl(Protocol):
    """One instance serves all QPs to one destination. Sizes are in bytes."""

    window: float

    def on_ack(self, feedback: Feedback, *, in_flight: int, now: float) -> None: ...

    def on_trim(self, *, size: int, in_flight: int, now: float) -> None: ...

    def on_loss(self, *, size: int, now: float) -> None: ...


CongestionFactory = Callable[[Fabric, Timing], CongestionControl]
