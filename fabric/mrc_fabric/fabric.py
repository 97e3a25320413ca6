"""The fabric file: the shape of the network and the settings that hosts and switches share."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from mrc_fabric.addresses import MAX_INDEXES, MAX_PLANES
from mrc_fabric.documents import Document
from mrc_fabric.extensions import ExternalSwitch, UserEntry
from mrc_fabric.queueing import Dscps, Ecn, Trimming
from mrc_fabric.schema import Duration, FormatVersion, KeyProblem, Name, Rate, Section, Size

MTUS = (256, 512, 1024, 2048, 4096, 8192)
DATA_OVERHEAD = 138  # Ethernet, two IPv6 headers, UDP, BTH, METH, RETH and ICRC.
CONTROL_FRAME = 154  # A SACK, the longest control packet.
MIN_TRIM_SIZE = 122  # Every header up to TSETH, which MRC asks a trim to keep.

_Count = Annotated[int, Field(ge=1, le=MAX_INDEXES)]


class Fabric(Section):
    """Identical two-tier planes, with one port of every host on each."""

    format: FormatVersion = 1
    planes: Annotated[int, Field(ge=1, le=MAX_PLANES)]
    t0_per_plane: _Count
    t1_per_plane: _Count
    hosts_per_t0: _Count
    link_rate: Rate = 10e6
    link_delay: Duration | None = None
    mtu: Size = 4096
    trimming: Trimming = Trimming()
    ecn: Ecn = Ecn()
    udp_port: Annotated[int, Field(ge=1, le=65535)] = 4791
    dscp: Dscps = Dscps()
    entries: tuple[UserEntry, ...] = ()
    external: dict[Name, ExternalSwitch] = Field(default_factory=dict)

    @property
    def host_count(self) -> int:
        return self.t0_per_plane * self.hosts_per_t0

    @property
    def switch_count(self) -> int:
        return self.planes * (self.t0_per_plane + self.t1_per_plane)

    @property
    def data_frame(self) -> int:
        """The bytes in a frame with a full payload."""
        return self.mtu + DATA_OVERHEAD

    @property
    def trim_marks(self) -> frozenset[int]:
        """Every DSCP that says a packet has been trimmed."""
        chosen = (self.trimming.dscp, *(rule.dscp for rule in self.trimming.ports))
        usual = self.dscp.trimmed, self.dscp.trimmed_lasthop
        return frozenset(mark for mark in (*usual, *chosen) if mark is not None)

    def __hash__(self) -> int:
        return hash((self.planes, self.t0_per_plane, self.t1_per_plane, self.hosts_per_t0))

    @field_validator("link_rate")
    @classmethod
    def _check_rate(cls, rate: float) -> float:
        if not 1e5 <= rate <= 1e13:
            raise ValueError("expected a rate from 100kb/s to 10Tb/s")
        return rate

    @field_validator("link_delay")
    @classmethod
    def _check_delay(cls, delay: float | None) -> float | None:
        if delay is not None and delay > 0.1:
            raise ValueError("expected 100ms or less")
        return delay

    @field_validator("mtu")
    @classmethod
    def _check_mtu(cls, mtu: int) -> int:
        if mtu not in MTUS:
            raise ValueError(f"expected one of {', '.join(map(str, MTUS))}, found {mtu}")
        return mtu

    @model_validator(mode="after")
    def _check_trim_size(self) -> Self:
        if not MIN_TRIM_SIZE <= self.trimming.size < self.data_frame:
            raise KeyProblem(
                f"expected {MIN_TRIM_SIZE} (which keeps the sequence number) to "
                f"{self.data_frame - 1} (less than a full frame), found {self.trimming.size}",
                "trimming",
                "size",
            )
        return self

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        least, reason = self.data_frame, "one full frame"
        for key in ("threshold", "retransmit_threshold"):
            if (depth := getattr(self.trimming, key)) is None:
                continue
            if depth < least:
                raise KeyProblem(
                    f"expected {least} ({reason}) or more, found {depth}", "trimming", key
                )
            least, reason = depth, "the threshold"
        return self

    @model_validator(mode="after")
    def _check_marks(self) -> Self:
        for name, value in self.dscp:
            if value in self.trim_marks and not name.startswith("trimmed"):
                key = "dscp" if self.trimming.dscp == value else "ports"
                raise KeyProblem(
                    f"{value} is the DSCP of {name}, so it cannot mark a trim", "trimming", key
                )
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.trimming.ports or self.trimming.opt_out or self.entries or self.external:
            from mrc_fabric.checks import check_names  # It needs this module.

            check_names(self)
        return self


def load_fabric(path: Path | str) -> Fabric:
    """Reads a fabric file. Raises InputError, naming the key, if anything in it is wrong."""
    document = Document(Path(path))
    if isinstance(document.data, dict) and "fabric" in document.data:
        raise document.error(
            ("fabric",),
            "this looks like a scenario; a fabric file holds only what is under this key",
        )
    return Fabric.from_document(document)
