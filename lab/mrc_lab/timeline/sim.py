"""Records a run in virtual time. It only reads, and schedules nothing, so no result changes."""

from collections.abc import Callable, Mapping

from mrc_controller.counters import SwitchCounters
from mrc_fabric import Fabric, topology
from mrc_lab.timeline.data import MAX_INTERVALS, Timeline
from mrc_lab.timeline.ledger import Ledger, data_queues
from mrc_lab.timeline.recording import Delivered, Recording
from mrc_lab.timeline.track import Sample, Track

# A reading costs in proportion to the ports, so a larger fabric than this is read less often.
_PORTS_AT_FULL_RATE = 1024
_FEWEST_INTERVALS = 24


class SimRecorder:
    def __init__(
        self,
        fabric: Fabric,
        base_rtt: float,
        delivered: Delivered,
        counters: Callable[[], Mapping[str, SwitchCounters]],
    ) -> None:
        ports = 2 * topology.link_count(fabric)
        intervals = MAX_INTERVALS * _PORTS_AT_FULL_RATE // max(ports, _PORTS_AT_FULL_RATE)
        switches = Track(base_rtt, max(intervals, _FEWEST_INTERVALS))
        self._recording = Recording(Ledger(fabric, {}), Track(base_rtt), switches)
        self._delivered = delivered
        self._counters = counters
        self._due = base_rtt

    def poll(self, now: float) -> None:
        """Call it between any two events."""
        if now < self._due:
            return
        hosts, switches = self._recording.hosts, self._recording.switches
        for track, read in ((hosts, self._read_hosts), (switches, self._read_switches)):
            if track.due <= now:
                # Just one event has passed since it was due, however long the fabric lay idle.
                sample = read(now)
                while track.due <= now:
                    track.add(sample._replace(time=track.due))
        self._due = min(hosts.due, switches.due)

    def finish(self, seconds: float) -> Timeline:
        self._recording.hosts.close(self._read_hosts(seconds))
        self._recording.switches.close(self._read_switches(seconds))
        return self._recording.timeline()

    def _read_hosts(self, now: float) -> Sample:
        return self._recording.goodput_sample(now, self._delivered())

    def _read_switches(self, now: float) -> Sample:
        return self._recording.ledger.enter(now, data_queues(self._counters()))
