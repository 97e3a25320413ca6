"""Thresholds, windows and timers, all derived from the link rate and the base round trip."""

import math
from dataclasses import dataclass

from mrc_fabric import cables
from mrc_fabric.cables import DEFAULT_LINK_DELAY
from mrc_fabric.fabric import CONTROL_FRAME, Fabric

WIRE_OVERHEAD = 24  # Preamble, FCS and inter-frame gap.

# In real time a frame crosses a link at once, and a shared CPU decides the true round trip.
_REAL_TIME_RTT_FRAMES = 8
_REAL_TIME_MIN_RTT = 0.004
_REAL_TIME_MIN_TIMEOUT = 0.2
_REAL_TIME_BURST_FRAMES = 2
_REAL_TIME_MIN_SURVEY_GAP = 0.025
_LEAST_PATIENCE = 10.0  # On either clock: enough to outlast a switch's reboot.


@dataclass(frozen=True)
class Timing:
    """The values in force for one fabric on one kind of clock. Times in seconds, sizes in bytes."""

    real_time: bool
    link_delay: float
    byte_time: float
    base_rtt: float
    plane_bdp: int
    window: int  # A sender's first and largest.
    timeout: float  # The least; it grows with the measured round trip.
    pacing_slack: float  # How much lateness a port may make up in a burst.
    ecn_ramp: tuple[int, int]  # The depths at which marking starts, and becomes certain.
    min_data_charge: int  # What the smallest packet costs a data queue.

    @classmethod
    def of(cls, fabric: Fabric, *, real_time: bool) -> "Timing":
        byte_time = 8 / fabric.link_rate
        frame_time = (fabric.data_frame + WIRE_OVERHEAD) * byte_time
        if real_time:
            delay = 0.0
            base_rtt = max(_REAL_TIME_RTT_FRAMES * frame_time, _REAL_TIME_MIN_RTT)
        else:
            delay = DEFAULT_LINK_DELAY if fabric.link_delay is None else fabric.link_delay
            bits = 8 * (fabric.data_frame + CONTROL_FRAME + 2 * WIRE_OVERHEAD)
            path = cables.slowest_path(fabric, bits)
            base_rtt = math.fsum(2 * cable.delay + bits / cable.rate for cable in path)
        plane_bdp = round(base_rtt / byte_time)
        return cls(
            real_time=real_time,
            link_delay=delay,
            byte_time=byte_time,
            base_rtt=base_rtt,
            plane_bdp=plane_bdp,
            window=round(1.5 * plane_bdp * fabric.planes),
            # Three full queues of retransmissions add 4.5 round trips to the base one.
            timeout=max(6 * base_rtt, _REAL_TIME_MIN_TIMEOUT if real_time else 0),
            pacing_slack=max(_REAL_TIME_BURST_FRAMES * frame_time, 0.002) if real_time else 0,
            # A packet counts itself, and one that is alone in its queue must not be marked.
            ecn_ramp=(max(round(0.2 * plane_bdp), fabric.data_frame), round(0.8 * plane_bdp)),
            min_data_charge=fabric.data_frame if real_time else 0,
        )

    @property
    def trim_depth(self) -> int:
        return self.plane_bdp

    @property
    def retransmit_trim_depth(self) -> int:
        return round(1.5 * self.plane_bdp)

    @property
    def drop_depth(self) -> int:
        """For data that may not be trimmed."""
        return 3 * self.plane_bdp

    @property
    def give_up_after(self) -> float:
        """How long a QP goes on retrying without any progress."""
        return max(_LEAST_PATIENCE, 32 * self.timeout)

    @property
    def survey_gap(self) -> float:
        """Between the prober's probes of one loop, when it is in a hurry."""
        if not self.real_time:
            return self.base_rtt
        return max(_REAL_TIME_MIN_SURVEY_GAP, 32 * CONTROL_FRAME * self.byte_time)

    @property
    def probe_period(self) -> float:
        """The same when it is not. Also how long it waits for a probe."""
        return 40 * self.survey_gap

    def window_for(self, rtt: float) -> float:
        """The largest window on a path that is shorter than the longest."""
        return self.window * rtt / self.base_rtt
