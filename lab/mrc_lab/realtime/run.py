"""Runs a scenario on a lab that is up."""

import time
from collections import deque
from contextlib import ExitStack, suppress
from typing import NamedTuple

from mrc_fabric.topology import host_name
from mrc_host import Completion, Device, QueuePair, Region, connect, wait_any
from mrc_host.verbs import cut_send_log, last_departures
from mrc_lab.failover import fault_results, log_cuts
from mrc_lab.realtime.lab import Counters, Lab
from mrc_lab.result import FlowResult, Result, sum_counters
from mrc_lab.run import RunOptions
from mrc_lab.scenario import Flow, Scenario
from mrc_lab.timeline.realtime import LabRecorder

_REPORT_SECONDS = 0.25
_SETTLE_READS = 5


class _Transfer(NamedTuple):
    flow: Flow
    sender: Device
    qp: QueuePair
    sent: Region
    received: Region


def run_on_lab(lab: Lab, scenario: Scenario, options: RunOptions) -> Result:
    began = time.perf_counter()
    flows = scenario.flows
    with ExitStack() as stack:
        hosts = {host for flow in flows for host in (flow.source, flow.target)}
        devices = {host: stack.enter_context(lab.device(host_name(host))) for host in hosts}
        transfers = [_connect(flow, devices[flow.source], devices[flow.target]) for flow in flows]
        for number, transfer in enumerate(transfers):
            options.fill(number, transfer.sent.memory)
        counted, written = sum_counters(lab.counters().switches.values()), lab.table_writes()
        if options.pcap:
            lab.start_capture(options.pcap)

        def delivered() -> list[tuple[str, int]]:
            return [(t.flow.name, t.qp.stats().bytes_delivered) for t in transfers]

        recorder = stack.enter_context(LabRecorder(lab, delivered)) if options.timeline else None
        faults = lab.add_faults(scenario.faults)
        try:
            started = time.monotonic()
            if cuts := log_cuts(scenario, started):
                for transfer in transfers:
                    cut_send_log(transfer.qp, cuts)
            if recorder:
                recorder.start(started)
            done = _carry(transfers, started, options, recorder)
            seconds = time.monotonic() - started
            timeline = recorder.finish(seconds) if recorder else None
            counters = _settled_counters(lab)
        finally:
            if unfinished := set(faults) & set(lab.faults()):
                lab.clear_faults(unfinished)

        notes = [f"not in the counters: {problem}" for problem in counters.problems.values()]
        if options.pcap and (missed := lab.stop_capture()):
            notes.append(f"the capture missed {missed} frames; `mrc doctor` checks socket buffers")
        results = [
            FlowResult.of(
                t.flow,
                done[t.sender, t.qp.info.qpn],
                t.qp.stats(),
                t.sent.memory,
                t.received.memory,
            )
            for t in transfers
        ]
        departures = (departure for t in transfers for departure in last_departures(t.qp))
        failovers = fault_results(scenario, departures, started, seconds) if faults else []
    switches = {
        name: n - counted[name] for name, n in sum_counters(counters.switches.values()).items()
    }
    writes = {
        name: n - written[name] for name, n in lab.table_writes().items() if n != written[name]
    }
    return Result(
        lab.engine,
        seconds,
        time.perf_counter() - began,
        results,
        switches,
        writes,
        notes,
        failovers,
        timeline,
    )


def _connect(flow: Flow, sender: Device, receiver: Device) -> _Transfer:
    qp, _ = connect(sender, receiver)
    return _Transfer(flow, sender, qp, sender.register(flow.size), receiver.register(flow.size))


def _carry(
    transfers: list[_Transfer], started: float, options: RunOptions, recorder: LabRecorder | None
) -> dict[tuple[Device, int], Completion]:
    waiting = deque(sorted(transfers, key=lambda transfer: transfer.flow.at))
    senders = list({transfer.sender: None for transfer in transfers})
    done: dict[tuple[Device, int], Completion] = {}
    report_at = _REPORT_SECONDS
    while len(done) < len(transfers):
        now = time.monotonic() - started
        if waiting and waiting[0].flow.at <= now:
            transfer = waiting.popleft()
            transfer.qp.write(transfer.sent, transfer.received.remote)
        elif recorder and recorder.due <= now:
            recorder.poll()
        elif report_at <= now:
            options.on_progress(sum(t.qp.stats().bytes_delivered for t in transfers))
            # With many flows the asking takes time, which must stay a small part of the whole.
            report_at = now + max(_REPORT_SECONDS, 20 * (time.monotonic() - started - now))
        else:
            with suppress(TimeoutError):
                wake_at = min(report_at, waiting[0].flow.at) if waiting else report_at
                wake_at = min(wake_at, recorder.due) if recorder else wake_at
                device, completion = wait_any(senders, wake_at - now)
                done[device, completion.qpn] = completion
    return done


def _settled_counters(lab: Lab) -> Counters:
    """Reads again while trimmed packets are queued, so that trimmed = sent + dropped."""
    for _ in range(_SETTLE_READS):
        counters = lab.counters()
        total = sum_counters(counters.switches.values())
        if total["trimmed"] == total["trimmed_sent"] + total["trimmed_dropped"]:
            break
    return counters
