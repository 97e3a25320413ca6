"""BMv2's queues: each (port, priority) has its own depth and its own rate in packets a second."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from mrc_bmv2.embedded.datapath import Datapath, Queued, State


@dataclass(slots=True)
class _Queue:
    capacity: int
    interval: float = 0.0
    depth: int = 0
    last_departure: float = -math.inf


class RateScheduler:
    """A packet's departure time is fixed when it is queued, and an idle queue sends at once."""

    def __init__(self, priorities: int) -> None:
        self._priorities = priorities
        self._capacity = 64
        self._queues: defaultdict[tuple[int, int], _Queue] = defaultdict(
            lambda: _Queue(self._capacity)
        )
        self._waiting: list[tuple[float, int, int, int, float, int, Datapath, State]] = []
        self._order = itertools.count()

    def set_egress_priority_queue_rate(
        self, port: int, priority: int, packets_per_second: int
    ) -> int:
        self._queues[port, priority].interval = (
            1 / packets_per_second if packets_per_second > 0 else 0
        )
        return 0

    def set_egress_priority_queue_depth(self, port: int, priority: int, packets: int) -> int:
        self._queues[port, priority].capacity = packets
        return 0

    def set_all_egress_queue_depths(self, packets: int) -> int:
        self._capacity = packets
        for queue in list(self._queues.values()):
            queue.capacity = packets
        return 0

    @property
    def next_departure(self) -> float:
        return self._waiting[0][0] if self._waiting else math.inf

    def enqueue(self, datapath: Datapath, packets: Iterable[Queued], now: float) -> None:
        """Queues each packet with its datapath, so that it survives a change of pipeline."""
        for port, priority, state in packets:
            queue = self._queues[port, priority]
            if priority >= self._priorities or queue.depth >= queue.capacity:
                continue
            departure = queue.last_departure = max(now, queue.last_departure + queue.interval)
            item = departure, next(self._order), port, priority, now, queue.depth, datapath, state
            heapq.heappush(self._waiting, item)
            queue.depth += 1

    def forward(
        self,
        datapath: Datapath,
        packets: Sequence[Queued],
        now: float,
        send: Callable[[int, bytes], None],
    ) -> None:
        """Does `enqueue` and then `send_due`, but skips the heap if a lone packet need not wait."""
        if len(packets) == 1 and not (self._waiting and self._waiting[0][0] <= now):
            [(port, priority, state)] = packets
            queue = self._queues[port, priority]
            is_free = queue.last_departure + queue.interval <= now
            if is_free and priority < self._priorities and queue.capacity > 0:
                queue.last_departure = now
                frame, more = datapath.egress(state, port, now, 0, 0, now)
                if frame is not None:
                    send(port, cast(bytes, frame))
                if more:
                    self.enqueue(datapath, more, now)
                return
        self.enqueue(datapath, packets, now)
        self.send_due(now, send)

    def send_due(self, now: float, send: Callable[[int, bytes], None]) -> None:
        """Sends the packets whose departure time has come, the highest priority first."""
        due = []
        while self._waiting and self._waiting[0][0] <= now:
            due.append(heapq.heappop(self._waiting))
        due.sort(key=lambda item: -item[3])
        for _, _, port, priority, enqueued_at, depth_in, datapath, state in due:
            queue = self._queues[port, priority]
            queue.depth -= 1
            frame, more = datapath.egress(state, port, enqueued_at, depth_in, queue.depth, now)
            if frame is not None:
                send(port, cast(bytes, frame))
            if more:
                self.enqueue(datapath, more, now)
