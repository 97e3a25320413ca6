"""The CPU that an idle lab takes, with its background probes.

Usage: python benchmarks/idle.py [ENGINE]
"""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from mrc_fabric import Fabric
from mrc_lab import Lab

SECONDS = 15
FABRICS = [
    Fabric(planes=2, t0_per_plane=2, t1_per_plane=2, hosts_per_t0=2),
    Fabric(planes=4, t0_per_plane=2, t1_per_plane=4, hosts_per_t0=4),
]


def threads_below(pid: int) -> Iterator[Path]:
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield from Path(f"/proc/{child}/task").iterdir()
        yield from threads_below(int(child))


def cpu_seconds() -> dict[Path, float]:
    threads = threads_below(os.getpid())
    return {t: int((t / "schedstat").read_text().split()[0]) / 1e9 for t in threads}


if __name__ == "__main__":
    for fabric in FABRICS:
        with Lab.start(fabric, engine=sys.argv[1] if sys.argv[1:] else "auto") as lab:
            before = cpu_seconds()
            time.sleep(SECONDS)
            used = sum(now - before.get(thread, 0) for thread, now in cpu_seconds().items())
        shape = f"{fabric.switch_count} switches and {fabric.host_count} hosts on {lab.engine}"
        print(f"{shape}: {used / SECONDS:.1%} of a core (load average {os.getloadavg()[0]:.0f})")
