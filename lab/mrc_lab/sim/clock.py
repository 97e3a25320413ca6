"""Virtual time."""

import sys
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

# A function and its two arguments. Python makes a call of fixed shape much faster than any other.
Event = tuple[Callable[[Any, Any], object], Any, Any]


class Clock:
    """Events at one time run in the order in which they were added."""

    def __init__(self) -> None:
        self.now = 0.0
        self._times: list[float] = []  # A heap. Bare numbers compare faster than tuples do.
        self._events: dict[float, list[Event]] = {}

    def add(self, time: float, event: Event) -> None:
        """`time` must not be in the past."""
        if time in self._events:
            self._events[time].append(event)
        else:
            self._events[time] = [event]
            heappush(self._times, time)

    def call_at(self, time: float, action: Callable[..., object], *arguments: Any) -> None:
        self.add(max(time, self.now), (_call, action, arguments))

    def call_after(self, delay: float, action: Callable[[], object]) -> None:
        self.call_at(self.now + delay, action)

    def advance(self, seconds: float) -> None:
        until = self.now + seconds
        self.run(lambda: self._times[0] <= until, sys.maxsize)
        self.now = until

    def run(self, keep_going: Callable[[], object], most: int) -> bool:
        """Runs up to `most` events while `keep_going`. Returns whether it stopped at that limit."""
        times, events = self._times, self._events
        while times:
            time = times[0]
            due = events[time]
            for done, (action, first, second) in enumerate(due):  # An action may add to it.
                if not most or not keep_going():
                    del due[:done]
                    return not most
                self.now = time
                action(first, second)
                most -= 1
            del events[heappop(times)]
        return not most


def _call(action: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    action(*arguments)
