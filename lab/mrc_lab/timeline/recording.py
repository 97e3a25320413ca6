"""A timeline in the making, whatever the clock and wherever the figures come from."""

from collections import Counter
from collections.abc import Callable, Iterable

from mrc_lab.timeline.data import MAX_NAMES, Timeline
from mrc_lab.timeline.ledger import CONGESTION, DEPTHS, Ledger
from mrc_lab.timeline.track import Sample, Track

# The bytes delivered so far, as (name, bytes). Names may repeat, and may appear at any time.
Delivered = Callable[[], Iterable[tuple[str, int]]]

OTHERS = "(others)"


class Recording:
    """Hosts and switches have a track each, because switches cost much more to read."""

    def __init__(self, ledger: Ledger, hosts: Track, switches: Track) -> None:
        self.ledger = ledger
        self.hosts = hosts
        self.switches = switches
        self._names: dict[str, None] = {}

    def goodput_sample(self, time: float, delivered: Iterable[tuple[str, int]]) -> Sample:
        bits: Counter[str] = Counter()
        for name, size in delivered:
            if name not in self._names and len(self._names) >= MAX_NAMES - 1:
                name = OTHERS
            self._names[name] = None
            bits[name] += 8 * size
        return Sample(time, bits, {})

    def timeline(self) -> Timeline:
        return Timeline(
            goodput=self.hosts.rates(self._names),
            plane_load=self.switches.rates(self.ledger.planes),
            queue_depth=self.switches.peaks(DEPTHS),
            congestion=self.switches.rates(CONGESTION),
            ports=self.ledger.busiest_ports(),
        )
