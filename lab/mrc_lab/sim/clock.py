"""Virtual time."""

import heapq
import itertools
import sys
from collections.abc import Callable
from typing import Any


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._order = itertools.count()

    def call_at(self, time: float, action: Callable[..., object], *arguments: Any) -> None:
        heapq.heappush(self._events, (time, next(self._order), action, arguments))

    def call_after(self, delay: float, action: Callable[[], object]) -> None:
        self.call_at(self.now + delay, action)

    def advance(self, seconds: float) -> None:
        until = self.now + seconds
        self.run(lambda: self._events[0][0] <= until, sys.maxsize)
        self.now = until

    def run(self, keep_going: Callable[[], object], most: int) -> bool:
        """Runs up to `most` events while `keep_going`. Returns whether it stopped at that limit."""
        events = self._events
        for _ in range(most):
            if not events or not keep_going():
                return False
            self.now, _, action, arguments = heapq.heappop(events)
            action(*arguments)
        return True
