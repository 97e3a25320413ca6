"""Runs a scenario in virtual time."""

import time

from mrc_bmv2 import Pipeline
from mrc_lab.capture import Capture
from mrc_lab.convergence import Convergence
from mrc_lab.faults import FaultBoard
from mrc_lab.result import Result, sum_counters
from mrc_lab.run import RunOptions
from mrc_lab.scenario import Scenario
from mrc_lab.sim.cluster import SimCluster
from mrc_lab.sim.network import Network
from mrc_lab.timeline.sim import SimRecorder
from mrc_lab.workloads.experiment import Experiment

_EVENTS_PER_REPORT = 20_000
_EVENTS_PER_QP_ASKED = 200  # So that with many QPs, reporting stays a small part of the work.
_MAX_DRAIN_EVENTS = 100_000


def simulate(pipeline: Pipeline, scenario: Scenario, options: RunOptions) -> Result:
    started, fabric = time.perf_counter(), scenario.fabric
    capture = Capture(options.pcap) if options.pcap else None
    cluster = SimCluster()
    network = Network(fabric, pipeline, scenario.seed, cluster.on_completion, capture)
    cluster.network, clock, base_rtt = network, network.clock, network.timing.base_rtt
    plant = Convergence(fabric, network, clock.call_after, network.reroute)
    board = FaultBoard(fabric, plant, clock.call_after, base_rtt)
    for fault in scenario.all_faults:
        board.add(fault)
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
    clock.run(lambda: not network.idle, _MAX_DRAIN_EVENTS)  # So that the counters add up.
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
    )
