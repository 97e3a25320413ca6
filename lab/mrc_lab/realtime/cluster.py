"""A running lab's hosts, as a workload sees them."""

import heapq
import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from mrc_fabric.topology import host_name
from mrc_host import Device, QpStats, QueuePair, Region, RemoteRegion, connect, wait_any
from mrc_host.send_log import Departure
from mrc_host.verbs import cut_send_log, last_departures
from mrc_lab.realtime.lab import Lab
from mrc_lab.workloads.cluster import Cluster


class _Qp(NamedTuple):
    qp: QueuePair
    qpns: tuple[int, int]

    def write(
        self, source: Region, span: range, target: RemoteRegion, at: int, immediate: int | None
    ) -> int:
        return self.qp.write(
            source, target, len(span), offset=span.start, remote_offset=at, immediate=immediate
        )

    def stats(self) -> QpStats:
        return self.qp.stats()

    def cut_log(self, times: Sequence[float]) -> None:
        cut_send_log(self.qp, times)

    def departures(self) -> list[Departure]:
        return last_departures(self.qp)


class LabCluster(Cluster):
    def __init__(self, lab: Lab, stack: ExitStack) -> None:
        """Its devices close with the stack."""
        super().__init__()
        self.started = time.monotonic()
        self._lab = lab
        self._stack = stack
        self._devices: dict[int, Device] = {}
        self._hosts: dict[Device, int] = {}
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    @property
    def now(self) -> float:
        return time.monotonic() - self.started

    def call_at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (time, next(self._order), action))

    def allocate(self, host: int, size: int) -> Region:
        return self._device(host).register(size)

    def run_once(self) -> None:
        """Runs the next timer or takes the next completion. There must always be a timer."""
        if (wait := self._timers[0][0] - self.now) <= 0:
            heapq.heappop(self._timers)[2]()
            return
        with suppress(TimeoutError):
            device, completion = wait_any(list(self._hosts), wait)
            self.on_completion(self._hosts[device], completion)

    def _connect(self, source: int, target: int) -> _Qp:
        near, far = connect(self._device(source), self._device(target))
        return _Qp(near, (near.info.qpn, far.info.qpn))

    def _device(self, host: int) -> Device:
        if host not in self._devices:
            self._devices[host] = self._stack.enter_context(self._lab.device(host_name(host)))
            self._hosts[self._devices[host]] = host
        return self._devices[host]
