"""Writes from one host to another, each striped over any number of QPs."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from mrc_host.work import Completion, QpStats, RemoteRegion
from mrc_lab.workloads.cluster import Buffer, Cluster, Handler

_STRIPE_ALIGNMENT = 128  # As in NCCL.


@dataclass
class _Write:
    on_sent: Handler
    on_arrived: Callable[[], None] | None
    unsent: int
    unarrived: int
    seconds: float = 0.0
    error: str | None = None


class Stream:
    def __init__(self, cluster: Cluster, source: int, target: int, qps: int) -> None:
        self.qps = [
            cluster.connect(source, target, self._on_sent, self._on_arrived) for _ in range(qps)
        ]
        self._tags = itertools.count()
        self._by_work_id: dict[int | None, _Write] = {}
        self._by_tag: dict[int | None, _Write] = {}

    def write(
        self,
        source: Buffer,
        span: range,
        target: RemoteRegion,
        at: int,
        on_sent: Handler,
        on_arrived: Callable[[], None] | None = None,
    ) -> None:
        """`on_arrived` is the receiver's own knowledge: it comes by an immediate on each stripe."""
        width = _STRIPE_ALIGNMENT * (-(-len(span) // (_STRIPE_ALIGNMENT * len(self.qps))) or 1)
        starts = range(0, len(span) or 1, width)
        write, tag = _Write(on_sent, on_arrived, len(starts), len(starts)), None
        if on_arrived:
            tag = next(self._tags) % 2**32
            self._by_tag[tag] = write
        for qp, start in zip(self.qps, starts, strict=False):
            work_id = qp.write(source, span[start : start + width], target, at + start, tag)
            self._by_work_id[work_id] = write

    def stats(self) -> QpStats:
        return total(qp.stats() for qp in self.qps)

    def _on_sent(self, completion: Completion) -> None:
        write = self._by_work_id.pop(completion.work_id)
        write.unsent -= 1
        write.seconds = max(write.seconds, completion.seconds)
        write.error = write.error or completion.error
        if not write.unsent:
            write.on_sent(replace(completion, seconds=write.seconds, error=write.error))

    def _on_arrived(self, completion: Completion) -> None:
        write = self._by_tag[completion.immediate]
        write.unarrived -= 1
        if not write.unarrived and write.on_arrived:
            del self._by_tag[completion.immediate]
            write.on_arrived()


def total(stats: Iterable[QpStats]) -> QpStats:
    parts = [vars(one) for one in stats]
    by_plane = [sum(counts) for counts in zip(*(p["packets_by_plane"] for p in parts), strict=True)]
    sums = {name: sum(p[name] for p in parts) for name in parts[0] if name != "packets_by_plane"}
    return QpStats(**sums, packets_by_plane=by_plane)
