"""A timer queue whose cost hardly depends on how many timers there are."""

import math
from collections.abc import Callable
from typing import final


@final
class TimerQueue:
    """A binary heap in which each timer knows its place. Equal times keep the order of arming."""

    def __init__(self) -> None:
        self.next_at = math.inf
        self._heap: list[Timer] = []
        self._armed = 0

    def bring_forward(self, timer: "Timer", time: float) -> None:
        if timer.at == math.inf:
            timer.place = len(self._heap)
            self._heap.append(timer)
        timer.at, timer.order = time, self._armed
        self._armed += 1
        self._settle(timer, timer.place)

    def remove(self, timer: "Timer") -> None:
        timer.at = math.inf
        last: Timer = self._heap.pop()
        if last is not timer:
            self._settle(last, timer.place)
        elif not self._heap:
            self.next_at = math.inf

    def expire(self, now: float) -> None:
        """Runs the timers that are due. One that is armed again waits for the next call."""
        due: list[Timer] = []
        while self.next_at <= now:
            due.append(self._heap[0])
            self.remove(self._heap[0])
        for timer in due:
            timer.action(now)

    def _settle(self, timer: "Timer", place: int) -> None:
        """Moves the timer up or down from this place, to where it belongs."""
        heap = self._heap
        while place and timer.is_before(heap[(place - 1) // 2]):
            place = self._move((place - 1) // 2, place)
        while (child := 2 * place + 1) < len(heap):
            if child + 1 < len(heap) and heap[child + 1].is_before(heap[child]):
                child += 1
            if timer.is_before(heap[child]):
                break
            place = self._move(child, place)
        heap[place], timer.place = timer, place
        self.next_at = heap[0].at

    def _move(self, source: int, target: int) -> int:
        """Returns the place that this leaves free."""
        timer = self._heap[source]
        self._heap[target], timer.place = timer, target
        return source


@final
class Timer:
    """Arming never puts a timer off, so its action must check what is due, and arm it again.

    A deadline that moves later with every packet thus costs one comparison a packet.
    """

    def __init__(self, queue: TimerQueue, action: Callable[[float], None]) -> None:
        self.action = action
        self.at = math.inf
        self.order = self.place = 0
        self._queue = queue

    def arm(self, time: float) -> None:
        if time < self.at:
            self._queue.bring_forward(self, time)

    def cancel(self) -> None:
        if self.at < math.inf:
            self._queue.remove(self)

    def is_before(self, other: "Timer") -> bool:
        return self.at < other.at or (self.at == other.at and self.order < other.order)


class Deadline:
    """A base for what keeps its own time. Compiled code can read this much of it quickly."""

    deadline: float
