"""Virtual time."""

import itertools
import sys
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

# A time, a number from `order`, a function, and its two arguments: Python is far quicker with a
# call of fixed shape than with any other.
Event = tuple[float, int, Callable[[Any, Any], object], Any, Any]


class Clock:
    """Events at one time run in the order in which they were added."""

    def __init__(self) -> None:
        self.now = 0.0
        self.events: list[Event] = []  # A heap. What handles each frame pushes onto it directly.
        self.order = itertools.count()

    def call_at(self, time: float, action: Callable[..., object], *arguments: Any) -> None:
        heappush(self.events, (time, next(self.order), _call, action, arguments))

    def call_after(self, delay: float, action: Callable[[], object]) -> None:
        self.call_at(self.now + delay, action)

    def advance(self, seconds: float) -> None:
        until = self.now + seconds
        self.run(lambda: self.events[0][0] <= until, sys.maxsize)
        self.now = until

    def run(self, keep_going: Callable[[], object], most: int) -> bool:
        """Runs up to `most` events while `keep_going`. Returns whether it stopped at that limit."""
        events = self.events
        for _ in itertools.repeat(None, most):
            if not events or not keep_going():
                return False
            self.now, _, action, first, second = heappop(events)
            action(first, second)
        return True


def _call(action: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    action(*arguments)
