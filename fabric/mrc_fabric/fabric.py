"""The fabric file: the shape of the network and the settings that hosts and switches share."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from mrc_fabric.addresses import MAX_INDEXES, MAX_PLANES
from mrc_fabric.documents import Document
from mrc_fabric.schema import Duration, FormatVersion, KeyProblem, Rate, Section, Size

MTUS = (256, 512, 1024, 2048, 4096, 8192)
DATA_OVERHEAD = 138  # Ethernet, two IPv6 headers, UDP, BTH, METH, RETH and ICRC.
CONTROL_FRAME = 154  # A SACK, the longest control packet.
MIN_TRIM_SIZE = 122  # Every header up to TSETH, which MRC asks a trim to keep.

_Count = Annotated[int, Field(ge=1, le=MAX_INDEXES)]
_Dscp = Annotated[int, Field(ge=0, le=63)]


class Dscps(Section):
    """MRC's six codepoints. The specification names them and leaves the numbers open."""

    no_trim: _Dscp = 0
    trimmable: _Dscp = 26
    trimmable_retx: _Dscp = 28
    trimmed: _Dscp = 32
    trimmed_lasthop: _Dscp = 34
    control: _Dscp = 48

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        owners: dict[int, str] = {}
        for name, value in self:
            if owners.setdefault(value, name) != name:
                raise ValueError(f"{owners[value]} and {name} are both {value}; all must differ")
        return self


class Trimming(Section):
    enabled: bool = True
    size: Size = 256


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
    udp_port: Annotated[int, Field(ge=1, le=65535)] = 4791
    dscp: Dscps = Dscps()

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


def load_fabric(path: Path | str) -> Fabric:
    """Reads a fabric file. Raises InputError, naming the key, if anything in it is wrong."""
    document = Document(Path(path))
    if isinstance(document.data, dict) and "fabric" in document.data:
        raise document.error(
            ("fabric",),
            "this looks like a scenario; a fabric file holds only what is under this key",
        )
    return Fabric.from_document(document)
