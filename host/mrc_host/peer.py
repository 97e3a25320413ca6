"""What all QPs to one destination share: paths, a window and the round-trip estimate."""

from mrc_fabric import Timing
from mrc_host.congestion import CongestionControl
from mrc_host.paths import PathSet


class Peer:
    def __init__(self, paths: PathSet, congestion: CongestionControl, timing: Timing) -> None:
        self.paths = paths
        self.congestion = congestion
        self.in_flight = 0
        self.timeout = timing.timeout
        # How much later than a missing packet another must have left to show that it is lost.
        self.reorder_window = 2 * timing.base_rtt
        self._timing = timing
        self._mean_rtt = timing.base_rtt
        self._deviation = 0.0

    def measure(self, rtt: float) -> None:
        """RFC 6298's estimator. Under spraying the deviation also measures reordering."""
        self._deviation += (abs(rtt - self._mean_rtt) - self._deviation) / 4
        self._mean_rtt += (rtt - self._mean_rtt) / 8
        self.reorder_window = max(2 * self._timing.base_rtt, 4 * self._deviation)
        self.timeout = max(self._timing.timeout, self._mean_rtt + self.reorder_window)
