"""Whether this machine has the memory for a scenario's buffers."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from mrc_fabric import InputError
from mrc_fabric.units import format_size
from mrc_lab.scenario.model import Scenario

_OWN_CGROUP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def check_memory(scenario: Scenario) -> None:
    """Raises InputError now, where the kernel would kill the run later."""
    if not (needed := 2 * scenario.buffer_bytes):
        return
    free, limit = min(_headroom())
    if needed > free:
        raise InputError(
            f"the traffic needs {format_size(needed)} of memory, since senders and receivers each "
            f"hold it, and {limit} leaves {format_size(max(free, 0))}; make it smaller"
        )


def _headroom() -> Iterator[tuple[int, str]]:
    yield psutil.virtual_memory().available, "this machine"
    if sys.platform != "linux":
        return
    process = psutil.Process()
    if (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        yield most - process.memory_info().vms, "`ulimit -v`"
    # A container sees all of its host's memory, and only its control groups know its share.
    with suppress(OSError):
        own = _CGROUPS / _OWN_CGROUP.read_text().rpartition("0::/")[2].strip()
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # Most groups have no limit.
                most = int((group / "memory.max").read_text())
                used = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                yield most - int(used["anon"]) - int(used["shmem"]), "this container's limit"
