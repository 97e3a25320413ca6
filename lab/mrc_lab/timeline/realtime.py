"""Records a run on a lab that is up, without holding it back."""

import threading
import time
from contextlib import suppress
from typing import Self

from mrc_fabric import MrcError
from mrc_lab.realtime.lab import Lab
from mrc_lab.timeline.data import Timeline
from mrc_lab.timeline.gauges import Gauges
from mrc_lab.timeline.ledger import Ledger, Readings
from mrc_lab.timeline.recording import Delivered, Recording
from mrc_lab.timeline.track import Track

_HOST_SECONDS = 0.1
_SWITCH_SECONDS = 0.25
# Reading takes CPU from the switches and hosts, so a rest lasts this many times the reading.
_REST = 15


class LabRecorder:
    """Make it, `start` it as the traffic starts, `poll` it when `due`, and `finish` it.

    A thread reads the switches, since one that is rebooting can be slow to answer. `delivered` is
    called only by `poll` and `finish`, so it may use the caller's devices.
    """

    def __init__(self, lab: Lab, delivered: Delivered) -> None:
        self.due = _HOST_SECONDS  # In seconds from the start.
        self._gauges = Gauges(lab)
        self._delivered = delivered
        self._recording = Recording(
            Ledger(lab.fabric, self._read_every_port()),
            Track(_HOST_SECONDS),
            Track(_SWITCH_SECONDS),
        )
        self._started = time.monotonic()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow_switches, daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stopping.set()

    def start(self, started: float) -> None:
        """`started` is the run's time zero, by `time.monotonic`."""
        self._started = started
        self._thread.start()

    def poll(self) -> None:
        if (now := self._now()) >= self.due:
            hosts = self._recording.hosts
            hosts.add(self._recording.goodput_sample(now, self._delivered()))
            self.due = max(hosts.due, now + _REST * (self._now() - now))

    def finish(self, seconds: float) -> Timeline:
        self._stopping.set()
        self._thread.join()
        recording = self._recording
        recording.hosts.close(recording.goodput_sample(seconds, self._delivered()))
        recording.switches.close(recording.ledger.enter(seconds, self._read_every_port()))
        return recording.timeline()

    def _follow_switches(self) -> None:
        track, due = self._recording.switches, _SWITCH_SECONDS
        while not self._stopping.wait(due - self._now()):
            asked = self._now()
            due = asked + _SWITCH_SECONDS
            with suppress(MrcError):  # Counts are running totals, so the next reading makes it up.
                self._gauges.read_links()
                reading = self._gauges.read_queues()
                track.add(
                    self._recording.ledger.enter(reading.time - self._started, reading.queues)
                )
                due = max(track.due, asked + _REST * reading.cpu_seconds)

    def _read_every_port(self) -> Readings:
        with suppress(MrcError):
            self._gauges.read_links()
            return self._gauges.read_queues(every_port=True).queues
        return {}

    def _now(self) -> float:
        return time.monotonic() - self._started
