"""How long a QP waits before each retry, and when it gives up."""

from mrc_fabric import Timing

LINEAR_RETRIES = 7


class Retries:
    """Linear retries at the base timeout, then exponential ones, until something gets through."""

    def __init__(self, timing: Timing) -> None:
        self.rounds = 0
        self.stalled = 0.0
        self._patience = timing.give_up_after
        self._longest = timing.give_up_after / 8
        self._round_at = 0.0
        self._counted_to = 0.0

    @property
    def exhausted(self) -> bool:
        return self.stalled >= self._patience

    def timeout(self, base: float) -> float:
        if self.rounds <= LINEAR_RETRIES:
            return base
        return max(base, min(base * 2.0 ** (self.rounds - LINEAR_RETRIES), self._longest))

    def on_progress(self, now: float) -> None:
        self.rounds = 0
        self.stalled = 0.0
        self._round_at = self._counted_to = now

    def on_timeout(self, sent_at: float, base: float, now: float) -> None:
        self.on_setback(base, now)
        # A window of packets that time out one after another is one round.
        if sent_at >= self._round_at:
            self.rounds += 1
            self._round_at = now

    def on_setback(self, base: float, now: float) -> None:
        # No gap counts for more than a timeout, so a suspended machine does not lose its QPs.
        self.stalled += min(now - self._counted_to, self.timeout(base), self._longest)
        self._counted_to = now
