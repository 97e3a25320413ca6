"""Virtual time."""

import gc
import itertools
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import heappop, heappush
from typing import Any

# A function and its two arguments: Python is far quicker with a call of fixed shape.
Event = tuple[Callable[[Any, Any], object], Any, Any]


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Events make many objects and next to no cycles, so the collector would search in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Clock:
    """Events at one time run in the order in which they were added."""

    def __init__(self) -> None:
        self.now = 0.0
        self._times: list[float] = []  # This heap holds bare numbers, which compare quickly.
        self._first: dict[float, Event] = {}
        self._others: defaultdict[float, deque[Event]] = defaultdict(deque)

    def add(self, time: float, event: Event) -> None:
        """Each call needs an `event` object of its own."""
        if self._first.setdefault(time, event) is event:
            heappush(self._times, time)
        else:
            self._others[time].append(event)

    def call_at(self, time: float, action: Callable[..., object], *arguments: Any) -> None:
        self.add(time, (_call, action, arguments))

    def call_after(self, delay: float, action: Callable[[], object]) -> None:
        self.call_at(self.now + delay, action)

    def advance(self, seconds: float, between: Callable[[], object] = lambda: True) -> None:
        until = self.now + seconds
        self.run(lambda: self._times[0] <= until and between(), sys.maxsize)
        self.now = until

    @_without_cycle_collection()
    def run(self, keep_going: Callable[[], object], most: int) -> bool:
        """Runs up to `most` events while `keep_going`. Returns whether it stopped at that limit."""
        times, first, others = self._times, self._first, self._others
        for _ in itertools.repeat(None, most):
            if not times or not keep_going():
                return False
            self.now = now = times[0]
            action, one, two = first.pop(now)
            if now in others:
                first[now] = others[now].popleft()
                if not others[now]:
                    del others[now]
            else:
                heappop(times)
            action(one, two)
        return True


def _call(action: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    action(*arguments)
