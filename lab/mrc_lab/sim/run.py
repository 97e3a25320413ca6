"""Runs a scenario in virtual time."""

import time
from typing import NamedTuple

from mrc_bmv2 import Pipeline
from mrc_host.work import Completion, QpStats, RemoteRegion
from mrc_lab.capture import Capture
from mrc_lab.failover import fault_results, log_cuts
from mrc_lab.faults import FaultBoard
from mrc_lab.result import FlowResult, Result, sum_counters
from mrc_lab.run import RunOptions
from mrc_lab.scenario import Flow, Scenario
from mrc_lab.sim.network import Network
from mrc_lab.sim.nodes import SimHost
from mrc_lab.timeline.sim import SimRecorder

_EVENTS_PER_REPORT = 20_000
_MAX_DRAIN_EVENTS = 100_000


class _Transfer(NamedTuple):
    flow: Flow
    sender: SimHost
    qpn: int
    sent: memoryview
    received: memoryview
    region: RemoteRegion

    def post(self) -> None:
        self.sender.endpoint.write(
            self.qpn, self.sent, self.region.address, self.region.key, self.flow.at
        )
        self.sender.poll()

    def stats(self) -> QpStats:
        return self.sender.endpoint.stats(self.qpn)


def simulate(pipeline: Pipeline, scenario: Scenario, options: RunOptions) -> Result:
    started = time.perf_counter()
    done: dict[tuple[int, int], Completion] = {}

    def on_completion(host: int, completion: Completion) -> None:
        done[host, completion.qpn] = completion

    capture = Capture(options.pcap) if options.pcap else None
    network = Network(scenario.fabric, pipeline, scenario.seed, on_completion, capture)
    clock = network.clock
    board = FaultBoard(scenario.fabric, network, clock.call_after, network.timing.base_rtt)
    for fault in scenario.faults:
        board.add(fault)
    transfers = [_connect(network, flow) for flow in scenario.flows]
    logs, cuts = [t.sender.endpoint.send_log(t.qpn) for t in transfers], log_cuts(scenario, 0)
    for log in logs:
        log.cut_at(cuts)
    for number, transfer in enumerate(transfers):
        options.fill(number, transfer.sent)
        clock.call_at(transfer.flow.at, transfer.post)

    def delivered() -> list[tuple[str, int]]:
        return [(t.flow.name, t.stats().bytes_delivered) for t in transfers]

    recorder = None
    if options.timeline:
        recorder = SimRecorder(
            scenario.fabric, network.timing.base_rtt, delivered, network.counters
        )

    def unfinished() -> bool:
        if recorder:
            recorder.poll(clock.now)
        return len(done) < len(transfers)

    while clock.run(unfinished, _EVENTS_PER_REPORT):
        options.on_progress(sum(size for _, size in delivered()))
    seconds = clock.now
    clock.run(lambda: not network.idle, _MAX_DRAIN_EVENTS)  # So that the counters add up.
    if capture:
        capture.flush()

    flows = [
        FlowResult.of(t.flow, done[t.flow.source, t.qpn], t.stats(), t.sent, t.received)
        for t in transfers
    ]
    switches = sum_counters(network.counters().values())
    departures = (departure for log in logs for departure in log.last_departures)
    faults = fault_results(scenario, departures, 0, seconds)
    writes = dict(network.table_writes)
    timeline = recorder.finish(seconds) if recorder else None
    return Result(
        "sim", seconds, time.perf_counter() - started, flows, switches, writes, [], faults, timeline
    )


def _connect(network: Network, flow: Flow) -> _Transfer:
    sender, receiver = network.hosts[flow.source], network.hosts[flow.target]
    near, far = sender.endpoint.create_qp(), receiver.endpoint.create_qp()
    sender.endpoint.connect(near.qpn, far, 0)
    receiver.endpoint.connect(far.qpn, near, 0)
    sent, received = memoryview(bytearray(flow.size)), memoryview(bytearray(flow.size))
    return _Transfer(
        flow, sender, near.qpn, sent, received, receiver.endpoint.memory.register(received)
    )
