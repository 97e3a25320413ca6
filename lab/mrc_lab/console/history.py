"""When faults and changes of setting happened. The lab keeps no such record, so it is watched."""

import math
from collections.abc import Mapping

from mrc_lab.faults import Fault
from mrc_lab.pages import Mark

_MOST_MARKS = 100


class History:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._open: dict[int, Mark] = {}
        self._closed: list[Mark] = []

    def see(self, now: float, faults: Mapping[int, Fault]) -> None:
        """Takes the lab's whole list. A fault's `at` counts from when it is first seen."""
        for number in self._open.keys() - faults.keys():
            if (mark := self._open.pop(number)).start <= now:
                self._closed.append(mark._replace(end=min(now, mark.end or now)))
        for number, fault in faults.items():
            self.add(now, number, fault)
        recent = (mark for mark in self._closed if (mark.end or mark.start) > now - self._seconds)
        self._closed = list(recent)[-_MOST_MARKS:]

    def add(self, now: float, number: int, fault: Fault) -> None:
        start = now + fault.at
        lasts = 0 if fault.action == "reboot" else math.inf
        lasts = lasts if fault.duration is None else fault.duration
        self._open.setdefault(number, Mark(str(fault), start, start + lasts))

    def note(self, now: float, label: str) -> None:
        self._closed.append(Mark(label, now, color="muted"))

    def has_begun(self, now: float, number: int) -> bool:
        return number in self._open and self._open[number].start <= now

    def marks(self, now: float) -> list[Mark]:
        """Timed back from `now`."""
        return [
            mark._replace(start=mark.start - now, end=(mark.end or mark.start) - now)
            for mark in [*self._closed, *self._open.values()][-_MOST_MARKS:]
        ]
