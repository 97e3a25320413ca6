"""The transport's figures, each beside its target. Exits 1 if any is missed.

Usage: python benchmarks/transport.py [--engine ENGINE] [--seeds N] [SCENARIO ...]

The real-time targets need a machine with a core to spare.
"""

import argparse
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from mrc_fabric import Timing
from mrc_lab import Result, Scenario, Simulation, load_scenario, run_scenario

SCENARIOS = Path(__file__).parent.parent / "examples" / "scenarios"


class Figure(NamedTuple):
    name: str
    of: Callable[[Result], float]
    least: float = 0
    most: float = math.inf


class Rerun(NamedTuple):
    """A figure that needs another run of the scenario, with the same seed."""

    name: str
    of: Callable[[Scenario], float]
    least: float = 0
    most: float = math.inf


def gbps(result: Result) -> float:
    return result.flows[-1].goodput_bps / 1e9


def total_mbps(result: Result) -> float:
    return 8e-6 * sum(flow.bytes for flow in result.flows) / result.seconds


def percent(count: str) -> Callable[[Result], float]:
    def of(result: Result) -> float:
        flows = [flow for flow in result.flows if flow.name != "bystander"]
        return 100 * sum(vars(flow)[count] for flow in flows) / sum(flow.packets for flow in flows)

    return of


def incast_seconds(result: Result) -> list[float]:
    return [flow.seconds for flow in result.flows if flow.name == "incast"]


def plane_imbalance(result: Result) -> float:
    counts = result.flows[0].packets_by_plane
    return 100 * max(abs(count * len(counts) / sum(counts) - 1) for count in counts)


def failover(result: Result) -> float:
    """The longer of those of the cut link and the silent T1, in base round trips."""
    timing = Timing.of(load_scenario(SCENARIOS / "core-faults.yaml").fabric, real_time=False)
    seconds = (fault.failover_seconds for fault in result.faults[:2])
    return max(math.inf if time is None else time for time in seconds) / timing.base_rtt


def microseconds(result: Result) -> float:
    return 1e6 * result.seconds


def again(scenario: Scenario, **changes: object) -> Result:
    """Runs it on `sim` with these changes to its fabric."""
    result = run_scenario(scenario.replace(fabric=scenario.fabric.replace(**changes)), engine="sim")
    if not result.ok:
        raise SystemExit(f"a write failed with {changes}")
    return result


def against_trimming_off(scenario: Scenario) -> float:
    return again(scenario).seconds / again(scenario, trimming={"enabled": False}).seconds


def share_when_joined(scenario: Scenario) -> float:
    """The running flow's bytes over the mean of all, in the first 300 us of the incast."""
    simulation = Simulation(scenario.fabric, seed=scenario.seed)
    simulation.launch(scenario)
    simulation.advance("110us")  # By then the incast has reached the link.
    before = simulation.delivered()
    simulation.advance("290us")
    gains = [new - old for (_, old), (_, new) in zip(before, simulation.delivered(), strict=True)]
    return gains[-1] / fmean(gains)


def slow_plane_with(**rule: object) -> Callable[[Scenario], float]:
    return lambda scenario: gbps(again(scenario, links=[rule]))


