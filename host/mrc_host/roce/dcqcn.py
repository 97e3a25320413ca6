"""DCQCN at the sender. Its timers are caught up when the rate is used, so they need no wake-ups."""

import math

from mrc_fabric.roce import Dcqcn


class RateControl:
    def __init__(self, settings: Dcqcn) -> None:
        self.rate = self._target = settings.link_rate
        self._settings = settings
        self._alpha = 1.0
        self._notified_in: int | None = None  # The latest period of alpha's that had a CNP.
        self._cut_at = -math.inf
        self._next_stage_at = math.inf
        self._timer_stages = self._byte_stages = 0
        self._bytes = 0

    def on_cnp(self, now: float) -> None:
        settings = self._settings
        self._catch_up(now)
        period = int(now / settings.alpha_period)
        if self._notified_in is not None:
            self._alpha *= (1 - settings.gain) ** max(0, period - self._notified_in - 1)
        self._alpha += settings.gain * (1 - self._alpha)
        self._notified_in = period
        if now - self._cut_at < settings.cut_gap:
            return
        if settings.always_clamp or self._timer_stages or self._byte_stages:
            self._target = self.rate
        self.rate = max(self.rate * (1 - self._alpha / 2), settings.min_rate)
        self._timer_stages = self._byte_stages = self._bytes = 0
        self._cut_at, self._next_stage_at = now, now + settings.increase_period

    def on_sent(self, size: int, now: float) -> float:
        """Returns the time that these bytes take at the present rate."""
        if self._next_stage_at < math.inf:
            self._catch_up(now)
            self._bytes += size
            if self._bytes >= self._settings.increase_bytes:
                self._bytes = 0
                self._increase()
                self._byte_stages += 1
        return 8 * size / self.rate

    def _catch_up(self, now: float) -> None:
        while self._next_stage_at <= now:
            self._next_stage_at += self._settings.increase_period
            self._increase()
            self._timer_stages += 1

    def _increase(self) -> None:
        settings = self._settings
        recovery = settings.recovery_stages
        if settings.increase_bytes == math.inf:  # One additive stage, and then hyper increase.
            fewer, more = min(self._timer_stages - 1, recovery), self._timer_stages
        else:
            fewer, more = sorted((self._timer_stages, self._byte_stages))
        if fewer >= recovery:
            self._target += settings.hyper_step * (fewer - recovery + 1)
        elif more >= recovery:
            self._target += settings.additive_step
        self._target = min(self._target, settings.link_rate)
        self.rate = (self.rate + self._target) / 2
        if settings.link_rate - self.rate < 1:
            self.rate, self._next_stage_at = settings.link_rate, math.inf
