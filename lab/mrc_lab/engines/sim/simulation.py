"""Runs a scenario in virtual time."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from mrc_bmv2 import Pipeline
from mrc_controller.counters import SwitchCounters
from mrc_fabric import Fabric
from mrc_host.core.send_log import Departure
from mrc_host.core.work import QpStats, RemoteRegion
from mrc_lab.engines.capture import Capture
from mrc_lab.engines.injection import Convergence, FaultInjector
from mrc_lab.engines.sim.clock import Clock
from mrc_lab.engines.sim.network import Network
from mrc_lab.engines.sim.nodes import SimHost
from mrc_lab.scenario.model import Scenario
from mrc_lab.scenario.results import ProgramRecord, Result, plugin_records, sum_counters
from mrc_lab.timeline.data import MAX_INTERVALS, Timeline
from mrc_lab.timeline.recording import (
    CounterTotals,
    Delivered,
    Recording,
    Sample,
    Track,
    data_queues,
)
from mrc_lab.workloads.cluster import Cluster
from mrc_lab.workloads.experiment import Experiment, RunOptions

_EVENTS_PER_REPORT = 20_000
_EVENTS_PER_QP_ASKED = 200  # This keeps reporting cheap when there are many QPs.
_MAX_DRAIN_EVENTS = 100_000

# A reading costs in proportion to the ports, so a larger fabric than this is read less often.
_PORTS_AT_FULL_RATE = 1024
_FEWEST_INTERVALS = 24


def simulate(pipeline: Pipeline, scenario: Scenario, options: RunOptions) -> Result:
    started, fabric = time.perf_counter(), scenario.fabric
    capture = Capture(options.pcap) if options.pcap else None
    cluster = SimCluster()
    network = Network(fabric, pipeline, scenario.seed, cluster.on_completion, capture)
    cluster.network, clock, base_rtt = network, network.clock, network.timing.base_rtt
    backend = Convergence(fabric, network, clock.call_after, network.reroute)
    injector = FaultInjector(fabric, backend, clock.call_after, base_rtt)
    for fault in scenario.all_faults:
        injector.add(fault)
    experiment = Experiment(cluster, scenario, options.fill)
    experiment.cut_logs(0)
    recorder = None
    if options.timeline:
        recorder = SimRecorder(fabric, base_rtt, experiment.delivered, network.counters)

    def unfinished() -> int:
        if recorder:
            recorder.poll(clock.now)
        return experiment.unfinished

    while clock.run(unfinished, max(_EVENTS_PER_REPORT, _EVENTS_PER_QP_ASKED * len(cluster.qps))):
        options.on_progress(experiment.bytes_delivered())
    seconds = clock.now
    clock.run(lambda: not network.idle, _MAX_DRAIN_EVENTS)  # Drain, so the counters add up.
    if capture:
        capture.flush()
    return Result(
        engine="sim",
        seconds=seconds,
        flows=experiment.flow_results(),
        collectives=experiment.collective_results(),
        switches=sum_counters(network.counters().values()),
        table_writes=dict(network.table_writes),
        faults=experiment.fault_results(0, seconds),
        timeline=recorder.finish(seconds) if recorder else None,
        wall_seconds=time.perf_counter() - started,
        plugins=plugin_records(fabric),
        program=ProgramRecord.of(pipeline.device_config),
    )


class _Buffer:
    def __init__(self, host: SimHost, size: int) -> None:
        self.memory = memoryview(bytearray(size))
        self._host = host

    @cached_property
    def remote(self) -> RemoteRegion:
        return self._host.endpoint.memory.register(self.memory)


class _Qp(NamedTuple):
    clock: Clock
    host: SimHost
    qpns: tuple[int, int]

    def write(
        self, source: _Buffer, span: range, target: RemoteRegion, at: int, immediate: int | None
    ) -> int:
        data, now = source.memory[span.start : span.stop], self.clock.now
        # Poll later, or the write could complete before its caller has the work id.
        self.clock.call_at(now, self.host.poll)
        return self.host.endpoint.write(
            self.qpns[0], data, target.address + at, target.key, now, immediate
        )

    def stats(self) -> QpStats:
        return self.host.endpoint.stats(self.qpns[0])

    def cut_log(self, times: Sequence[float]) -> None:
        self.host.endpoint.send_log(self.qpns[0]).cut_at(times)

    def departures(self) -> list[Departure]:
        return self.host.endpoint.send_log(self.qpns[0]).last_departures


class SimCluster(Cluster):
    """Simulated hosts, as a workload sees them."""

    network: Network  # It is set later, because building it needs `on_completion`.

    @property
    def now(self) -> float:
        return self.network.clock.now

    def call_at(self, time: float, action: Callable[[], None]) -> None:
        self.network.clock.call_at(time, action)

    def allocate(self, host: int, size: int) -> _Buffer:
        return _Buffer(self.network.hosts[host], size)

    def _connect(self, source: int, target: int) -> _Qp:
        sender, receiver = self.network.hosts[source], self.network.hosts[target]
        near, far = sender.endpoint.create_qp(), receiver.endpoint.create_qp()
        sender.endpoint.connect(near.qpn, far, self.now)
        receiver.endpoint.connect(far.qpn, near, self.now)
        return _Qp(self.network.clock, sender, (near.qpn, far.qpn))


class SimRecorder:
    """Records a run in virtual time. It only reads, and schedules nothing, so no result changes."""

    def __init__(
        self,
        fabric: Fabric,
        base_rtt: float,
        delivered: Delivered,
        counters: Callable[[], Mapping[str, SwitchCounters]],
    ) -> None:
        ports = 2 * fabric.topology.link_count
        intervals = MAX_INTERVALS * _PORTS_AT_FULL_RATE // max(ports, _PORTS_AT_FULL_RATE)
        switches = Track(base_rtt, max(intervals, _FEWEST_INTERVALS))
        self._recording = Recording(CounterTotals(fabric, {}), Track(base_rtt), switches)
        self._delivered = delivered
        self._counters = counters
        self._due = base_rtt

    def poll(self, now: float) -> None:
        """Takes any samples that are due. Call it between every two events."""
        if now < self._due:
            return
        hosts, switches = self._recording.hosts, self._recording.switches
        for track, read in ((hosts, self._read_hosts), (switches, self._read_switches)):
            if track.due <= now:
                # Only one event has run since the sample was due, so it holds for the whole gap.
                sample = read(now)
                while track.due <= now:
                    track.add(sample._replace(time=track.due))
        self._due = min(hosts.due, switches.due)

    def finish(self, seconds: float) -> Timeline:
        self._recording.hosts.close(self._read_hosts(seconds))
        self._recording.switches.close(self._read_switches(seconds))
        return self._recording.timeline()

    def _read_hosts(self, now: float) -> Sample:
        return self._recording.goodput_sample(now, self._delivered())

    def _read_switches(self, now: float) -> Sample:
        return self._recording.totals.add_readings(now, data_queues(self._counters()))
