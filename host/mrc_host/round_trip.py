"""The round trip to one peer, and the waits that follow from it."""

from mrc_fabric import Timing


class RoundTrip:
    def __init__(self, timing: Timing) -> None:
        self.base = timing.base_rtt
        self.typical = timing.base_rtt
        self.timeout = timing.timeout
        # How much later than a missing packet another must have left to show that it is lost.
        self.reorder_window = 2 * timing.base_rtt
        self._least_timeout = timing.timeout
        self._mean = timing.base_rtt
        self._deviation = 0.0

    def measure(self, rtt: float) -> None:
        """RFC 6298's estimator. Under spraying the deviation also measures reordering."""
        self._deviation += (abs(rtt - self._mean) - self._deviation) / 4
        self._mean = mean = self._mean + (rtt - self._mean) / 8
        base, spread = self.base, 4 * self._deviation
        self.typical = mean if mean > base else base
        self.reorder_window = spread if spread > 2 * base else 2 * base
        timeout = 2 * mean + self.reorder_window
        self.timeout = timeout if timeout > self._least_timeout else self._least_timeout
