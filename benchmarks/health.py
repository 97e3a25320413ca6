"""How many random single faults `mrc health` places correctly, and whether traffic fools it.

Usage: python benchmarks/health.py [--engine ENGINE] [--faults N]
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from random import Random
from typing import NamedTuple

from mrc_bmv2 import Pipeline
from mrc_fabric import Fabric, topology
from mrc_host import connect
from mrc_lab import Fault, Lab
from mrc_lab.engines.injection import FaultInjector
from mrc_lab.engines.sim.network import Network
from mrc_lab.ops.health import Health, check_health

FABRIC = Fabric(planes=2, t0_per_plane=2, t1_per_plane=3, hosts_per_t0=2, link_rate="10Mb/s")
INCAST_BYTES = 16 * 2**20  # From each other host to h0: enough to outlast a check.


class Subject(NamedTuple):
    check: Callable[[], Health]
    add: Callable[[Fault], int]
    clear: Callable[[int], object]
    start_incast: Callable[[], None]


def random_fault(random: Random) -> tuple[Fault, tuple[str, str, str]]:
    """With the kind, name and state that should be reported."""
    kind = random.choices(["link", "switch", "plane"], [6, 3, 1])[0]
    link = random.choice(list(FABRIC.topology.links()))
    target = {
        "link": (link.lower.node, link.upper.node),
        "switch": random.choice(FABRIC.topology.switches).name,
        "plane": link.plane,
    }[kind]
    action = random.choice(["down", "blackhole", "loss"])
    rate = f"{random.randint(3, 50)}%" if action == "loss" else None
    name = f"{link.lower.node}--{link.upper.node}" if kind == "link" else str(target)
    fault = Fault.from_values({kind: target, "action": action, "rate": rate})
    return fault, (kind, name, "lossy" if rate else "failed")


@contextmanager
def simulated() -> Iterator[Subject]:
    network = Network(FABRIC, Pipeline.bundled(), 1, lambda host, completion: None)
    clock = network.clock
    injector = FaultInjector(FABRIC, network, clock.call_after)

    def start_incast() -> None:
        receiver, memory = network.hosts[0].endpoint, memoryview(bytearray(INCAST_BYTES))
        region = receiver.memory.register(memory)
        for host in network.hosts[1:]:
            near, far = host.endpoint.create_qp(), receiver.create_qp()
            host.endpoint.connect(near.qpn, far, clock.now)
            receiver.connect(far.qpn, near, clock.now)
            host.endpoint.write(near.qpn, memory, region.address, region.key, clock.now)
            host.poll()

    pause = partial(clock.advance, network.timing.timeout)
    check = partial(check_health, FABRIC, network.request, pause, 100)
    yield Subject(check, injector.add, injector.clear, start_incast)


@contextmanager
def real(engine: str) -> Iterator[Subject]:
    with Lab.start(FABRIC, engine=engine) as lab:
        devices = [lab.device(topology.host_name(host)) for host in range(FABRIC.host_count)]

        def start_incast() -> None:
            region = devices[0].register(INCAST_BYTES).remote
            for device in devices[1:]:
                connect(device, devices[0])[0].write(device.register(INCAST_BYTES), region)

        yield Subject(
            partial(check_health, FABRIC, lab.request, partial(time.sleep, 0.2), 100),
            lambda fault: lab.add_faults([fault])[0],
            lambda number: lab.clear_faults([number]),
            start_incast,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="sim")
    parser.add_argument("--faults", type=int, default=100)
    options = parser.parse_args()
    random, placed = Random(1), 0
    with simulated() if options.engine == "sim" else real(options.engine) as subject:
        for _ in range(options.faults):
            fault, expected = random_fault(random)
            number = subject.add(fault)
            found = [(f.kind, f.name, f.state) for f in subject.check().findings]
            subject.clear(number)
            placed += found == [expected]
            print(f"{fault}: {'placed' if found == [expected] else found}", flush=True)
        subject.start_incast()
        alarms = sum(not subject.check().ok for _ in range(3))
    print(f"{placed} of {options.faults} placed; {alarms} alarms in 3 checks during an incast")
    return placed < options.faults or alarms > 0


if __name__ == "__main__":
    sys.exit(main())
