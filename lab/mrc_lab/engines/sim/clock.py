"""Virtual time."""

import gc
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, final


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """A run makes many objects and next to no cycles, so the collector would search in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Event:
    """Something that happens. It may be added again once it has fired, and not before."""

    time: float
    order: int
    next_in_lane: "Event | None"

    def fire(self) -> None:
        raise NotImplementedError


@final
class _Call(Event):
    def __init__(self, action: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        self._action = action
        self._arguments = arguments

    def fire(self) -> None:
        self._action(*self._arguments)


@final
class _Lane:
    """Events that were added in the order of their times."""

    def __init__(self, event: Event) -> None:
        self.first = self.last = event
        self.starts_later: _Lane | None = None
        self.ends_later: _Lane | None = None

    def starts_before(self, other: "_Lane") -> bool:
        own, theirs = self.first, other.first
        return own.time < theirs.time or (own.time == theirs.time and own.order < theirs.order)


@final
class Clock:
    """Events at one time run in the order in which they were added.

    A fabric has only a few kinds of delay, so its events fall into a few sorted lanes, however many
    there are. Each joins the lane that ends nearest before it, as cards do in patience. Unlike a
    heap, this costs no more for a larger fabric. The lanes are linked by their starts and ends.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self.stopped = False  # An event may set this, to end the `run` that it is in.
        self._starts_first: _Lane | None = None
        self._ends_first: _Lane | None = None
        self._added = 0
        self._spare: Event | None = None

    @property
    def next_at(self) -> float:
        return math.inf if self._starts_first is None else self._starts_first.first.time

    def add(self, time: float, event: Event) -> None:
        event.time, event.order, event.next_in_lane = time, self._added, None
        self._added += 1
        lane = self._ends_first
        if lane is None or time < lane.last.time:
            new = _Lane(event)
            new.ends_later, self._ends_first = lane, new
            self._enter(new)
            return
        while lane.ends_later is not None and lane.ends_later.last.time <= time:
            lane = lane.ends_later
        lane.last.next_in_lane = event
        lane.last = event

    def keep_spare(self, event: Event) -> None:
        """Wires use their events again, which is quicker than making new ones."""
        event.next_in_lane, self._spare = self._spare, event

    def take_spare(self) -> Any:
        event = self._spare
        if event is not None:
            self._spare = event.next_in_lane
        return event

    def call_at(self, time: float, action: Callable[..., object], *arguments: Any) -> None:
        self.add(time, _Call(action, arguments))

    def call_after(self, delay: float, action: Callable[[], object]) -> None:
        self.call_at(self.now + delay, action)

    def advance(self, seconds: float, between: Callable[[], object] = lambda: True) -> None:
        until = self.now + seconds
        self.run(lambda: self.next_at <= until and between(), sys.maxsize)
        self.now = until

    def run(self, keep_going: Callable[[], object] | None, most: int) -> bool:
        """Runs up to `most` events while `keep_going`. Returns whether it stopped at that limit."""
        self.stopped = False
        with without_cycle_collection():
            for _ in range(most):
                if self._starts_first is None or not (keep_going is None or keep_going()):
                    return False
                event = self._take_first(self._starts_first)
                self.now = event.time
                event.fire()
                if self.stopped:
                    return False
        return True

    def _take_first(self, lane: _Lane) -> Event:
        event, self._starts_first = lane.first, lane.starts_later
        if event.next_in_lane is None:  # Nothing is earlier, so no lane ends before this one.
            self._ends_first = lane.ends_later
        else:
            lane.first, event.next_in_lane = event.next_in_lane, None
            self._enter(lane)
        return event

    def _enter(self, lane: _Lane) -> None:
        before = self._starts_first
        if before is None or lane.starts_before(before):
            lane.starts_later, self._starts_first = before, lane
            return
        while before.starts_later is not None and before.starts_later.starts_before(lane):
            before = before.starts_later
        lane.starts_later, before.starts_later = before.starts_later, lane
