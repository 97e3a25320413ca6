"""The share of its links' rate at which the compose lab's demo sprays, with the BMv2 on PATH.

Usage: python -m tests.lab.compose.measure [LINK_RATE]...
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from mrc_lab.engines.compose.project import DEFAULT_FABRIC
from mrc_lab.waiting import wait_for
from tests.lab.compose.stand_in import StandIn

DEMOS = 5


def shares(fabric):
    with TemporaryDirectory() as folder, StandIn(fabric, "bmv2", Path(folder)) as project:
        nodes = *fabric.topology.hosts, *fabric.topology.switches
        project.start("controller", *(node.name for node in nodes))
        lab = project.attach()
        assert wait_for(lambda: not lab.problems(), 120), lab.problems()
        for _ in range(DEMOS):
            demo = json.loads(project.run("demo", "--json"))
            assert demo["ok"], demo
            yield demo["spray"]["flows"][0]["goodput_bps"] / (fabric.planes * fabric.link_rate)


if __name__ == "__main__":
    for fabric in [DEFAULT_FABRIC.replace(link_rate=r) for r in sys.argv[1:]] or [DEFAULT_FABRIC]:
        found = list(shares(fabric))
        print(
            f"{fabric.link_rate / 1e6:g} Mb/s: {min(found):.1%} to {max(found):.1%} "
            f"(load average {os.getloadavg()[0]:.1f})"
        )
