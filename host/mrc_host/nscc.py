"""NSCC, the Ultra Ethernet congestion control that MRC recommends.

Its constants are published for a reference network of 100 Gb/s and 12 us. Here sizes scale with
the fabric's bandwidth-delay product and times with its base round trip, so it behaves alike at
megabits and at terabits.
"""

import math

from mrc_fabric import Fabric, Timing
from mrc_host.congestion import Feedback

_REFERENCE_BDP_PACKETS = 150_000 / 4096
_NEAR_ZERO_DELAY = 1 / 12  # Of the base round trip: 1 us in the reference network.
_GAMMA = 0.8
_DEEPEST_CUT = 0.5
_QUICK_ADAPT_GATE = 2**3
_ADJUST_PACKETS = 8
_AVERAGED_WINDOWS = 1.5  # What a weight of 0.0125 a packet comes to in the reference network.
_FULL_PENALTY = 128
_OVERFLOW_MEMORY = 8  # Round trips.


class Nscc:
    def __init__(self, fabric: Fabric, timing: Timing) -> None:
        self.window = float(timing.window)
        self.target = timing.base_rtt * (0.75 if fabric.trimming.enabled else 1)
        self._timing = timing
        self._packet = fabric.data_frame
        self._largest = self.window
        self._base_rtt = timing.base_rtt
        self._average_delay = 0.0

        step = timing.plane_bdp * fabric.planes / _REFERENCE_BDP_PACKETS  # MTU x scaling_a.
        self._alpha = 4 * step / timing.base_rtt
        self._fair_step = 5 * step
        self._eta = 0.15 * step
        self._fast_gain = min(0.25 * step / self._packet, 1)
        self._near_zero = max(_NEAR_ZERO_DELAY * timing.base_rtt, self._packet * timing.byte_time)
        self._delay_alarm = math.inf if fabric.trimming.enabled else 4 * self.target

        self._increase = 0.0  # Owed to the window, times the window.
        self._unadjusted = 0
        self._adjusted_at = self._cut_at = -math.inf
        self._believe_delay_until = -math.inf
        self._calm_bytes = 0
        self._before_penalty: float | None = None

        self._period_ends_at = -math.inf
        self._achieved = 0
        self._trimmed = False
        self._to_ignore = 0

    def on_ack(self, feedback: Feedback, *, in_flight: int, now: float) -> None:
        size = feedback.size
        self._to_ignore -= size
        self._unadjusted += size
        self._achieved += size
        if feedback.penalty or feedback.restore:
            self._obey_receiver(feedback, in_flight)
        if feedback.rtt is None:
            return
        delay = self._delay_of(feedback.rtt)
        self._average(delay, size)
        if self._quick_adapt(feedback.marked, delay, in_flight, now):
            return
        if feedback.marked or self._last_hop_is_congested(delay, now):
            if delay >= self.target:
                self._decrease(now)
        elif feedback.penalty:
            return
        elif delay >= self.target:
            self._increase += self._fair_step * size
        elif not self._fast_increase(size, delay):
            self._increase += self._alpha * size * (self.target - delay)
        self._adjust(now)

    def on_trim(self, *, size: int, in_flight: int, now: float) -> None:
        self._average(self._timing.base_rtt, size)
        self._to_ignore -= size
        self._trimmed = True
        self._believe_delay_until = now + _OVERFLOW_MEMORY * self._timing.base_rtt
        self._calm_bytes = 0
        if not self._quick_adapt(True, 0, in_flight, now):
            self._resize(self.window - size)

    def on_loss(self, *, size: int, now: float) -> None:
        self._to_ignore -= size
        self._resize(self.window - size)

    def _last_hop_is_congested(self, delay: float, now: float) -> bool:
        """It never marks, so its queue shows only as a delay on every path.

        In real time so does a busy CPU, which a smaller window would not cure. There the delay
        is believed only soon after a queue has overflowed.
        """
        believed = now < self._believe_delay_until or not self._timing.real_time
        # A late packet is put down to its own path only while the average is well below it.
        threshold = self.target / 2 if delay >= self.target else self.target
        return believed and self._average_delay > threshold

    def _obey_receiver(self, feedback: Feedback, in_flight: int) -> None:
        if feedback.penalty:
            if self._before_penalty is None:
                self._before_penalty = self.window
            in_use = min(self.window, in_flight + feedback.size)
            self._resize(in_use - feedback.penalty * feedback.size / _FULL_PENALTY)
        elif feedback.restore and self._before_penalty is not None:
            self._resize(self._before_penalty)
            self._before_penalty = None

    def _delay_of(self, rtt: float) -> float:
        if rtt < self._base_rtt:
            self._base_rtt = rtt
            # In real time the base round trip is room for a shared CPU, not a path's length.
            if not self._timing.real_time:
                self._largest = self._timing.window_for(rtt)
        return rtt - self._base_rtt

    def _average(self, delay: float, size: int) -> None:
        weight = size / (_AVERAGED_WINDOWS * self.window)
        self._average_delay += (weight if weight < 0.5 else 0.5) * (delay - self._average_delay)

    def _quick_adapt(self, congested: bool, delay: float, in_flight: int, now: float) -> bool:
        """Drops the window to what was just delivered. True if the signal needs nothing more."""
        settled = congested and self._to_ignore > 0
        if not settled and now >= self._period_ends_at:
            period = self._base_rtt + self.target
            # A period that ran into idle time says nothing of what the network can deliver.
            whole = now < self._period_ends_at + period
            alarmed = self._trimmed or delay > self._delay_alarm
            if whole and alarmed and self._achieved < self._largest / _QUICK_ADAPT_GATE:
                self._resize(min(self._achieved, self.window))
                self._to_ignore = in_flight
                settled = True
            self._trimmed = False
            self._achieved = 0
            self._period_ends_at = now + period
        if settled:
            self._increase = self._unadjusted = 0
        return settled

    def _fast_increase(self, size: int, delay: float) -> bool:
        self._calm_bytes = self._calm_bytes + size if delay < self._near_zero else 0
        if self._calm_bytes <= self.window:
            return False
        self._resize(self.window + size * self._fast_gain)
        return True

    def _decrease(self, now: float) -> None:
        self._calm_bytes = 0
        excess = self._average_delay - self.target
        if excess > 0 and now - self._cut_at > self._base_rtt:
            self._resize(self.window * max(1 - _GAMMA * excess / self._average_delay, _DEEPEST_CUT))
            self._cut_at = now

    def _adjust(self, now: float) -> None:
        period_over = now - self._adjusted_at >= self._timing.base_rtt
        if period_over or self._unadjusted > _ADJUST_PACKETS * self._packet:
            self._resize(self.window + self._increase / self.window + self._eta * period_over)
            self._increase = self._unadjusted = 0
        if period_over:
            self._adjusted_at = now

    def _resize(self, window: float) -> None:
        if window > self._largest:
            window = self._largest
        self.window = window if window > self._packet else self._packet
