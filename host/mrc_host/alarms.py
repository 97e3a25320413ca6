"""Timers whose cost does not depend on how many there are."""

import heapq
import itertools
import math
from collections.abc import Callable


class Alarms:
    def __init__(self) -> None:
        self.next_at = math.inf
        self._heap: list[tuple[float, int, Alarm]] = []
        self._order = itertools.count()

    def add(self, alarm: "Alarm") -> None:
        heapq.heappush(self._heap, (alarm.at, next(self._order), alarm))
        self.next_at = self._heap[0][0]

    def ring(self, now: float) -> None:
        """Rings those that are due. One that is set again meanwhile waits for the next call."""
        due = []
        while self.next_at <= now:
            alarm = heapq.heappop(self._heap)[2]
            due.append(alarm)
            alarm.cancel()
        for alarm in due:
            alarm.action(now)

    def tidy(self) -> None:
        """Drops the first entries while they are for alarms since cancelled or set again."""
        heap = self._heap
        while heap and heap[0][0] != heap[0][2].at:
            heapq.heappop(heap)
        self.next_at = heap[0][0] if heap else math.inf


class Alarm:
    """It is never put off, so its action must check what is due, and set it again.

    A deadline that moves later with every packet thus costs one comparison a packet.
    """

    __slots__ = ("_alarms", "action", "at")

    def __init__(self, alarms: Alarms, action: Callable[[float], None]) -> None:
        self.action = action
        self.at = math.inf
        self._alarms = alarms

    def ring_by(self, time: float) -> None:
        if time < self.at:
            self.at = time
            self._alarms.add(self)

    def cancel(self) -> None:
        self.at = math.inf
        self._alarms.tidy()
