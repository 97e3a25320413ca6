"""Samples over time, in bounded memory."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from mrc_lab.timeline.data import MAX_INTERVALS, Series


class Sample(NamedTuple):
    time: float
    totals: Mapping[str, float]  # Running counts. One that is absent is still zero.
    peaks: Mapping[str, float]  # The most seen since the sample before.

    def absorb(self, earlier: "Sample") -> "Sample":
        peaks = {name: max(peak, earlier.peaks.get(name, 0)) for name, peak in self.peaks.items()}
        return self._replace(peaks=peaks)


class Track:
    """When it is full, neighbouring intervals merge and it asks for samples half as often.

    Running counts lose nothing by that, and peaks keep the greater.
    """

    def __init__(self, interval: float, capacity: int = MAX_INTERVALS) -> None:
        self._interval = interval
        self._capacity = capacity - capacity % 2
        self._samples = [Sample(0.0, {}, {})]
        self.due = interval

    def add(self, sample: Sample) -> None:
        samples = self._samples
        samples.append(sample)
        if len(samples) > self._capacity:
            pairs = zip(samples[1::2], samples[2::2], strict=True)
            samples[1:] = [later.absorb(earlier) for earlier, later in pairs]
            self._interval = (sample.time - samples[0].time) / (len(samples) - 1)
        self.due = sample.time + self._interval

    def close(self, sample: Sample) -> None:
        """A sliver of time would show one packet as a huge rate, so it joins the one before."""
        samples = self._samples
        while len(samples) > 1 and sample.time - samples[-1].time < self._interval / 2:
            sample = sample.absorb(samples.pop())
        if sample.time > samples[-1].time:
            samples.append(sample)

    def rates(self, names: Iterable[str]) -> Series:
        def rate(name: str, one: Sample, other: Sample) -> float:
            return (other.totals.get(name, 0) - one.totals.get(name, 0)) / (other.time - one.time)

        spans = list(pairwise(self._samples))
        return Series(self._times(), {name: [rate(name, *s) for s in spans] for name in names})

    def peaks(self, names: Iterable[str]) -> Series:
        ends = list(self._samples)[1:]
        return Series(self._times(), {name: [s.peaks.get(name, 0) for s in ends] for name in names})

    def _times(self) -> list[float]:
        return [sample.time for sample in self._samples]


class Window(Track):
    """The latest `seconds` alone, timed back from now. For what never ends."""

    def __init__(self, seconds: float, start: float) -> None:
        super().__init__(seconds)
        self._seconds = seconds
        self._samples = [Sample(start, {}, {})]
        self._now = start

    def add(self, sample: Sample) -> None:
        self._samples.append(sample)

    def move_to(self, now: float) -> None:
        self._now = now
        while len(self._samples) > 1 and self._samples[1].time < now - self._seconds:
            del self._samples[0]

    def _times(self) -> list[float]:
        return [sample.time - self._now for sample in self._samples]
