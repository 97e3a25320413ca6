"""The P4 program's counters, with names in place of indexes."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict

from mrc_controller.tables import Queue

QUEUE_COUNTERS = (
    "admitted",
    "sent",
    "dropped",
    "trimmed",
    "trimmed_sent",
    "trimmed_dropped",
    "ecn_marked",
)
# In the order of drop_reason_t, from 1.
DROP_REASONS = ("short_header", "not_ipv6", "hop_limit", "unknown_sid", "end_of_path", "no_port")
ALL_COUNTERS = (*QUEUE_COUNTERS, "drops")

_QUEUES_PER_PORT = 8

# Given (counter, index) pairs, returns their packet counts.
CellReader = Callable[[Sequence[tuple[str, int]]], list[int]]


class QueueCounters(TypedDict):
    port: int
    queue: str
    packets: dict[str, int]


class SwitchCounters(TypedDict):
    totals: dict[str, int]
    drops: dict[str, int]
    queues: list[QueueCounters]


def read_counters(read: CellReader, ports: Iterable[int]) -> SwitchCounters:
    queues = [(port, queue) for port in ports for queue in Queue]
    cells = [("drops", reason) for reason in range(1, len(DROP_REASONS) + 1)]
    cells += [
        (name, port * _QUEUES_PER_PORT + queue) for port, queue in queues for name in QUEUE_COUNTERS
    ]
    values = iter(read(cells))
    drops = {reason: next(values) for reason in DROP_REASONS}
    rows = [
        QueueCounters(
            port=port,
            queue=queue.name.lower(),
            packets={name: next(values) for name in QUEUE_COUNTERS},
        )
        for port, queue in queues
    ]
    totals = {name: sum(row["packets"][name] for row in rows) for name in QUEUE_COUNTERS}
    return SwitchCounters(totals=totals, drops=drops, queues=rows)
