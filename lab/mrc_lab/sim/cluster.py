"""Simulated hosts, as a workload sees them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from mrc_host.send_log import Departure
from mrc_host.work import QpStats, RemoteRegion
from mrc_lab.sim.clock import Clock
from mrc_lab.sim.network import Network
from mrc_lab.sim.nodes import SimHost
from mrc_lab.workloads.cluster import Cluster


class _Buffer:
    def __init__(self, host: SimHost, size: int) -> None:
        self.memory = memoryview(bytearray(size))
        self._host = host

    @cached_property
    def remote(self) -> RemoteRegion:
        return self._host.endpoint.memory.register(self.memory)


class _Qp(NamedTuple):
    clock: Clock
    host: SimHost
    qpns: tuple[int, int]

    def write(
        self, source: _Buffer, span: range, target: RemoteRegion, at: int, immediate: int | None
    ) -> int:
        data, now = source.memory[span.start : span.stop], self.clock.now
        # Not at once: it could complete this write before its caller has the work id.
        self.clock.call_at(now, self.host.poll)
        return self.host.endpoint.write(
            self.qpns[0], data, target.address + at, target.key, now, immediate
        )

    def stats(self) -> QpStats:
        return self.host.endpoint.stats(self.qpns[0])

    def cut_log(self, times: Sequence[float]) -> None:
        self.host.endpoint.send_log(self.qpns[0]).cut_at(times)

    def departures(self) -> list[Departure]:
        return self.host.endpoint.send_log(self.qpns[0]).last_departures


class SimCluster(Cluster):
    network: Network  # Set once it is built, since that needs `on_completion`.

    @property
    def now(self) -> float:
        return self.network.clock.now

    def call_at(self, time: float, action: Callable[[], None]) -> None:
        self.network.clock.call_at(time, action)

    def allocate(self, host: int, size: int) -> _Buffer:
        return _Buffer(self.network.hosts[host], size)

    def _connect(self, source: int, target: int) -> _Qp:
        sender, receiver = self.network.hosts[source], self.network.hosts[target]
        near, far = sender.endpoint.create_qp(), receiver.endpoint.create_qp()
        sender.endpoint.connect(near.qpn, far, self.now)
        receiver.endpoint.connect(far.qpn, near, self.now)
        return _Qp(self.network.clock, sender, (near.qpn, far.qpn))
