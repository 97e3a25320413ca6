"""One write sprayed over 16 paths of a whole lab, whose links are faster than its CPUs."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from mrc_fabric import Fabric
from mrc_host import connect
from mrc_lab import Lab

from .figures import Effort, Figure, Series, Target

FABRIC = Fabric.from_values(
    {"planes": 4, "t0_per_plane": 2, "t1_per_plane": 4, "hosts_per_t0": 1, "link_rate": "1Gb/s"}
)
BYTES = 32 * 2**20
PATHS = 16


def measure(effort: Effort) -> Iterator[Figure]:
    with ExitStack() as stack:
        labs = [stack.enter_context(Lab.start(FABRIC, engine=engine)) for engine in effort.engines]
        samples = effort.take_turns(
            {lab.engine: _writer(lab, effort.scaled(BYTES), stack) for lab in labs}
        )
    embedded, bmv2 = (Series(name, samples.get(name, []), "Mb/s") for name in ("embedded", "bmv2"))
    yield Figure(f"One flow over {PATHS} paths, links unshaped", embedded, bmv2, Target(least=1))


def _writer(lab: Lab, size: int, stack: ExitStack) -> Callable[[], float]:
    sender, receiver = (stack.enter_context(lab.device(host)) for host in ("h0", "h1"))
    source, target = sender.register(size), receiver.register(size)

    def write() -> float:
        qp, _ = connect(sender, receiver)
        source.memory[:] = payload = os.urandom(size)
        qp.write(source, target.remote)
        seconds = sender.wait(300).check().seconds
        if bytes(target.memory) != payload or qp.stats().paths_used != PATHS:
            raise RuntimeError(f"the write did not arrive intact over {PATHS} paths")
        return 8e-6 * size / seconds

    return write
