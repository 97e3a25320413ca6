"""DCQCN at the sender. Its timers are caught up when the rate is used, so they need no wake-ups."""

import math

from mrc_fabric import Fabric, Section, Timing
from mrc_host.congestion.interface import CongestionControl


class Dcqcn(CongestionControl):
    """Its parameters are a published set, which `roce.dcqcn` in the fabric file names."""

    def __init__(self, fabric: Fabric, timing: Timing, settings: Section) -> None:
        super().__init__(fabric, timing, settings)
        self._parameters = fabric.roce_settings.parameters(fabric.link_rate)
        self.rate = self._target = self._parameters.link_rate
        self._alpha = 1.0
        self._notified_in: int | None = None  # The latest period of alpha's that had a CNP.
        self._cut_at = -math.inf
        self._next_stage_at = math.inf
        self._timer_stages = self._byte_stages = 0
        self._bytes = 0

    def on_cnp(self, now: float) -> None:
        parameters = self._parameters
        self._catch_up(now)
        period = int(now / parameters.alpha_period)
        if self._notified_in is not None:
            self._alpha *= (1 - parameters.gain) ** max(0, period - self._notified_in - 1)
        self._alpha += parameters.gain * (1 - self._alpha)
        self._notified_in = period
        if now - self._cut_at < parameters.cut_gap:
            return
        if parameters.always_clamp or self._timer_stages or self._byte_stages:
            self._target = self.rate
        self.rate = max(self.rate * (1 - self._alpha / 2), parameters.min_rate)
        self._timer_stages = self._byte_stages = self._bytes = 0
        self._cut_at, self._next_stage_at = now, now + parameters.increase_period

    def on_sent(self, size: int, now: float) -> None:
        if self._next_stage_at < math.inf:
            self._catch_up(now)
            self._bytes += size
            if self._bytes >= self._parameters.increase_bytes:
                self._bytes = 0
                self._increase()
                self._byte_stages += 1

    def _catch_up(self, now: float) -> None:
        while self._next_stage_at <= now:
            self._next_stage_at += self._parameters.increase_period
            self._increase()
            self._timer_stages += 1

    def _increase(self) -> None:
        parameters = self._parameters
        recovery = parameters.recovery_stages
        if parameters.increase_bytes == math.inf:  # One additive stage, and then hyper increase.
            fewer, more = min(self._timer_stages - 1, recovery), self._timer_stages
        else:
            fewer, more = sorted((self._timer_stages, self._byte_stages))
        if fewer >= recovery:
            self._target += parameters.hyper_step * (fewer - recovery + 1)
        elif more >= recovery:
            self._target += parameters.additive_step
        self._target = min(self._target, parameters.link_rate)
        self.rate = (self.rate + self._target) / 2
        if parameters.link_rate - self.rate < 1:
            self.rate, self._next_stage_at = parameters.link_rate, math.inf
