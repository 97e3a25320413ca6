"""Runs a scenario on a lab that is up."""

import time
from contextlib import ExitStack

from mrc_lab.realtime.cluster import LabCluster
from mrc_lab.realtime.lab import Counters, Lab
from mrc_lab.result import Result, sum_counters
from mrc_lab.run import RunOptions
from mrc_lab.scenario import Scenario
from mrc_lab.timeline.realtime import LabRecorder
from mrc_lab.workloads.experiment import Experiment

_REPORT_SECONDS = 0.25
_SETTLE_READS = 5


def run_on_lab(lab: Lab, scenario: Scenario, options: RunOptions) -> Result:
    began = time.perf_counter()
    with ExitStack() as stack:
        cluster = LabCluster(lab, stack)
        experiment = Experiment(cluster, scenario, options.fill)
        counted, written = sum_counters(lab.counters().switches.values()), lab.table_writes()
        if options.pcap:
            lab.start_capture(options.pcap)
        recorder = None
        if options.timeline:
            recorder = stack.enter_context(LabRecorder(lab, experiment.delivered))

        faults = lab.add_faults(scenario.all_faults)
        try:
            _carry(cluster, experiment, options, recorder)
            seconds = cluster.now
            timeline = recorder.finish(seconds) if recorder else None
            counters = _settled_counters(lab)
        finally:
            if unfinished := set(faults) & set(lab.faults()):
                lab.clear_faults(unfinished)

        notes = [f"not in the counters: {problem}" for problem in counters.problems.values()]
        if options.pcap and (missed := lab.stop_capture()):
            notes.append(f"the capture missed {missed} frames; `mrc doctor` checks socket buffers")
        switches, writes = sum_counters(counters.switches.values()), lab.table_writes()
        return Result(
            engine=lab.engine,
            seconds=seconds,
            flows=experiment.flow_results(),
            collectives=experiment.collective_results(),
            switches={name: count - counted[name] for name, count in switches.items()},
            table_writes={
                name: n - written[name] for name, n in writes.items() if n != written[name]
            },
            notes=notes,
            faults=experiment.fault_results(cluster.started, seconds),
            timeline=timeline,
            wall_seconds=time.perf_counter() - began,
        )


def _carry(
    cluster: LabCluster, experiment: Experiment, options: RunOptions, recorder: LabRecorder | None
) -> None:
    def report() -> None:
        asked = cluster.now
        options.on_progress(experiment.bytes_delivered())
        # With many flows the asking takes time, which must stay a small part of the whole.
        cluster.call_at(asked + max(_REPORT_SECONDS, 20 * (cluster.now - asked)), report)

    def record() -> None:
        if recorder:
            recorder.poll()
            cluster.call_at(recorder.due, record)

    cluster.started = time.monotonic()
    experiment.cut_logs(cluster.started)
    if recorder:
        recorder.start(cluster.started)
    cluster.call_at(_REPORT_SECONDS, report)
    record()
    while experiment.unfinished:
        cluster.run_once()


def _settled_counters(lab: Lab) -> Counters:
    """Reads again while trimmed packets are queued, so that trimmed = sent + dropped."""
    for _ in range(_SETTLE_READS):
        counters = lab.counters()
        total = sum_counters(counters.switches.values())
        if total["trimmed"] == total["trimmed_sent"] + total["trimmed_dropped"]:
            break
    return counters
