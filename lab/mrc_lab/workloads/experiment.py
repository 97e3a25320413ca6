"""All of a scenario's traffic on one cluster, from connecting to the result."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mrc_host.core.work import Completion
from mrc_lab.scenario.model import Flow, Scenario
from mrc_lab.scenario.results import (
    CollectiveResult,
    FaultResult,
    FlowResult,
    fault_results,
    log_cuts,
)
from mrc_lab.workloads import payloads
from mrc_lab.workloads.cluster import Cluster, Stream
from mrc_lab.workloads.payloads import Filler

if TYPE_CHECKING:
    from mrc_lab.workloads.collectives import Steps


@dataclass(frozen=True)
class RunOptions:
    fill: payloads.Filler
    on_progress: Callable[[int], None]
    pcap: Path | None = None
    timeline: bool = False


class Experiment:
    """While any part is `unfinished`, the engine runs its clock and passes on completions."""

    def __init__(self, cluster: Cluster, scenario: Scenario, fill: Filler) -> None:
        self._cluster = cluster
        self._scenario = scenario
        self._transfers = [_Transfer(cluster, flow, self._on_done) for flow in scenario.flows]
        for number, transfer in enumerate(self._transfers):
            fill(number, transfer.sent.memory)
        self._collectives: list[Steps] = []
        for workload, random in scenario.collectives:
            from mrc_lab.workloads import collectives  # NumPy is slow to import.

            qps = workload.qps or scenario.qps
            self._collectives.append(
                collectives.Steps(cluster, scenario.fabric, workload, qps, random, self._on_done)
            )
        self.unfinished = len(self._transfers) + len(self._collectives)

    def cut_logs(self, started: float) -> None:
        """`started` is time zero on the hosts' own clock."""
        if cuts := log_cuts(self._scenario, started):
            for qp in self._cluster.qps:
                qp.cut_log(cuts)

    def delivered(self) -> list[tuple[str, int]]:
        flows = [(t.flow.name, t.stream.stats().bytes_delivered) for t in self._transfers]
        return flows + [(steps.name, steps.delivered()) for steps in self._collectives]

    def bytes_delivered(self) -> int:
        return sum(size for _, size in self.delivered())

    def flow_results(self) -> list[FlowResult]:
        return [transfer.result() for transfer in self._transfers]

    def collective_results(self) -> list[CollectiveResult]:
        return [steps.result() for steps in self._collectives]

    def fault_results(self, started: float, seconds: float) -> list[FaultResult]:
        """What failed did not fail over, so its packets are left out."""
        streams = [transfer.stream for transfer in self._transfers if not transfer.done.error]
        streams += [one for steps in self._collectives if not steps.error for one in steps.streams]
        qps = [qp for stream in streams for qp in stream.qps] if self._scenario.all_faults else []
        departures = (departure for qp in qps for departure in qp.departures())
        return fault_results(self._scenario, departures, started, seconds)

    def _on_done(self) -> None:
        self.unfinished -= 1


class _Transfer:
    def __init__(self, cluster: Cluster, flow: Flow, on_done: Callable[[], None]) -> None:
        self.flow = flow
        self.stream = Stream(cluster, flow.source, flow.target, flow.qps)
        self.sent = cluster.allocate(flow.source, flow.size)
        self._received = cluster.allocate(flow.target, flow.size)
        self._target = self._received.remote
        self._on_done = on_done
        cluster.call_at(flow.at, self._post)

    def result(self) -> FlowResult:
        return FlowResult.of(
            self.flow, self.done, self.stream.stats(), self.sent.memory, self._received.memory
        )

    def _post(self) -> None:
        self.stream.write(self.sent, range(self.flow.size), self._target, 0, self._on_sent)

    def _on_sent(self, completion: Completion) -> None:
        self.done = completion
        self._on_done()
