"""What a run measured, the same on every engine."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from mrc_controller.counters import SwitchCounters
from mrc_fabric.topology import host_name
from mrc_host.work import Completion, QpStats
from mrc_lab.failover import FaultResult
from mrc_lab.scenario import Flow
from mrc_lab.timeline import Timeline

RESULT_FORMAT = 1

_SUMMED = ("trimmed", "trimmed_sent", "trimmed_dropped", "dropped", "ecn_marked")


@dataclass(frozen=True)
class FlowResult:
    name: str
    source: str
    target: str
    bytes: int
    intact: bool
    seconds: float
    goodput_bps: float
    packets: int
    retransmits: int
    timeouts: int
    packets_by_plane: list[int]
    paths_used: int
    trims: int
    sha256: str  # Of what the receiver holds.
    error: str | None

    @classmethod
    def of(
        cls, flow: Flow, done: Completion, stats: QpStats, sent: memoryview, received: memoryview
    ) -> "FlowResult":
        digest = hashlib.sha256(received).hexdigest()
        intact = done.error is None and digest == hashlib.sha256(sent).hexdigest()
        return cls(
            name=flow.name,
            source=host_name(flow.source),
            target=host_name(flow.target),
            bytes=flow.size,
            intact=intact,
            seconds=done.seconds,
            goodput_bps=8 * flow.size / done.seconds if intact else 0.0,
            packets=stats.packets,
            retransmits=stats.retransmits,
            timeouts=stats.timeouts,
            packets_by_plane=stats.packets_by_plane,
            paths_used=stats.paths_used,
            trims=stats.trims,
            sha256=digest,
            error=done.error,
        )

    def to_json(self) -> dict[str, Any]:
        renamed = {"source": "from", "target": "to"}
        return {renamed.get(key, key): value for key, value in asdict(self).items()}


@dataclass(frozen=True)
class Result:
    engine: str
    seconds: float
    wall_seconds: float
    flows: list[FlowResult]
    switches: dict[str, int]
    table_writes: dict[str, int]  # By switch, during the run; those with none are left out.
    notes: list[str] = field(default_factory=list)
    faults: list[FaultResult] = field(default_factory=list)
    timeline: Timeline | None = field(default=None, repr=False)  # If asked for. Not in the JSON.

    @property
    def ok(self) -> bool:
        return all(flow.intact for flow in self.flows)

    def to_json(self) -> dict[str, Any]:
        heading = {"format": RESULT_FORMAT, "engine": self.engine, "ok": self.ok}
        flows = [flow.to_json() for flow in self.flows]
        fields = {name: value for name, value in vars(self).items() if name != "timeline"}
        return heading | fields | {"flows": flows, "faults": list(map(asdict, self.faults))}


def sum_counters(switches: Iterable[SwitchCounters]) -> dict[str, int]:
    totals = [switch["totals"] for switch in switches]
    return {name: sum(counters[name] for counters in totals) for name in _SUMMED}
