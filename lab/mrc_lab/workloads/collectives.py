"""All-to-all and ring all-reduce, step after step. The data is real, and each result is checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from random import Random
from statistics import fmean

import numpy as np
from numpy.random import Generator

from mrc_fabric import Fabric
from mrc_fabric.topology import host_name
from mrc_host.core.work import Completion
from mrc_lab.scenario.model import ELEMENT_BYTES, Workload
from mrc_lab.scenario.results import CollectiveResult
from mrc_lab.workloads.cluster import Buffer, Cluster, Stream, total

_SLICES = 2  # Of each chunk, as in NCCL: one travels while the other's arrival is made known.


class Collective(ABC):
    """`prepare` it, `start` it, and when it is done count what is `wrong`. Then again."""

    size: int  # S in nccl-tests.
    bus_factor: float
    streams: list[Stream]

    def start(self, on_done: Callable[[str | None], None]) -> None:
        """`on_done` is called once, with the first error or when every write has ended."""
        self._on_done: Callable[[str | None], None] | None = on_done
        self._awaited = 2 * self._write_count  # Each is known at both ends.
        self._begin()

    @abstractmethod
    def prepare(self, random: Generator) -> None: ...

    @abstractmethod
    def wrong(self) -> int:
        """The elements, over all ranks, that do not hold what they should."""

    @property
    @abstractmethod
    def _write_count(self) -> int: ...

    @abstractmethod
    def _begin(self) -> None: ...

    def _on_sent(self, completion: Completion) -> None:
        self._count(completion.error)

    def _count(self, error: str | None = None) -> None:
        self._awaited -= 1
        if self._on_done and (error or not self._awaited):
            on_done, self._on_done = self._on_done, None
            on_done(error)


class AllToAll(Collective):
    def __init__(self, cluster: Cluster, hosts: Sequence[int], size: int, qps: int) -> None:
        n = len(hosts)
        self._piece = size // n // ELEMENT_BYTES * ELEMENT_BYTES
        self.size, self.bus_factor = self._piece * n, (n - 1) / n
        self._inputs = [cluster.allocate(host, self.size) for host in hosts]
        self._outputs = [cluster.allocate(host, self.size) for host in hosts]
        # Each starts with its own next rank, so that no receiver is everyone's first.
        self._pairs = [(rank, (rank + ahead) % n) for ahead in range(1, n) for rank in range(n)]
        self.streams = [
            Stream(cluster, hosts[one], hosts[other], qps) for one, other in self._pairs
        ]

    def prepare(self, random: Generator) -> None:
        for rank, (source, output) in enumerate(zip(self._inputs, self._outputs, strict=True)):
            source.memory[:] = random.bytes(self.size)
            self._pieces(output)[rank] = self._pieces(source)[rank]

    def wrong(self) -> int:
        inputs = [self._pieces(source) for source in self._inputs]
        return sum(
            int(np.count_nonzero(piece != inputs[sender][rank]))
            for rank, output in enumerate(self._outputs)
            for sender, piece in enumerate(self._pieces(output))
        )

    @property
    def _write_count(self) -> int:
        return len(self._pairs)

    def _begin(self) -> None:
        piece = self._piece
        for stream, (one, other) in zip(self.streams, self._pairs, strict=True):
            span, target = range(other * piece, (other + 1) * piece), self._outputs[other].remote
            stream.write(self._inputs[one], span, target, one * piece, self._on_sent, self._count)

    def _pieces(self, buffer: Buffer) -> np.ndarray:
        return np.frombuffer(buffer.memory, np.uint32).reshape(len(self._inputs), -1)


class RingAllReduce(Collective):
    """In n - 1 hops each chunk gathers its sum, and in n - 1 more the sum goes round.

    A rank passes a slice on as soon as that has arrived, whatever the others are doing.
    """

    def __init__(self, cluster: Cluster, hosts: Sequence[int], size: int, qps: int) -> None:
        n, elements = len(hosts), size // ELEMENT_BYTES
        self.size, self.bus_factor = elements * ELEMENT_BYTES, 2 * (n - 1) / n
        self._data = [cluster.allocate(host, self.size) for host in hosts]
        self._inboxes = [cluster.allocate(host, self.size) for host in hosts]
        self.streams = [Stream(cluster, *ends, qps) for ends in pairwise([*hosts, hosts[0]])]
        count = min(n * _SLICES, elements)
        self._slices = list(pairwise(elements * number // count for number in range(count + 1)))
        self._hops = 2 * (n - 1)
        self._expected = np.zeros(elements, np.float32)

    def prepare(self, random: Generator) -> None:
        """Small whole numbers, so that their sum is exact in any order."""
        self._expected[:] = 0
        for buffer in self._data:
            _floats(buffer)[:] = np.frombuffer(random.bytes(len(self._expected)), np.uint8)
            self._expected += _floats(buffer)

    def wrong(self) -> int:
        return sum(int(np.count_nonzero(_floats(data) != self._expected)) for data in self._data)

    @property
    def _write_count(self) -> int:
        return len(self._slices) * self._hops

    def _begin(self) -> None:
        for number, bounds in enumerate(self._slices):
            self._send(number % len(self._data), slice(*bounds), 0)

    def _send(self, rank: int, part: slice, hop: int) -> None:
        to = (rank + 1) % len(self._data)
        target = self._inboxes[to] if self._is_summing(hop) else self._data[to]
        span = range(part.start * ELEMENT_BYTES, part.stop * ELEMENT_BYTES)
        arrived = partial(self._on_arrived, to, part, hop)
        self.streams[rank].write(
            self._data[rank], span, target.remote, span.start, self._on_sent, arrived
        )

    def _on_arrived(self, rank: int, part: slice, hop: int) -> None:
        if self._is_summing(hop):
            _floats(self._data[rank])[part] += _floats(self._inboxes[rank])[part]
        if hop + 1 < self._hops and self._on_done:
            self._send(rank, part, hop + 1)
        self._count()

    def _is_summing(self, hop: int) -> bool:
        return hop < self._hops // 2


def _floats(buffer: Buffer) -> np.ndarray:
    return np.frombuffer(buffer.memory, np.float32)


class Steps:
    """Steps are synchronous: none starts until the one before has ended on every rank."""

    def __init__(
        self,
        cluster: Cluster,
        fabric: Fabric,
        workload: Workload,
        qps: int,
        random: Random,
        on_done: Callable[[], None],
    ) -> None:
        self.name = workload.label
        self._cluster = cluster
        self._fabric = fabric
        self._workload = workload
        self._on_done = on_done
        self._hosts = workload.ranks(fabric, random)
        kind = AllToAll if workload.kind == "all_to_all" else RingAllReduce
        self._collective = kind(cluster, self._hosts, workload.size, qps)
        self.streams = self._collective.streams
        self._numbers = np.random.default_rng(random.getrandbits(64))
        self._compute = workload.compute or 0.0
        self._began_at = 0.0
        self._times: list[float] = []  # Of the collective alone.
        self._wrong = 0
        self.error: str | None = None
        self._collective.prepare(self._numbers)
        cluster.call_at(workload.at + self._compute, self._begin)

    def delivered(self) -> int:
        return sum(stream.stats().bytes_delivered for stream in self.streams)

    def result(self) -> CollectiveResult:
        collective, fabric = self._collective, self._fabric
        stats = total(stream.stats() for stream in self.streams)
        correct = self.error is None and not self._wrong
        mean = fmean(self._times)
        algbw = collective.size / mean / 1e9 if correct else 0.0
        ideal = collective.bus_factor * 8 * collective.size / (fabric.planes * fabric.link_rate)
        return CollectiveResult(
            name=self.name,
            kind=self._workload.kind,
            ranks=len(self._hosts),
            hosts=list(map(host_name, self._hosts)),
            bytes=collective.size,
            correct=correct,
            wrong=self._wrong,
            seconds=mean,
            algbw=algbw,
            busbw=algbw * collective.bus_factor,
            step_seconds=[self._compute + time for time in self._times],
            share_of_ideal=(self._compute + ideal) / (self._compute + mean) if correct else 0.0,
            bytes_delivered=stats.bytes_delivered,
            packets=stats.packets,
            retransmits=stats.retransmits,
            timeouts=stats.timeouts,
            trims=stats.trims,
            packets_by_plane=stats.packets_by_plane,
            error=self.error,
        )

    def _begin(self) -> None:
        self._began_at = self._cluster.now
        self._collective.start(self._end)

    def _end(self, error: str | None) -> None:
        self._times.append(self._cluster.now - self._began_at)
        self.error = error
        self._wrong += self._collective.wrong()
        if error or len(self._times) == self._workload.step_count:
            self._on_done()
        else:
            self._collective.prepare(self._numbers)
            self._cluster.call_at(self._cluster.now + self._compute, self._begin)
