"""DCTCP's window rule (RFC 8257), as a plug-in. incast.yaml, beside this file, uses it."""

from mrc_fabric import Fabric, Section, Share, Timing
from mrc_host import CongestionControl, Feedback


class Dctcp(CongestionControl):
    """Once a round trip, it cuts the window in proportion to the bytes that met congestion."""

    class Settings(Section):
        gain: Share = 1 / 16  # The weight of the latest round trip in `alpha`.

    def __init__(self, fabric: Fabric, timing: Timing, settings: Settings) -> None:
        super().__init__(fabric, timing, settings)
        self.cwnd = timing.window
        self.alpha = 1.0  # The average share of bytes that met congestion.
        self.seen = self.congested = 0
        self.round_ends_at = 0.0

    def on_ack(self, feedback: Feedback, *, in_flight: int, now: float) -> None:
        self.count(feedback.size, feedback.marked, now)

    def on_trim(self, *, size: int, in_flight: int, sent_at: float, now: float) -> None:
        self.count(size, True, now)  # The last hop never marks, so a trim counts as a mark.

    def on_loss(self, *, size: int, sent_at: float, now: float) -> None:
        self.count(size, True, now)

    def count(self, size: int, congested: bool, now: float) -> None:
        self.seen += size
        self.congested += size * congested
        if now < self.round_ends_at or not self.seen:
            return
        self.alpha += self.settings.gain * (self.congested / self.seen - self.alpha)
        frame = self.fabric.data_frame
        wanted = self.cwnd * (1 - self.alpha / 2) if self.congested else self.cwnd + frame
        self.cwnd = min(max(wanted, frame), self.timing.window)
        self.seen = self.congested = 0
        self.round_ends_at = now + self.timing.base_rtt
