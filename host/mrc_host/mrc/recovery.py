"""When to resend: the round-trip estimator, the retransmission timeout and the retry budget."""

import math
from typing import final

from mrc_fabric import Timing
from mrc_host.core.work import QpOptions

_LINEAR_RETRIES = 7
_ENDLESS = 25  # As a count of exponential retries.
_TIMEOUT_UNIT = 1.024e-6
_LONGEST_TIMEOUT = _TIMEOUT_UNIT * 2**24

# However long it waits between tries, a QP fails only after so many. A sender in a wide incast
# waits long, and a suspended machine must not lose its QPs either.
_FEWEST_NACKS = 64
_FEWEST_TIMEOUTS = 16
_FEWEST_SILENT_TIMEOUTS = 4  # With no probe answered in between.


@final
class RttEstimator:
    def __init__(self, timing: Timing) -> None:
        self.base: float = timing.base_rtt
        self.srtt: float = timing.base_rtt  # It is never taken to be less than the base.
        self.rto: float = timing.timeout
        # How much later than a missing packet another must have left to show that it is lost.
        self.reorder_window: float = 2 * timing.base_rtt + timing.skew
        # The timeout of a packet that later ones have overtaken, which cannot be merely queued.
        self.overtaken_rto: float = 2 * timing.base_rtt + self.reorder_window
        self._min_window: float = self.reorder_window
        self._min_rto: float = timing.timeout
        self._mean: float = timing.base_rtt
        self._rttvar = 0.0

    def measure(self, rtt: float) -> None:
        """RFC 6298's estimator. Under spraying the deviation also measures reordering."""
        self._rttvar += (abs(rtt - self._mean) - self._rttvar) / 4
        self._mean = mean = self._mean + (rtt - self._mean) / 8
        self.srtt = max(mean, self.base)
        self.reorder_window = max(4 * self._rttvar, self._min_window)
        self.overtaken_rto = 2 * mean + self.reorder_window
        self.rto = max(self.overtaken_rto, self._min_rto)


@final
class Retries:
    """Linear retries at the base timeout, then exponential ones, until something gets through.

    The limit is the QP's own count of retries or, if it has none, a time without progress.
    """

    def __init__(self, timing: Timing, options: QpOptions) -> None:
        linear, exponential = options.linear_retries, options.exponential_retries
        self.rounds = 0  # Of timeouts in a row.
        self._tries = 0  # Rounds of timeouts or of NACKs.
        self._stalled = 0.0
        power = options.ack_timeout
        self._fixed: float = 0.0 if power is None else _TIMEOUT_UNIT * 2**power
        self._linear: int = _LINEAR_RETRIES if linear is None else linear
        self._budget: float = max(timing.give_up_after, _FEWEST_SILENT_TIMEOUTS * self._fixed)
        self._longest: float = timing.give_up_after / 8
        self._most_tries = math.inf
        if exponential is not None:
            self._budget, self._longest = math.inf, _LONGEST_TIMEOUT
            self._most_tries = math.inf if exponential == _ENDLESS else self._linear + exponential
        self._round_at = self._counted_to = 0.0
        self._heard = False

    @property
    def exhausted(self) -> bool:
        return self._stalled >= self._budget or self._tries > self._most_tries

    @property
    def spent(self) -> str:
        if self._tries > self._most_tries:
            return f"after {self._tries - 1} of them"
        return f"for {self._stalled:.1f} s"

    def timeout(self, rto: float) -> float:
        rto = self._fixed or rto
        if self.rounds <= self._linear:
            return rto
        doublings = min(self.rounds - self._linear, 64)  # The rounds may go on without end.
        return max(rto, min(rto * 2.0**doublings, self._longest))

    def on_progress(self, now: float) -> None:
        self.rounds = self._tries = 0
        self._stalled = 0.0
        self._round_at = self._counted_to = now

    def on_heard(self) -> None:
        self._heard = True

    def on_nack(self, sent_at: float, now: float) -> None:
        """The path and the peer are alive, so the timeout need not grow."""
        self._count(_FEWEST_NACKS, sent_at, now)
        self.rounds, self._heard = 0, True

    def on_timeout(self, sent_at: float, now: float) -> None:
        if self._count(_FEWEST_TIMEOUTS if self._heard else _FEWEST_SILENT_TIMEOUTS, sent_at, now):
            self.rounds += 1
            self._heard = False

    def _count(self, fewest: int, sent_at: float, now: float) -> bool:
        """Returns whether a round begins. A window of packets that fail in turn is one round."""
        self._stalled += min(now - self._counted_to, self._budget / fewest)
        self._counted_to = now
        if begins := sent_at >= self._round_at:
            self._tries += 1
            self._round_at = now
        return begins
