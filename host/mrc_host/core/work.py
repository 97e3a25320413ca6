"""What an application and the transport hand each other."""

from dataclasses import dataclass, field
from typing import Literal, Self

from mrc_fabric import MrcError

MAX_MESSAGE = 2**31
MPR_UNIT = 128
LARGEST_MPR = 255


class TransferError(MrcError):
    """A write failed, and its QP with it."""


@dataclass(frozen=True)
class QpInfo:
    """What the other end needs in order to connect. The application carries it there."""

    address: str
    qpn: int
    first_psn: int
    mpr: int = 32  # This end accepts packets up to mpr * 128 beyond its first gap.
    max_immediates: int = 32  # Writes with immediate that this end can hold unfinished.


@dataclass(frozen=True)
class RemoteRegion:
    """What the other end needs in order to write into a region."""

    address: int
    length: int
    key: int


@dataclass(frozen=True)
class Completion:
    """The end of a write: at its sender, or at its receiver if it carried an immediate."""

    kind: Literal["write", "immediate"]
    qpn: int
    length: int
    work_id: int | None = None  # Of a write.
    immediate: int | None = None
    seconds: float = 0.0  # From posting a write to its completion.
    error: str | None = None

    def check(self) -> Self:
        if self.error is not None:
            raise TransferError(self.error)
        return self


@dataclass
class QpStats:
    """Counts of data packets sent. `packets` includes the retransmissions."""

    bytes_delivered: int = 0
    packets: int = 0
    retransmits: int = 0
    trims: int = 0
    timeouts: int = 0
    paths_used: int = 0
    packets_by_plane: list[int] = field(default_factory=list)
