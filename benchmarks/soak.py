"""Transfers without pause on a real lab, under random faults, watching its memory.

Usage: python benchmarks/soak.py [--engine ENGINE] [--minutes N]

Each transfer has new QPs and regions, and fresh random bytes. Plane 0 is spared all but loss,
so that a path always remains.
"""

import argparse
import os
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

from mrc_fabric import Fabric
from mrc_host import connect
from mrc_lab import Fault, Lab

FABRIC = Fabric(planes=3, t0_per_plane=2, t1_per_plane=2, hosts_per_t0=2, link_rate="5Mb/s")
FAULT_GAP = 3
LARGEST = 2**20


def random_fault(random: Random, at: float) -> Fault:
    action = random.choice(["down", "blackhole", "loss", "flap", "reboot"])
    link = random.choice([x for x in FABRIC.topology.links() if x.plane or action == "loss"])
    values: dict[str, object] = {
        "at": f"{at}s",
        "action": action,
        "for": f"{random.uniform(0.5, 6):.1f}s",
    }
    if action == "reboot" or random.random() < 0.3:
        values["switch"] = link.upper.node
    else:
        values["link"] = link.lower.node, link.upper.node
    values["rate"] = f"{random.randint(1, 20)}%" if action == "loss" else None
    values["period"] = f"{random.randint(100, 1000)}ms" if action == "flap" else None
    return Fault.from_values(values)


def transfer_round(lab: Lab, random: Random) -> list[tuple[int, bool]]:
    """Two writes at once, between random hosts. Returns each one's size, and if it is intact."""
    started = []
    for _ in range(2):
        sender, receiver = (lab.device(f"h{n}") for n in random.sample(range(FABRIC.host_count), 2))
        size = random.randrange(LARGEST)
        source, target = sender.register(size), receiver.register(size)
        source.memory[:] = random.randbytes(size)
        connect(sender, receiver)[0].write(source, target.remote)
        started.append((sender, receiver, source, target))
    outcomes = []
    for sender, receiver, source, target in started:
        with sender, receiver:
            if error := sender.wait(120).error:
                print(error)
            outcomes.append((len(source.memory), not error and source.memory == target.memory))
    return outcomes


def memory_below(pid: int) -> Counter[str]:
    """KiB of anonymous memory in a process's descendants, by what their logs say they are."""
    totals: Counter[str] = Counter()
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with suppress(OSError, IndexError):  # A switch in mid-reboot.
            log = Path(f"/proc/{child}/fd/1").readlink().stem
            size = Path(f"/proc/{child}/status").read_text().split("RssAnon:")[1].split()[0]
            totals[{"h": "agents", "p": "switches"}.get(log[0], log)] += int(size)
            totals += memory_below(int(child))
    return totals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="bmv2")
    parser.add_argument("--minutes", type=int, default=10)
    options = parser.parse_args()
    random, outcomes = Random(1), []
    faults = [random_fault(random, at) for at in range(0, 60 * options.minutes, FAULT_GAP)]
    with Lab.start(FABRIC, engine=options.engine) as lab:
        lab.add_faults(faults)
        started = time.monotonic()
        for minute in range(1, options.minutes + 1):
            while time.monotonic() < started + 60 * minute:
                outcomes += transfer_round(lab, random)
            memory = ", ".join(
                f"{k} {v / 1024:.1f} MiB" for k, v in sorted(memory_below(os.getpid()).items())
            )
            load = os.getloadavg()[0]
            print(
                f"minute {minute}: {len(outcomes)} transfers; {memory}; load {load:.0f}", flush=True
            )
    intact, size = sum(ok for _, ok in outcomes), sum(size for size, _ in outcomes)
    print(f"{intact} of {len(outcomes)} intact ({size / 2**20:.0f} MiB), {len(faults)} faults")
    return intact < len(outcomes)


if __name__ == "__main__":
    sys.exit(main())