RESENT = percent("retransmits")
LINE_RATE = 800 * 4096 / (4096 + 138 + 24)  # All that headers leave, so no run does better.
SIMULATED: dict[str, list[Figure | Rerun]] = {
    "line-rate": [
        Figure("Gb/s", gbps, least=752),
        Figure("% resent", RESENT, most=0),
        Figure("paths", lambda result: result.flows[0].paths_used, least=100),
    ],
    "bystander": [
        Figure("last / ideal", lambda r: max(incast_seconds(r)) / (56 * 2**23 / 400e9), most=1.1),
        Figure("first / last", lambda r: min(incast_seconds(r)) / max(incast_seconds(r)), 0.8),
        Figure("% resent", RESENT, most=10),
        Figure("timeouts", lambda result: sum(flow.timeouts for flow in result.flows), most=0),
        Figure("bystander Gb/s", gbps, least=360),
    ],
    "core-faults": [
        Figure("Gb/s", gbps, least=0.95 * LINE_RATE),
        Figure("% resent", RESENT, most=2),
        Figure("failover, round trips", failover, most=10),
    ],
    "port-down": [Figure("Gb/s", gbps, least=540), Figure("% resent", RESENT, most=3)],
    "random-loss": [Figure("Gb/s", gbps, least=0.86 * LINE_RATE), Figure("% resent", RESENT)],
    "flapping": [Figure("Gb/s", gbps), Figure("% resent", RESENT)],
    "wide-incast": [
        Figure("us", microseconds, most=1438),
        Rerun("time / trimming off", against_trimming_off, most=1),
    ],
    "small-mtu-incast": [Figure("us", microseconds, most=2380), Figure("% resent", RESENT)],
    "one-packet-incast": [
        Figure("us", microseconds, most=580),
        Rerun("s at 10 Mb/s", lambda s: again(s, link_rate="10Mb/s").seconds, most=580e-6 * 2500),
    ],
    "joined-incast": [Rerun("of its fair share", share_when_joined)],
    "slow-plane": [
        Figure("Gb/s", gbps, least=0.9 * 71.1),  # With those links dead it gets 71.1.
        Rerun(
            "one uplink at 100 Mb/s", slow_plane_with(link=("p0-t0-0", "p0-t1-0"), rate="100Mb/s")
        ),
        Rerun("links 25 us long", slow_plane_with(link=("p0-t0-*", "p0-t1-*"), delay="25us")),
    ],
    "slow-receiver": [Figure("% timed out", percent("timeouts"), most=2)],
    "only-path-flaps": [Figure("us", microseconds, most=3500)],
    "heavy-loss": [Figure("Gb/s", gbps, least=15)],
}
REAL_TIME: dict[str, list[Figure | Rerun]] = {
    "spray": [
        Figure("Mb/s", total_mbps, least=34),
        Figure("paths", lambda result: result.flows[0].paths_used, least=16),
        Figure("% off a plane's share", plane_imbalance, most=5),
    ],
    "incast": [
        Figure("Mb/s", total_mbps, least=35),
        Figure("% resent", RESENT, most=20),
        Figure("% timed out", percent("timeouts"), most=1),
        Figure("trimmed", lambda result: result.switches["trimmed"], least=1),
        Figure("dropped", lambda result: result.switches["dropped"], most=0),
    ],
    "faults": [
        Figure("Mb/s", total_mbps, least=24),
        Figure("other switches written", lambda r: len({*r.table_writes} - {"p1-t1-0"}), most=0),
        Figure("failover, ms", lambda r: 1e3 * max(f.failover_seconds or 0 for f in r.faults)),
    ],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO")
    parser.add_argument("--engine", default="sim")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    known = SIMULATED if options.engine == "sim" else REAL_TIME
    if not known.keys() >= set(options.names):
        parser.error(f"the scenarios for {options.engine} are {', '.join(known)}")
    missed = 0
    for name in options.names or known:
        scenario = load_scenario(SCENARIOS / f"{name}.yaml")
        seeded = [scenario.replace(seed=seed) for seed in range(1, options.seeds + 1)]
        results = [run_scenario(one, engine=options.engine) for one in seeded]
        print(f"{name} on {options.engine} (load average {os.getloadavg()[0]:.1f})")
        for figure in [Figure("intact", lambda result: result.ok, least=1), *known[name]]:
            if isinstance(figure, Rerun):
                values = list(map(figure.of, seeded))
            else:
                values = list(map(figure.of, results))
            met = figure.least <= min(values) and max(values) <= figure.most
            missed += not met
            span = f"{min(values):.4g} to {max(values):.4g}"
            target = f"[{figure.least:.4g}, {figure.most:.4g}]"
            print(f"  {figure.name:<24}{span:<20}{target:<14}{'' if met else 'MISSED'}", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
