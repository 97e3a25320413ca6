"""When to resend: the round-trip estimator, the retransmission timeout and the retry budget."""

from mrc_fabric import Timing

LINEAR_RETRIES = 7


class RttEstimator:
    def __init__(self, timing: Timing) -> None:
        self.base = timing.base_rtt
        self.srtt = timing.base_rtt  # It is never taken to be less than the base.
        self.rto = timing.timeout
        # How much later than a missing packet another must have left to show that it is lost.
        self.reorder_window = 2 * timing.base_rtt
        self._min_rto = timing.timeout
        self._mean = timing.base_rtt
        self._rttvar = 0.0

    def measure(self, rtt: float) -> None:
        """RFC 6298's estimator. Under spraying the deviation also measures reordering."""
        self._rttvar += (abs(rtt - self._mean) - self._rttvar) / 4
        self._mean = mean = self._mean + (rtt - self._mean) / 8
        base, spread = self.base, 4 * self._rttvar
        self.srtt = mean if mean > base else base
        self.reorder_window = spread if spread > 2 * base else 2 * base
        rto = 2 * mean + self.reorder_window
        self.rto = rto if rto > self._min_rto else self._min_rto


class Retries:
    """Linear retries at the base timeout, then exponential ones, until something gets through."""

    def __init__(self, timing: Timing) -> None:
        self.rounds = 0
        self.stalled = 0.0
        self._budget = timing.give_up_after
        self._longest = timing.give_up_after / 8
        self._round_at = 0.0
        self._counted_to = 0.0

    @property
    def exhausted(self) -> bool:
        return self.stalled >= self._budget

    def timeout(self, rto: float) -> float:
        if self.rounds <= LINEAR_RETRIES:
            return rto
        return max(rto, min(rto * 2.0 ** (self.rounds - LINEAR_RETRIES), self._longest))

    def on_progress(self, now: float) -> None:
        self.rounds = 0
        self.stalled = 0.0
        self._round_at = self._counted_to = now

    def on_timeout(self, sent_at: float, rto: float, now: float) -> None:
        self.on_no_progress(rto, now)
        # A window of packets that time out one after another is one round.
        if sent_at >= self._round_at:
            self.rounds += 1
            self._round_at = now

    def on_no_progress(self, rto: float, now: float) -> None:
        # No gap counts for more than a timeout, so a suspended machine does not lose its QPs.
        self.stalled += min(now - self._counted_to, self.timeout(rto), self._longest)
        self._counted_to = now
