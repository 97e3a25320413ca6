"""Runs the same flows on the Ultra Ethernet simulator, if its `htsim_uec` is on PATH."""

import re
import resource
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

PROGRAM = "htsim_uec"

_TOPOLOGY = """Nodes {hosts}
Tiers 2
Podsize {hosts}

Tier 0
Downlink_speed_Gbps 100
Radix_Down {hosts_per_t0}
Radix_Up {hosts_per_t0}
Downlink_Latency_ns 1000
Switch_Latency_ns 0

Tier 1
Downlink_speed_Gbps 100
Radix_Down {t0s}
Downlink_Latency_ns 1000
Switch_Latency_ns 0
"""


def run(
    hosts: int, hosts_per_t0: int, pairs: Sequence[tuple[int, int]], size: int
) -> tuple[float, float]:
    """Returns its CPU time, and when the last flow ended, both in seconds."""
    flows = (f"{a}->{b} id {n} start 0 size {size}\n" for n, (a, b) in enumerate(pairs, 1))
    with tempfile.TemporaryDirectory() as folder:
        shape = {"hosts": hosts, "hosts_per_t0": hosts_per_t0, "t0s": hosts // hosts_per_t0}
        Path(folder, "topo").write_text(_TOPOLOGY.format(**shape))
        Path(folder, "cm").write_text(f"Nodes {hosts}\nConnections {len(pairs)}\n{''.join(flows)}")
        command = [PROGRAM, "-topo", "topo", "-tm", "cm", "-sender_cc_only", "-end", "100000"]
        before = _children_cpu()
        output = subprocess.check_output(command, cwd=folder, text=True)
    ends = list(map(float, re.findall(r"finished at (\S+)", output)))
    if len(ends) != len(pairs):
        raise RuntimeError(f"htsim finished {len(ends)} of {len(pairs)} flows")
    return _children_cpu() - before, max(ends) / 1e6


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
