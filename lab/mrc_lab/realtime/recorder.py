"""Captures what every link of a running lab carries."""

from functools import partial
from pathlib import Path

from mrc_fabric import Fabric, MrcError, topology
from mrc_fabric.interfaces import Interface
from mrc_lab.capture import Capture
from mrc_lab.realtime.naming import interface_name
from mrc_lab.realtime.service import Service

_FRAMES_PER_READ = 4096


class Recorder:
    def __init__(self, fabric: Fabric, service: Service, directory: Path) -> None:
        self._service = service
        self._capture = Capture(directory)
        self._problem: MrcError | None = None
        self._taps: dict[Interface, tuple[str, str]] = {}
        try:
            for link in topology.links(fabric):
                for sender, receiver in ((link.lower, link.upper), (link.upper, link.lower)):
                    tap = Interface(interface_name(receiver))
                    tap.keep_arrival_times()
                    self._taps[tap] = sender.node, receiver.node
                    service.watch(tap, partial(self._record, tap))
        except BaseException:
            self.stop()
            raise

    def stop(self) -> int:
        """Returns how many frames the capture missed."""
        missed = 0
        for tap in self._taps:
            self._record(tap)
            missed += tap.missed()
            self._service.unwatch(tap)
            tap.close()
        if self._problem:
            raise self._problem
        self._capture.flush()
        return missed

    def _record(self, tap: Interface) -> None:
        try:
            for time, frame in tap.receive_timed(_FRAMES_PER_READ):
                if not self._problem:
                    self._capture.add(*self._taps[tap], time, frame)
        except MrcError as problem:
            self._problem = problem
