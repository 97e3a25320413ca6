"""The share of the receiver's link that an incast gets, against its width, on `sim`.

Usage: python benchmarks/fan_in.py [--seeds N] [CHART.svg]

The senders have 8 MiB between them, and at least 64 KiB each. The share is the time that the
data frames alone would take, over the time until the last write completes.
"""

import argparse
from pathlib import Path
from statistics import fmean

from mrc_fabric import Fabric
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_lab import Scenario, Traffic, run_scenario
from mrc_lab.pages import Axis, Chart, Line, percent

FABRIC = Fabric(planes=1, t0_per_plane=17, t1_per_plane=16, hosts_per_t0=16, link_rate="100Gb/s")
FAN_INS = 2, 8, 16, 32, 64, 128, 255
VARIANTS = {
    "trim to 128 bytes": FABRIC.replace(trimming={"size": 128}),
    "trim to 256 bytes": FABRIC,
    "trimming off": FABRIC.replace(trimming={"enabled": False}),
    "published NSCC, trim to 256": FABRIC.replace(congestion="nscc-published"),
}


def share(fabric: Fabric, fan_in: int, seed: int) -> float:
    packets = max(2048 // fan_in, 16)
    senders = [f"h{16 + n}" for n in range(fan_in)]
    traffic = Traffic(senders=senders, to="h0", size=packets * fabric.mtu)
    result = run_scenario(Scenario(fabric=fabric, traffic=[traffic], seed=seed), engine="sim")
    if not result.ok:
        raise SystemExit(f"a write failed with {fan_in} senders and seed {seed}")
    bits = 8 * fan_in * packets * (fabric.data_frame + WIRE_OVERHEAD)
    return bits / fabric.link_rate / result.seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    seeds, lines = range(1, options.seeds + 1), []
    for name, fabric in VARIANTS.items():
        points = [(n, fmean(share(fabric, n, seed) for seed in seeds)) for n in FAN_INS]
        print(f"{name}: {', '.join(f'{y:.1%} at {x}' for x, y in points)}", flush=True)
        lines.append(Line(name, points))
    if options.chart:
        x, y = Axis(label="senders", log=True), Axis(percent, high=1)
        chart = Chart("Share of the receiver's link", lines, x, y, height=220)
        options.chart.write_text(chart.standalone(), encoding="utf-8")
