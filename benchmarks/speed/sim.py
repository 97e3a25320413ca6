"""`sim` on a permutation: its speed, and how time and memory grow with hosts and with bytes."""

import re
import resource
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from mrc_lab import Scenario, run_scenario

from .figures import Effort, Figure, Series, Target
from .rig import in_fresh_process

HOSTS = 32
HOSTS_PER_T0 = 8  # And as many T1s, so that no tier is oversubscribed.
PACKETS_EACH = 512
MTU = 4096
HTSIM = Series("uet-htsim, measured apart", [200_000], "packets/s")


class _Run(NamedTuple):
    seconds_each: float  # Of wall time, for a data packet. Retransmissions are not counted.
    megabytes: float


def measure(effort: Effort) -> Iterator[Figure]:
    packets = effort.scaled(PACKETS_EACH)
    sizes = {
        "base": (HOSTS, packets),
        "hosts": (10 * HOSTS, packets),
        "bytes": (HOSTS, 10 * packets),
    }
    runs = effort.take_turns(
        {name: partial(in_fresh_process, _run, *size) for name, size in sizes.items()}
    )
    yield Figure(
        f"sim, {HOSTS} hosts in permutation, data packets per wall second",
        Series("sim", [1 / run.seconds_each for run in runs["base"]], "packets/s"),
        HTSIM,
        Target(least=20_000, of_ratio=False),
    )
    for more in ("hosts", "bytes"):
        names = {more: f"ten times the {more}", "base": "as above"}
        large, small = (
            Series(names[name], [run.seconds_each * 1e6 for run in runs[name]], "µs")
            for name in names
        )
        yield Figure(f"sim with more {more}, time per packet", large, small, Target(most=1.5))
        large, small = (
            Series(names[name], [run.megabytes for run in runs[name]], "MB") for name in names
        )
        yield Figure(f"sim with more {more}, peak memory", large, small, Target(most=10))


def permutation(hosts: int, packets_each: int) -> Scenario:
    """Each host sends to one other and receives from one, and every flow crosses a T1."""
    random, targets = Random(1), list(range(hosts))
    while any(n // HOSTS_PER_T0 == target // HOSTS_PER_T0 for n, target in enumerate(targets)):
        random.shuffle(targets)
    fabric = {
        "planes": 1,
        "t0_per_plane": hosts // HOSTS_PER_T0,
        "t1_per_plane": HOSTS_PER_T0,
        "hosts_per_t0": HOSTS_PER_T0,
        "link_rate": "100Gb/s",
        "mtu": MTU,
    }
    traffic = [
        {"from": f"h{n}", "to": f"h{target}", "size": packets_each * MTU}
        for n, target in enumerate(targets)
    ]
    return Scenario.from_values({"fabric": fabric, "traffic": traffic})


def _run(hosts: int, packets_each: int) -> _Run:
    """Timed from building the fabric to checking the last byte. Imports are left out."""
    run_scenario(permutation(HOSTS, 1), engine="sim")
    scenario = permutation(hosts, packets_each)
    started = time.perf_counter()
    result = run_scenario(scenario, engine="sim")
    seconds = time.perf_counter() - started
    if not result.ok:
        raise RuntimeError("a write did not arrive intact")
    return _Run(seconds / (hosts * packets_each), _peak_bytes() / 1e6)


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Here that figure would include the peak of the process that started this one.
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)
