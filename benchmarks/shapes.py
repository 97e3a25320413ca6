"""One set of defaults on fabrics of other shapes and rates, on `sim`.

Usage: python benchmarks/shapes.py

Rates are shares of what headers leave of a host's ports. Each write is 40 bandwidth-delay
products long, or 2,000 packets if that is more, so starting and ending costs about 2.5%.
"""

from mrc_fabric import Fabric, Timing
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_lab import Result, Scenario, run_scenario

SHAPES = [
    {"planes": 1, "t1_per_plane": 8, "link_rate": "100Gb/s"},
    {"planes": 2, "t1_per_plane": 4, "link_rate": "400Gb/s", "link_delay": "500ns"},
    {"planes": 4, "t1_per_plane": 64, "link_rate": "25Gb/s"},
    {"planes": 4, "t1_per_plane": 4, "link_rate": "10Mb/s"},
    {"planes": 2, "t1_per_plane": 4, "link_rate": "1Gb/s", "link_delay": "50us", "mtu": 1024},
    {"planes": 2, "t1_per_plane": 4, "link_rate": "100Gb/s", "trimming": {"enabled": False}},
]


def measure(shape: dict[str, object]) -> str:
    fabric = Fabric.from_values({"t0_per_plane": 3, "hosts_per_t0": 4, **shape})
    timing = Timing.of(fabric, real_time=False)
    size = max(40 * timing.plane_bdp * fabric.planes, 2000 * fabric.mtu)
    best = fabric.planes * fabric.link_rate * fabric.mtu / (fabric.data_frame + WIRE_OVERHEAD)

    def run(senders: list[str], *faults: dict[str, object]) -> Result:
        traffic = [{"from": senders, "to": "h0", "size": size // min(len(senders), 3)}]
        scenario = Scenario.from_values({"fabric": fabric, "traffic": traffic, "faults": faults})
        result = run_scenario(scenario, engine="sim")
        if not result.ok:
            raise SystemExit(f"a write failed on {shape}")
        return result

    def share(result: Result) -> str:
        return f"{8 * sum(flow.bytes for flow in result.flows) / result.seconds / best:.0%}"

    alone = run(["h4"])
    lossy = run(["h4"], {"link": ["h0", "*"], "action": "loss", "rate": "1%"})
    at = f"{5 * timing.base_rtt}s"
    cut = run(["h4"], {"at": at, "link": ["p0-t0-0", "p0-t1-1"], "action": "blackhole"})
    incast = run([f"h{n}" for n in range(4, 11)])
    resent = sum(f.retransmits for f in incast.flows) / sum(f.packets for f in incast.flows)
    failover = cut.faults[0].failover_seconds or 0
    seconds = [flow.seconds for flow in incast.flows]
    return (
        f"alone {share(alone)}, 1% loss {share(lossy)}, blackhole {share(cut)} after "
        f"{failover / timing.base_rtt:.1f} round trips, incast "
        f"{share(incast)} with {resent:.1%} resent and first/last {min(seconds) / max(seconds):.2f}"
    )


if __name__ == "__main__":
    for shape in SHAPES:
        print(f"{shape}\n    {measure(shape)}", flush=True)
