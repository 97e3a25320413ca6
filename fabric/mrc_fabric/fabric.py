"""The fabric file: the shape of the network and the settings that hosts and switches share."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mrc_fabric.addresses import MAX_INDEXES, MAX_PLANES
from mrc_fabric.documents import Document
from mrc_fabric.extensions import ExternalSwitch, UserEntry
from mrc_fabric.link_rules import MAX_LINK_RULES, LinkDelay, LinkRate, LinkRule, Ratio, check_rate
from mrc_fabric.queueing import Dscps, Ecn, Trimming
from mrc_fabric.roce import Roce
from mrc_fabric.schema import Duration, FormatVersion, KeyProblem, Name, Section, Size, lower_case

MTUS = (256, 512, 1024, 2048, 4096, 8192)
DATA_OVERHEAD = 138  # Ethernet, two IPv6 headers, UDP, BTH, METH, RETH and ICRC.
CONTROL_FRAME = 154  # A SACK, the longest control packet.
MIN_TRIM_SIZE = 122  # Every header up to TSETH, which MRC asks a trim to keep.
DEFAULT_CONVERGENCE = 0.1

TransportName = Annotated[Literal["mrc", "roce"], BeforeValidator(lower_case)]
_Routing = Annotated[Literal["srv6", "ecmp"], BeforeValidator(lower_case)]
_Count = Annotated[int, Field(ge=1, le=MAX_INDEXES)]


class Fabric(Section):
    """Identical two-tier planes, with one port of every host on each."""

    format: FormatVersion = 1
    planes: Annotated[int, Field(ge=1, le=MAX_PLANES)]
    t0_per_plane: _Count
    t1_per_plane: _Count
    hosts_per_t0: _Count
    link_rate: LinkRate = 10e6
    link_delay: LinkDelay | None = None
    oversubscription: Ratio | None = None
    links: Annotated[tuple[LinkRule, ...], Field(max_length=MAX_LINK_RULES)] | None = None
    transport: TransportName | None = None
    routing: _Routing | None = None  # By default, the transport's own.
    convergence: Duration | None = None  # Of ECMP routes.
    roce: Roce | None = None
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
    def uplink_rate(self) -> float:
        """Of a link from a T0 to a T1."""
        if self.oversubscription is None:
            return self.link_rate
        return self.link_rate * self.hosts_per_t0 / self.t1_per_plane / self.oversubscription

    @property
    def uses_ecmp(self) -> bool:
        return self.routing == "ecmp" or self.transport == "roce"

    @property
    def convergence_time(self) -> float:
        return DEFAULT_CONVERGENCE if self.convergence is None else self.convergence

    @property
    def roce_settings(self) -> Roce:
        return self.roce or Roce()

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
    def _check_routing(self) -> Self:
        if self.transport == "roce" and self.routing == "srv6":
            problem = "roce runs over ecmp only; leave this key out, or in a sweep write null,ecmp"
            raise KeyProblem(problem, "routing")
        for number, rule in enumerate(self.trimming.opt_out if self.uses_ecmp else ()):
            if rule.to is not None:
                problem = "this matches an inner header, and over ecmp packets have none"
                raise KeyProblem(problem, "trimming", "opt_out", number, "to")
        return self

    @model_validator(mode="after")
    def _check_links(self) -> Self:
        try:
            check_rate(self.uplink_rate)
        except ValueError as error:
            raise KeyProblem(f"for the uplinks, {error}", "oversubscription") from None
        if self.links:
            from mrc_fabric.cables import check_rules  # It needs this module.

            check_rules(self)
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
