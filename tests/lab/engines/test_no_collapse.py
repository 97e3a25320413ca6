"""On a fabric with no fault, whatever the traffic, every write completes and data is not starved.

Set MRC_TRAFFICS to run more than the usual few.
"""

import os
from collections import Counter
from random import Random

import pytest

from mrc_fabric import Fabric, Timing
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_lab import Scenario, Simulation, Traffic

TRAFFICS = int(os.environ.get("MRC_TRAFFICS", "12"))
MANY_RETIRED_EVS = 34  # With this seed, drops make a hundred senders probe all their paths.
PACKETS = 1000  # About so many in each run.


def draw(seed):
    random = Random(seed)
    per_t0 = random.choice([2, 8, 16])
    fabric = Fabric(
        planes=random.choice([1, 1, 2, 4]),
        t0_per_plane=random.choice([2, 4, 8]),
        t1_per_plane=per_t0 // random.choice([1, 2]),
        hosts_per_t0=per_t0,
        link_rate=random.choice([10e6, 1e9, 25e9, 100e9, 400e9]),
        mtu=random.choice([1024, 4096]),
        trimming=random.choice([{}, {}, {"size": 128}, {"enabled": False}]),
    )
    hosts = range(fabric.host_count)
    receivers = random.sample(hosts, random.choice([1, 1, 2, len(hosts)]))
    flows = random.choice([3, 30, 100, 300])
    spread = random.choice([0, 0, 20]) * Timing.of(fabric, real_time=False).base_rtt
    traffic = []
    for to in random.choices(receivers, k=flows):
        sender = random.choice([host for host in hosts if host != to])
        packets = random.choice([1, PACKETS // flows, 2 * PACKETS // flows])
        size = packets * fabric.mtu - random.choice([0, 0, fabric.mtu - 1])
        at = random.uniform(0, spread)
        traffic.append(Traffic(senders=f"h{sender}", to=f"h{to}", size=size, at=at))
    return Scenario(fabric=fabric, traffic=traffic, seed=seed)


@pytest.mark.parametrize("seed", sorted({*range(TRAFFICS), MANY_RETIRED_EVS}))
def test_no_write_fails_and_control_never_starves_data(seed):
    scenario = draw(seed)
    fabric, timing = scenario.fabric, Timing.of(scenario.fabric, real_time=False)
    simulation = Simulation(fabric, seed=seed)
    result = simulation.run(scenario)
    assert result.ok

    ports = {}
    for switch, counters in simulation.counters().switches.items():
        for queue in counters["queues"]:
            sent = ports.setdefault((switch, queue["port"]), Counter())
            sent[queue["carries"]] += queue["packets"]["sent"]
    frame_time = (fabric.data_frame + WIRE_OVERHEAD) * timing.byte_time
    control_time = (fabric.transport_spec.control_frame + WIRE_OVERHEAD) * timing.byte_time
    busiest = max(sent["data"] for sent in ports.values()) * frame_time
    assert max(sent["control"] for sent in ports.values()) * control_time < busiest / 2

    last_start = max(flow.at for flow in scenario.traffic)
    assert result.seconds < last_start + 2 * busiest + 4 * timing.timeout
