"""The parts of a fabric file that say what switches do under pressure: trimming and ECN."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mrc_fabric.schema import Name, Section, Share, Size, lower_case, one_or_many

MAX_DEPTH = 2**30
MAX_OPT_OUTS = 256

Dscp = Annotated[int, Field(ge=0, le=63)]
TrimmableClass = Annotated[Literal["trimmable", "trimmable_retx"], BeforeValidator(lower_case)]
_Classes = Annotated[tuple[TrimmableClass, ...], BeforeValidator(one_or_many)]
_Depth = Annotated[Size, Field(le=MAX_DEPTH)]


class _Tunable(Section):
    """`auto` gives a key its default, as it does in `mrc trim`."""

    @model_validator(mode="before")
    @classmethod
    def _drop_auto(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = cls.model_fields
        return {k: v for k, v in data.items() if k not in known or lower_case(v) != "auto"}


class Dscps(Section):
    """MRC's six codepoints. The specification names them and leaves the numbers open."""

    no_trim: Dscp = 0
    trimmable: Dscp = 26
    trimmable_retx: Dscp = 28
    trimmed: Dscp = 32
    trimmed_lasthop: Dscp = 34
    control: Dscp = 48

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        owners: dict[int, str] = {}
        for name, value in self:
            if owners.setdefault(value, name) != name:
                raise ValueError(f"{owners[value]} and {name} are both {value}; all must differ")
        return self


class PortRule(_Tunable):
    """Other settings for the ports that it selects. A later rule wins."""

    switch: Name = "*"
    to: Name = "*"  # The neighbour on the port.
    port: int | None = None
    enabled: bool | None = None
    dscp: Dscp | None = None
    classes: _Classes | None = None

    def selects(self, switch: str, port: int, neighbor: str) -> bool:
        named = fnmatchcase(switch, self.switch) and fnmatchcase(neighbor, self.to)
        return named and self.port in (None, port)


class OptOut(Section):
    """Packets that are dropped where they would have been trimmed."""

    source: Name | None = Field(None, alias="from")  # A host, or an IPv6 address or prefix.
    to: Name | None = None
    dscp: Dscp | None = None

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if (self.source, self.to, self.dscp) == (None, None, None):
            raise ValueError("expected at least one of from, to and dscp")
        return self


class Trimming(_Tunable):
    enabled: bool = True
    size: Size = 256
    dscp: Dscp | None = None  # One mark on every port, in place of trimmed and trimmed_lasthop.
    queue: Annotated[int, Field(ge=1, le=7)] = 4  # Data has queue 0, and control queue 7.
    classes: _Classes = ("trimmable", "trimmable_retx")
    threshold: _Depth | None = None
    retransmit_threshold: _Depth | None = None
    rewrite_length: bool = True
    max_share: Annotated[Share, Field(ge=0.001)] = 0.5
    ports: tuple[PortRule, ...] = ()
    opt_out: Annotated[tuple[OptOut, ...], Field(max_length=MAX_OPT_OUTS)] = ()

    @property
    def anywhere(self) -> bool:
        """Whether any port may trim. If none does, hosts send data as NO_TRIM."""
        return self.enabled or any(rule.enabled for rule in self.ports)

    def on_port(self, switch: str, port: int, neighbor: str) -> "Trimming":
        changes: dict[str, object] = {}
        for rule in self.ports:
            if rule.selects(switch, port, neighbor):
                changes |= rule.model_dump(
                    include={"enabled", "dscp", "classes"}, exclude_none=True
                )
        return self.model_copy(update=changes) if changes else self


class Ecn(_Tunable):
    enabled: bool = True
    min_depth: _Depth | None = None
    max_depth: _Depth | None = None

    @model_validator(mode="before")
    @classmethod
    def _allow_short_form(cls, data: Any) -> Any:
        """`auto`, `off` or `MIN..MAX`, as in `mrc trim --ecn`."""
        if not isinstance(text := lower_case(data), str):
            return data
        if text in ("auto", "on", "off"):
            return {"enabled": text != "off"}
        low, _, high = data.partition("..")
        return {"min_depth": low, "max_depth": high or low}

    @model_validator(mode="after")
    def _check_ramp(self) -> Self:
        if (self.min_depth is None) != (self.max_depth is None):
            raise ValueError("expected both min_depth and max_depth, or neither")
        if (self.min_depth or 0) > (self.max_depth or 0):
            raise ValueError("expected min_depth to be no more than max_depth")
        return self
