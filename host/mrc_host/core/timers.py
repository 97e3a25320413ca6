"""A timer queue whose cost does not depend on how many timers there are."""

import heapq
import itertools
import math
from collections.abc import Callable


class TimerQueue:
    def __init__(self) -> None:
        self.next_at = math.inf
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()

    def add(self, timer: "Timer") -> None:
        heapq.heappush(self._heap, (timer.at, next(self._order), timer))
        self.next_at = self._heap[0][0]

    def expire(self, now: float) -> None:
        """Runs the timers that are due. One that is armed again waits for the next call."""
        due = []
        while self.next_at <= now:
            timer = heapq.heappop(self._heap)[2]
            due.append(timer)
            timer.cancel()
        for timer in due:
            timer.action(now)

    def drop_stale(self) -> None:
        """Drops the first entries while their timers have been cancelled or armed again."""
        heap = self._heap
        while heap and heap[0][0] != heap[0][2].at:
            heapq.heappop(heap)
        self.next_at = heap[0][0] if heap else math.inf


class Timer:
    """Arming never puts a timer off, so its action must check what is due, and arm it again.

    A deadline that moves later with every packet thus costs one comparison a packet.
    """

    __slots__ = ("_queue", "action", "at")

    def __init__(self, queue: TimerQueue, action: Callable[[float], None]) -> None:
        self.action = action
        self.at = math.inf
        self._queue = queue

    def arm(self, time: float) -> None:
        if time < self.at:
            self.at = time
            self._queue.add(self)

    def cancel(self) -> None:
        self.at = math.inf
        self._queue.drop_stale()
