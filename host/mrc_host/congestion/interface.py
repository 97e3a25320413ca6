"""What a transport asks of congestion control, whether it ships here or is a user's plug-in."""

import functools
import math
from dataclasses import dataclass
from numbers import Real
from random import Random
from typing import Any, ClassVar

from mrc_fabric import Fabric, Section, Timing
from mrc_fabric.errors import excerpt
from mrc_fabric.plugins import Plugin, PluginError, place_of


@dataclass(slots=True)
class Feedback:
    """What one acknowledgement tells."""

    size: int  # The bytes that are newly known to have arrived.
    rtt: float | None = None  # As if of a full frame, and without the responder's own delay.
    marked: bool = False  # The packet that it answers bore an ECN mark.
    penalty: int = 0  # The receiver's request to slow down, from 0 to 127.
    restore: bool = False  # The receiver's leave to undo its penalties.


class CongestionControl:
    """Sets `cwnd`, `rate` or both. Override the events that matter; the others do nothing.

    Under MRC one instance serves all QPs to one peer, and under RoCE one QP. `timing` is for that
    peer. Sizes are in bytes, and times in seconds.
    """

    Settings: ClassVar[type[Section]] = Section  # The keys that a fabric file may give it.

    cwnd: float = math.inf  # A packet may leave while fewer bytes than this are in flight.
    rate: float = math.inf  # Packets are paced at this many bits a second.
    resume_at: float = 0.0  # No packet leaves before this time.
    random = Random(0)  # After `__init__` it is the run's own, so that a seed gives one result.

    def __init__(self, fabric: Fabric, timing: Timing, settings: Any) -> None:
        self.fabric = fabric
        self.timing = timing
        self.settings = settings

    def on_sent(self, size: int, now: float) -> None:
        """A data packet has left. Its size includes the gap between frames."""

    def on_ack(self, feedback: Feedback, *, in_flight: int, now: float) -> None:
        """An acknowledgement has come. `in_flight` no longer counts what it acknowledges."""

    def on_trim(self, *, size: int, in_flight: int, sent_at: float, now: float) -> None:
        """A switch has trimmed a packet."""

    def on_loss(self, *, size: int, sent_at: float, now: float) -> None:
        """A packet has timed out, or later ones have overtaken it."""

    def on_cnp(self, now: float) -> None:
        """RoCE's receiver has reported an ECN mark. MRC reports marks in `on_ack` instead."""


def open_congestion(
    plugin: Plugin, fabric: Fabric, timing: Timing, random: Random
) -> CongestionControl:
    cls: type[CongestionControl] = _checked(plugin.cls) if plugin.sha256 else plugin.cls
    congestion = cls(fabric, timing, plugin.settings)
    congestion.random = random
    return congestion


@functools.cache
def _checked(cls: type[CongestionControl]) -> type[CongestionControl]:
    """A window of zero would stall in silence, so it raises at the user's line that sets it."""

    def fault(name: str, value: Any) -> str | None:
        if name in ("cwnd", "rate") and not (isinstance(value, Real) and float(value) > 0):
            return f"{name} must be a number above 0, not {excerpt(repr(value))}"
        return None

    def set_checked(self: CongestionControl, name: str, value: Any) -> None:
        if problem := fault(name, value):
            raise ValueError(problem)
        cls.__setattr__(self, name, value)

    for name in ("cwnd", "rate"):  # This refuses a property too, whose values would go unchecked.
        if problem := fault(name, getattr(cls, name)):
            raise PluginError(f"{place_of(cls)}: {problem}")
    return type(cls.__name__, (cls,), {"__module__": cls.__module__, "__setattr__": set_checked})
