"""Failover time: from a fault to the last data packet that a host sent into it.

Hosts log when they last used each path, and know nothing of the faults. Their logs are cut where
each outage ends, so that a path's return to use does not hide when it was left.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from mrc_fabric.paths import link_names
from mrc_host.send_log import Departure
from mrc_lab.faults import Fault
from mrc_lab.scenario import Scenario


@dataclass(frozen=True)
class FaultResult:
    fault: str
    at: float
    failover_seconds: float | None  # None if no traffic is known to have met it.


def log_cuts(scenario: Scenario, started: float) -> list[float]:
    ends = (_end(fault, started) for fault in scenario.all_faults)
    return [end for end in ends if end < math.inf]


def fault_results(
    scenario: Scenario, departures: Iterable[Departure], started: float, seconds: float
) -> list[FaultResult]:
    times: dict[str, list[float]] = defaultdict(list)
    for nodes, time in departures:
        for link in link_names(nodes):
            times[link].append(time)
    results = []
    for fault in scenario.all_faults:
        links, end = fault.link_names(scenario.fabric), _end(fault, started)
        last = max((time for link in links for time in times[link] if time < end), default=None)
        if last is None or fault.at > seconds or not fault.first_outage:
            results.append(FaultResult(str(fault), fault.at, None))
        else:
            results.append(FaultResult(str(fault), fault.at, max(0, last - started - fault.at)))
    return results


def _end(fault: Fault, started: float) -> float:
    return started + fault.at + fault.first_outage
