"""A posted write."""

from dataclasses import dataclass

from mrc_host.core.work import Completion


@dataclass(slots=True)
class Message:
    work_id: int
    source: memoryview
    address: int
    key: int
    immediate: int | None
    posted_at: float
    first_psn: int = 0
    last_psn: int = 0
    msn: int = 0
    rqmsn: int = 0
    refusal: str | None = None

    def number_from(self, psn: int, mtu: int) -> int:
        """Takes the PSNs that its packets need, and returns the next."""
        self.first_psn = psn
        self.last_psn = psn + max(0, len(self.source) - 1) // mtu
        return self.last_psn + 1

    def completion(self, qpn: int, error: str | None, now: float) -> Completion:
        seconds = now - self.posted_at
        return Completion("write", qpn, len(self.source), self.work_id, None, seconds, error)
